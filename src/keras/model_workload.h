#pragma once

#include "nn/model.h"
#include "train/placement/workload.h"

namespace surefit {

/// One forward pass of the model over `rows` rows of these types.
inline Workload workload_of(ModelImpl& model, const Types& row, std::int64_t rows,
                            std::int64_t batch_size) {
  const TensorFunction forward = [&](const Tensors& batch) {
    CallContext context;
    return model(batch, context);
  };
  return workload_of(forward, row, rows, batch_size);
}

}  // namespace surefit
