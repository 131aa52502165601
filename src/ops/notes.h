#pragma once

// What a graph cannot say of itself. Losses and tapes leave these notes while a step is traced.

#include <vector>

#include "ops/site.h"
#include "surefit/variable.h"

namespace surefit {

class Tracer;

/// Values go by their numbers in the graph. -1 is one that the graph does not compute.
struct Notes {
  enum class Kind { Sparse, Categorical, Binary, Regression };
  struct Loss {
    Kind kind;
    int labels;
    int predictions;  ///< With the classes on the last axis.
    bool from_logits;
    const Site* site;
  };
  struct Gradient {
    Variable weight;
    int value;
    bool connected;
  };

  std::vector<Loss> losses;
  std::vector<Gradient> gradients;
  bool weighted = false;  ///< Whether samples or classes have weights.
};

/// While it lives, `notes` takes those of the trace that is under way on this thread.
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
/// `gradient` is undefined if none reaches the weight.
void note_gradient(const Variable& weight, const Tensor& gradient);
void note_sample_weights();

}  // namespace surefit
