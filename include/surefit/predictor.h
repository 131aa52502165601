#pragma once

// A trained model that takes raw rows, texts or images from memory. They are read by the code that
// reads files, so the answers are those of `surefit predict`. See docs/predicting.md.

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "surefit/dataset.h"
#include "surefit/model.h"

namespace surefit {

/// `{}` and NaN are missing values. A string is read as a CSV file's cell is, so it may be a date
/// or "412 kg".
using TableCell = std::variant<std::monostate, bool, std::int64_t, double, std::string>;
/// By the columns' names.
using TableRow = std::map<std::string, TableCell>;

/// One of these three is set.
struct ImageInput {
  std::string path{};
  std::string bytes{};  ///< Those of a file, such as a JPEG.
  Tensor pixels{};      ///< uint8 [height, width] or [height, width, channels], of any size.
};

struct Predictions {
  /// [samples, columns]: each class's probability, or each label's amount. If the model has neither
  /// classes nor named labels, its outputs as they are. A sample without any value gets NaN.
  Tensor values;
  /// The names of the classes or labels. Empty if the outputs have none.
  std::vector<std::string> columns;
  /// Each sample's likeliest class, or "" beside NaN. Empty unless the columns are classes.
  std::vector<std::string> classes;
};

class TrainedModel {
 public:
  /// `options.on_finding` is also told what is filled or unknown in the samples. Without it,
  /// warnings go to standard error.
  explicit TrainedModel(Model model, InferenceOptions options = {});

  const Model& model() const { return model_; }

  /// Every input of the model must be in some row, and other columns are passed over. Of `reading`,
  /// `on_bad_sample`, `table.decimal` and `table.date_order` apply.
  Predictions predict(const std::vector<TableRow>& rows, const DataOptions& reading = {}) const;
  /// For a model whose only input is a text.
  Predictions predict_texts(const std::vector<std::string>& texts) const;
  Predictions predict_images(const std::vector<ImageInput>& images) const;
  /// For what `Dataset::open_inputs` or `Dataset::from` gives. Arrays are standardized if those of
  /// the training set were.
  Predictions predict_dataset(const Dataset& inputs) const;

 private:
  Model model_;
  InferenceOptions options_;
};

/// Loads a .keras file, or the folder of a fine-tuned BERT. No code from it is ever run.
TrainedModel load(const std::string& path, const InferenceOptions& options = {});

}  // namespace surefit
