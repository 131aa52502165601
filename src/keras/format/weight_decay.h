#pragma once

// Keras's format has no place for `exclude_from_weight_decay`. It is kept in a member of the
// archive that Keras passes over.

#include <string>
#include <vector>

#include "io/zip.h"
#include "surefit/model.h"

namespace surefit::keras {

/// Adds nothing unless the model is compiled, and its optimizer spares a weight.
void add_weight_decay_member(std::vector<ZipMember>& members, const Model& model);

/// Makes `optimizer` spare the weights of `model` that the archive names, if it names any.
void read_weight_decay_member(const std::string& path, const Optimizer& optimizer,
                              const Model& model);

}  // namespace surefit::keras
