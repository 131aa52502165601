#pragma once

// What a default model is built from: the kinds and the ranges of the inputs and the labels.

#include <cstdint>
#include <vector>

#include "io/input_layout.h"
#include "keras/model_scaling.h"
#include "surefit/dataset.h"

namespace surefit::default_model {

/// Neighbouring places of a flattened sample.
struct Run {
  std::int64_t start;
  std::int64_t width;
};

/// One place that holds a number.
struct NumberSurvey {
  std::vector<float> sorted;  ///< Its finite values in a sample of the rows. Never empty.

  double quantile(double share) const;
  double deviation() const;
  /// The interquartile range or, if that is 0, half the whole range. It is 0 for a constant.
  double spread() const;
  /// The rising ends of at most `count` bins that hold about as many values each.
  std::vector<double> bin_edges(std::int64_t count) const;
};

struct TextSurvey {
  Run words;               ///< Without padding, the unknown word, and ids that no word has.
  std::vector<float> idf;  ///< Each word's inverse document frequency.
};

struct InputSurvey {
  Shape shape;  ///< Of a sample.
  std::vector<Run> number_runs{};
  std::vector<NumberSurvey> numbers{};  ///< One for each place of `number_runs`.
  std::vector<Run> one_hot_runs{};
  std::vector<InputPart> indices{};
  std::vector<TextSurvey> texts{};

  bool is_only_text() const { return numbers.empty() && one_hot_runs.empty() && indices.empty(); }
};

/// Throws for images and token ids.
InputSurvey survey_inputs(const Dataset& training);

/// An amount is an outlier if it lies more deviations than this from the others.
constexpr double kOutlyingLabel = 10;

struct LabelSurvey {
  enum class Kind {
    Classes,  ///< A class's number.
    OneHot,   ///< A 1 for the class, among zeros.
    Flags,    ///< Several labels that are each 0 or 1.
    Amounts,
  };

  Kind kind;
  std::int64_t outputs;          ///< The classes, or else the labels.
  std::vector<double> counts{};  ///< Of the samples of each class, or of those with each flag.
  /// Of amounts, with the most extreme of them drawn in, so that a few cannot set the scale.
  Scaling scaling{};
  bool has_outliers = false;
};

/// The labels of arrays are classes if they look so, unless `options` says what they are. Any
/// class of `others` gets an output too.
LabelSurvey survey_labels(const Dataset& training, const std::vector<Dataset>& others,
                          const DataOptions& options);

}  // namespace surefit::default_model
