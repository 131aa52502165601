#pragma once

// Operations with kernels of your own. They work eagerly, under a tape, in `compile` and in `fit`.
//
//     const CustomOp cube({.name = "cube",
//                          .cpu = [](const KernelCall& call) {
//                            const float* x = call.input<float>(0);
//                            for (std::int64_t i = 0; i < call.output_types[0].size(); ++i)
//                              call.output<float>(0)[i] = x[i] * x[i] * x[i];
//                          },
//                          .gradient = [](const GradientCall& call) -> Tensors {
//                            return {call.upstreams[0] * 3 * square(call.inputs[0])};
//                          }});
//     Tensor y = cube({x})[0];

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "surefit/tensor.h"

namespace surefit {

struct ArrayType {
  Shape shape;
  DType dtype = DType::Float32;

  /// The number of elements.
  std::int64_t size() const;
};
using ArrayTypes = std::vector<ArrayType>;

/// One run of a kernel, on dense row-major arrays in its device's memory. No output overlaps an
/// input or another output, and the kernel writes all of each.
struct KernelCall {
  ArrayTypes input_types, output_types;
  std::vector<const void*> inputs{};
  std::vector<void*> outputs{};
  void* stream = nullptr;  ///< On a GPU, the `cudaStream_t` to launch on.

  template <class T>
  const T* input(std::size_t index) const {
    return static_cast<const T*>(inputs.at(index));
  }
  template <class T>
  T* output(std::size_t index) const {
    return static_cast<T*>(outputs.at(index));
  }
};

struct GradientCall {
  Tensors inputs, outputs;
  Tensors upstreams;  ///< The target's gradient with respect to each output.
};

/// Outputs must depend on the inputs alone: calls may be merged, dropped, repeated or made ahead
/// of time, on any thread and several at once.
struct OpDefinition {
  std::string name;
  /// The outputs' types. It may throw to refuse the inputs. By default one, like the first input.
  std::function<ArrayTypes(const ArrayTypes& inputs)> output_types{};
  /// Required: it is also what a GPU's results are checked against.
  std::function<void(const KernelCall&)> cpu{};
  /// For a GPU, either this: source without includes that defines
  /// `__device__ void element(long long i, const T* input..., T* output...)`, which is called
  /// once for each element `i` of the first output...
  std::function<std::string(const ArrayTypes& inputs)> cuda_source{};
  /// ...or this, which launches kernels on `call.stream`. The stream may be being captured as a
  /// graph, which then stands in for later calls, so it must not wait, allocate or use Surefit.
  std::function<void(const KernelCall&)> cuda_launch{};
  /// One for each input, of its shape and dtype, or undefined if nothing flows there. It is written
  /// with operations on tensors, custom ones included.
  std::function<Tensors(const GradientCall&)> gradient{};
};

class CustomOp {
 public:
  /// Registers the operation for the life of the process, so make each one once.
  explicit CustomOp(OpDefinition definition);

  Tensors operator()(const Tensors& inputs) const;

 private:
  std::int64_t number_;
};

}  // namespace surefit
