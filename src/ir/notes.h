#pragma once

// What a graph cannot say of itself. Losses, metrics and tapes leave these notes while a step is
// traced.

#include <string>
#include <vector>

#include "ir/site.h"
#include "surefit/variable.h"

namespace surefit {

class Tracer;

/// Each int is the ValueId of a value in the graph, or -1 if the graph does not compute it.
struct Notes {
  enum class Kind { Sparse, Categorical, Binary, Regression };
  /// A cross-entropy, which may be a part of a larger loss.
  struct Loss {
    Kind kind;
    int labels;
    int predictions;  ///< With the classes on the last axis.
    bool from_logits;
    const Site* site;
  };
  /// A whole loss of any kind, with the labels and predictions as it was given them.
  struct Term {
    std::string formula;  ///< Such as "mean_squared_error". Empty for the user's own.
    int labels;
    int predictions;
    int value;
    const Site* site;
  };
  struct Metric {
    std::string kind;  ///< Keras's class. Empty for an accuracy that goes by the shapes.
    std::string name;
    double threshold = 0.5;
    int top = 0;  ///< How many of the highest scores count, if that is what it goes by.
    bool from_logits = false;
    int labels = -1;
    int predictions = -1;
  };
  struct Gradient {
    Variable weight;
    int value;
    bool connected;
  };

  std::vector<Loss> losses;
  std::vector<Term> terms;
  std::vector<Metric> metrics;
  std::vector<Gradient> gradients;
  std::vector<int> minimized;  ///< The values whose gradients were taken.
  bool weighted = false;       ///< Whether samples or classes have weights.
};

/// While it lives, `notes` collects the notes of the trace that is under way on this thread.
class NoteScope {
 public:
  explicit NoteScope(Notes& notes);
  ~NoteScope();
  NoteScope(const NoteScope&) = delete;
  NoteScope& operator=(const NoteScope&) = delete;

  /// Null if nobody takes notes of the present trace.
  static Notes* current();

 private:
  Notes& notes_;
  const Tracer* tracer_;
  const NoteScope* outer_;
};

void note_loss(Notes::Kind kind, const Tensor& labels, const Tensor& predictions, bool from_logits);
void note_term(std::string formula, const Tensor& labels, const Tensor& predictions,
               const Tensor& value);
void note_metric(Notes::Metric metric, const Tensor& labels, const Tensor& predictions);
void note_minimized(const Tensor& target);
/// `gradient` is undefined if none reaches the weight.
void note_gradient(const Variable& weight, const Tensor& gradient);
void note_sample_weights();

}  // namespace surefit
