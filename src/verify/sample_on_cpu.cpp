// The reference for a native kernel that has no other: the CPU's kernel for the same operation.

#include <algorithm>
#include <cmath>
#include <map>

#include "core/dtypes.h"
#include "core/tensor_impl.h"
#include "runtime/backend.h"
#include "verify/samples.h"

namespace surefit::verify {
namespace {

/// Nothing is known of how the kernel rounds, so a float may be off by a share of the largest one.
void add_samples(Samples& samples, int slot, const Tensor& expected, bool tf32) {
  if (expected.size() == 0) return;
  const DType dtype = expected.dtype();
  double largest = 0;
  for (std::int64_t position = 0; position < expected.size(); ++position) {
    const double value = element_of(expected.data(), dtype, position);
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  const double share = !is_floating(dtype) ? 0 : tf32 || is_half(dtype) ? 0x1p-6 : 0x1p-12;
  for (const std::int64_t position : choose_positions(expected.size(), 1)) {
    const double value = element_of(expected.data(), dtype, position);
    if (std::isfinite(value))
      samples.push_back({slot, position, Interval::around(value, share * largest)});
  }
}

}  // namespace

Samples sample_on_cpu(const Kernel& kernel, Buffers& buffers, bool tf32) {
  Schedule alone;
  alone.stages = {{kernel}};
  Tensors copies;
  std::vector<void*> addresses;
  std::map<int, int> numbers;  // An output may be an input too.
  Kernel& copy = alone.stages[0][0];
  for (auto* slots : {&copy.inputs, &copy.outputs}) {
    for (int& slot : *slots) {
      const auto [entry, is_new] = numbers.try_emplace(slot, static_cast<int>(copies.size()));
      if (is_new) {
        alone.slots.push_back({buffers.type(slot), Slot::Role::Argument});
        addresses.push_back(mutable_data(copies.emplace_back(buffers.read(slot))));
      }
      slot = entry->second;
    }
  }
  backend_for(Device::cpu()).prepare(alone)->run(addresses, 1);
  Samples samples;
  for (const int slot : kernel.outputs) add_samples(samples, slot, copies[numbers[slot]], tf32);
  return samples;
}

}  // namespace surefit::verify
