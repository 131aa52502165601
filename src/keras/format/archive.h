#pragma once

// The .keras file: a ZIP archive of the model's JSON and its weights file.

#include <string>
#include <string_view>

#include "io/json.h"
#include "io/zip.h"
#include "keras/format/weights.h"
#include "surefit/model.h"

namespace surefit::keras {

/// The members of an archive. Refuses a model that Keras's JSON cannot describe.
ZipMember config_member(const Model& model);
ZipMember weights_member(const Model& model);
ZipMember metadata_member();
/// Adds what the model has learnt of its data, if anything.
void add_encoding_member(std::vector<ZipMember>& members, const Model& model);

Json read_archive_config(const std::string& path);
/// From an archive, or from a weights file of its own.
SavedWeights read_weights(const std::string& path);

/// Throws unless `path` ends in `extension`, by which Keras knows how to load it.
void require_extension(const std::string& path, std::string_view extension);

}  // namespace surefit::keras
