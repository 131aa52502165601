#pragma once

// What older cards cannot do. SUREFIT_CUDA_ARCH makes any card such a one.

#include "backend/cuda/codegen/generate.h"
#include "compiler/pipeline.h"
#include "ir/trace.h"
#include "runtime/backend.h"

namespace surefit::testing {

/// Cards before Ampere refuse matrix products, convolutions and attention in bfloat16.
inline bool can_multiply(Device device, DType dtype) {
  if (!device.is_gpu() || dtype != DType::BFloat16) return true;
  return dynamic_cast<const cuda::CudaTarget&>(backend_for(device).target()).architecture() >= 80;
}

/// Whether `function` does nothing that the card refuses.
inline bool can_run(Device device, const TensorFunction& function, const Tensors& arguments) {
  if (can_multiply(device, DType::BFloat16)) return true;
  Types types;
  for (const Tensor& argument : arguments) types.push_back(type_of(argument));
  Graph graph = trace(function, types);
  return !run_passes(graph, backend_for(device).target(), {}).multiplies_bfloat16;
}

}  // namespace surefit::testing
