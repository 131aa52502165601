#pragma once

#include <memory>

#include "backend/cuda/command.h"
#include "backend/cuda/gpu.h"
#include "compile/kernel.h"

namespace surefit::cuda {

/// cuBLASLt on one card. It is slow to load, so only a plan with a large product makes one.
class Blas {
 public:
  explicit Blas(Gpu& gpu);
  ~Blas();
  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;

  /// For a kernel of kind LibraryProduct.
  std::unique_ptr<Command> product(const Kernel& kernel, bool tf32) const;

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace surefit::cuda
