#pragma once

#include <memory>

#include "backend/cuda/command.h"
#include "backend/cuda/gpu.h"
#include "compiler/kernel.h"

namespace surefit::cuda {

struct GemmLayout {
  GemmSize size;
  StridedMatrix left, right, result;  ///< Their buffers are not used. The last is not transposed.
  std::int64_t alignment = 256;       ///< Of all three addresses, in bytes.
  bool tf32 = false;
  DType dtype = DType::Float32;  ///< Of all three. Sums are in float32.
  bool has_bias = false;         ///< One value of that dtype for each column is added.
};

/// A GEMM whose algorithm has been chosen.
class BlasGemm {
 public:
  virtual ~BlasGemm() = default;
  /// The caller holds the card's lock. `aside`: on its side stream, with the side workspace.
  virtual void enqueue(const void* left, const void* right, void* result, bool aside,
                       const void* bias = nullptr) const = 0;
};

/// cuBLASLt on one card. It is slow to load, so only a plan with a large GEMM makes one.
class Blas {
 public:
  explicit Blas(Gpu& gpu);
  ~Blas();
  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;

  std::unique_ptr<BlasGemm> plan(const GemmLayout& layout) const;
  void reserve_side_workspace() const;
  /// For a kernel of kind LibraryGemm.
  std::unique_ptr<Command> gemm(const Kernel& kernel, bool tf32) const;

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace surefit::cuda
