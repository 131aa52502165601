#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "io/safetensors.h"
#include "surefit/bert.h"
#include "surefit/finding.h"

namespace surefit::hugging_face {

/// A folder's model.safetensors, by whichever of BERT's classes and releases it was written.
class StoredWeights {
 public:
  /// Checks the sizes in `config` against the file, so that a model of them is no larger than that.
  StoredWeights(const std::string& folder, const BertConfig& config);

  /// The outputs of its "classifier". 0 if it has none.
  std::int64_t head_width() const;
  /// Says what starts fresh, and what is left out although it may matter.
  std::vector<Finding> load(const Model& model, bool with_head) const;

 private:
  /// The name in the file. Throws if there is no such tensor, or if it has another shape.
  const std::string& require(const std::string& name, const Shape& shape) const;

  SafetensorsFile file_;
  /// By today's names, without "bert." in front.
  std::map<std::string, std::string> names_;
};

/// Does not commit the file.
void write_weights(AtomicFile& file, const Model& model);

}  // namespace surefit::hugging_face
