#include "verify/sample_recurrence.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "backend/scalar_math.h"
#include "fused/recurrent_kernels.h"
#include "runtime/backend.h"

namespace surefit::verify {
namespace {

using std::int64_t;
using Floats = std::vector<float>;

/// The kernel for some rows of its batch, on the CPU. Its slots are the inputs, then the outputs.
class Excerpt {
 public:
  Excerpt(const Kernel& kernel, Buffers& buffers)
      : kernel_(kernel),
        size_(kernel.attrs.as<RecurrenceSize>()),
        forwards_(is_forward_recurrence(kernel.op)),
        matrix_(forwards_ ? int{recurrence::kKernel} : int{recurrence_gradient::kTransposedKernel}),
        rows_{0, size_.batch / 2, size_.batch - 1} {
    Kernel small = kernel;
    RecurrenceSize size = size_;
    size.batch = std::ssize(rows_);
    size.kernel_is_swapped = false;
    small.op = forwards_ ? &kRecurrence : &kRecurrenceGradient;
    small.attrs = size;
    for (int i = 0; i < std::ssize(kernel.inputs); ++i) {
      small.inputs[i] = i;
      inputs_.push_back(gather(buffers, i));
    }
    for (int i = 0; i < std::ssize(kernel.outputs); ++i) {
      small.outputs[i] = static_cast<int>(kernel.inputs.size()) + i;
      dtypes_.push_back(buffers.type(kernel.outputs[i]).dtype);
      widths_.push_back(buffers.type(kernel.outputs[i]).size() / size_.batch);
    }
    Schedule schedule;
    for (const Floats& input : inputs_)
      schedule.slots.push_back({{{std::ssize(input)}}, Slot::Role::Argument});
    for (const int64_t width : widths_)
      schedule.slots.push_back({{{width * size.batch}}, Slot::Role::Result});
    schedule.stages = {{small}};
    executable_ = backend_for(Device::cpu()).prepare(schedule);
  }

  /// Errors can grow from step to step without bound, so the allowance is measured: it follows how
  /// far the outputs move when the recurrent weights are perturbed by more than TF32 rounds them.
  Samples sample() {
    const std::vector<Floats> outputs = run(0, 0);
    std::vector<double> slack(outputs.size());
    for (int trial = 0; trial < 4; ++trial) {
      const std::vector<Floats> perturbed = run(trial / 2, trial % 2 == 0 ? 0x1p-9F : -0x1p-9F);
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        for (std::size_t j = 0; j < outputs[i].size(); ++j) {
          const double value = outputs[i][j];
          if (std::isnan(value)) continue;
          const double wanted =
              4 * std::abs(perturbed[i][j] - value) + std::abs(value) / 200 + 1e-30;
          slack[i] = std::isnan(wanted) ? kInfinity : std::max(slack[i], wanted);
        }
      }
    }
    Samples samples;
    for (int i = 0; i < std::ssize(outputs); ++i) {
      if (!is_result(i)) continue;
      // A cell's activations are off by this much even where they are near zero.
      const double least = forwards_ ? 1e-5 : 0;
      for (const int64_t j : choose_positions(std::ssize(outputs[i]), 1)) {
        samples.push_back({kernel_.outputs[i], rows_[j / widths_[i]] * widths_[i] + j % widths_[i],
                           held_in(dtypes_[i], Interval::around(outputs[i][j], slack[i] + least))});
      }
    }
    return samples;
  }

 private:
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  bool is_result(int output) const {
    if (forwards_) return output != recurrence::kLastC || size_.cell == Cell::Lstm;
    if (output == recurrence_gradient::kOfProduct) return size_.cell == Cell::Gru;
    if (output == recurrence_gradient::kOfFirstC) return size_.cell == Cell::Lstm;
    return output != recurrence_gradient::kWorkspace;
  }

  /// A mask's bytes are packed into the floats.
  Floats gather(Buffers& buffers, int input) const {
    const int slot = kernel_.inputs[input];
    const int64_t size = buffers.type(slot).size();
    const bool is_whole = input == matrix_ || (forwards_ && input == recurrence::kBias);
    const int64_t width = is_whole ? size : size / size_.batch;
    // The rows of the matrix as it is meant, which a swapped one stores as columns.
    const int64_t height = forwards_ ? size_.units : size / size_.units;
    Floats values(is_whole ? size : width * std::ssize(rows_));
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      int64_t position = rows_[i / width] * width + i % width;
      if (input == matrix_ && size_.kernel_is_swapped)
        position = i % (size / height) * height + i / (size / height);
      const double value = buffers.element(slot, position);
      if (buffers.type(slot).dtype == DType::Bool) {
        reinterpret_cast<unsigned char*>(values.data())[i] = value != 0 ? 1 : 0;
      } else {
        values[i] = static_cast<float>(value);
      }
    }
    return values;
  }

  /// What the kernel does not write stays NaN.
  std::vector<Floats> run(int seed, float perturbation) {
    Floats matrix = inputs_[matrix_];
    for (std::size_t i = 0; i < matrix.size(); ++i)
      matrix[i] *=
          1 + perturbation * 0x1p-31F * static_cast<float>(scalar::random_bits(seed, 0, i));
    std::vector<Floats> outputs;
    for (const int64_t width : widths_) {
      outputs.emplace_back(std::max<int64_t>(width, 1) * std::ssize(rows_),
                           std::numeric_limits<float>::quiet_NaN());
    }
    std::vector<void*> addresses;
    for (Floats& input : inputs_) addresses.push_back(input.data());
    for (Floats& output : outputs) addresses.push_back(output.data());
    addresses[matrix_] = matrix.data();
    executable_->run(addresses, 1);
    return outputs;
  }

  const Kernel& kernel_;
  RecurrenceSize size_;
  bool forwards_;
  int matrix_;  // The input that holds the recurrent weights.
  std::vector<int64_t> rows_;
  std::vector<Floats> inputs_;
  std::vector<int64_t> widths_;  // Of a row of each output.
  std::vector<DType> dtypes_;    // Of each output.
  std::unique_ptr<Executable> executable_;
};

}  // namespace

Samples sample_recurrence(const Kernel& kernel, Buffers& buffers, bool /*tf32*/,
                          Coverage /*coverage*/) {
  return Excerpt(kernel, buffers).sample();
}

}  // namespace surefit::verify
