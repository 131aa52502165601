#pragma once

// Keras's releases differ in which masks are a part of a functional model's graph, and from 3.16 on
// none is. So they can order its layers differently, and a weights file does not say which wrote
// it. keras_surefit/src/weight_order.py decides in the same way.

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "io/hdf5.h"
#include "keras/format/weight_layout.h"

namespace surefit::keras {

/// What shows the order of a file. The functions are called only for a model whose order is in
/// doubt.
struct OrderEvidence {
  const Datasets& layers;
  const Datasets& optimizer;
  std::function<std::optional<Json>()> config;                ///< That of a .keras file.
  std::function<std::map<std::string, std::string>()> names;  ///< By the paths of the groups.
};

/// The order to read the file `name` in, for `model` and for its `optimizer` if that is to get its
/// state. Throws InputError if the file leaves that open.
MaskEdges find_order(const Model& model, const Optimizer* optimizer, const OrderEvidence& file,
                     const std::string& name);

}  // namespace surefit::keras
