#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "io/safetensors.h"
#include "surefit/bert.h"
#include "surefit/finding.h"

namespace surefit::hugging_face {

/// A folder's model.safetensors, as written by any BERT class of any release of transformers.
class StoredWeights {
 public:
  /// Checks the sizes in `config` against the file, so that a model of them is no larger than that.
  StoredWeights(const std::string& folder, const BertConfig& config);

  /// The outputs of its "classifier". 0 if it has none.
  std::int64_t head_width() const;
  /// Loads the weights into `model`. The findings say which weights start fresh, and which of the
  /// file's are unused although they may matter.
  std::vector<Finding> load(const Model& model, bool with_head) const;

 private:
  /// The name in the file. Throws if there is no such tensor, or if it has another shape.
  const std::string& require(const std::string& name, const Shape& shape) const;

  SafetensorsFile file_;
  std::string head_;  ///< The name of the classifier's last kernel.
  /// Each tensor's name in the file, by its name in current releases, without the model's type.
  std::map<std::string, std::string> names_;
};

/// Does not commit the file.
void write_weights(AtomicFile& file, const Model& model);

}  // namespace surefit::hugging_face
