#pragma once

#include <memory>

#include "backend/cuda/command.h"
#include "backend/cuda/gpu.h"
#include "compiler/kernel.h"

namespace surefit::cuda {

struct ProductLayout {
  ProductSize size;
  StridedMatrix left, right, result;  ///< Their buffers are not used. The last is not transposed.
  std::int64_t alignment = 256;       ///< Of all three addresses, in bytes.
  bool tf32 = false;
  DType dtype = DType::Float32;  ///< Of all three. Sums are in float32.
};

/// A product whose algorithm has been chosen.
class BlasProduct {
 public:
  virtual ~BlasProduct() = default;
  /// The caller holds the card's lock. `aside`: on its side stream, with the side workspace.
  virtual void enqueue(const void* left, const void* right, void* result, bool aside) const = 0;
};

/// cuBLASLt on one card. It is slow to load, so only a plan with a large product makes one.
class Blas {
 public:
  explicit Blas(Gpu& gpu);
  ~Blas();
  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;

  std::unique_ptr<BlasProduct> plan(const ProductLayout& layout) const;
  void reserve_side_workspace() const;
  /// For a kernel of kind LibraryProduct.
  std::unique_ptr<Command> product(const Kernel& kernel, bool tf32) const;

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace surefit::cuda
