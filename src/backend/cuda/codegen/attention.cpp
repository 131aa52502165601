// A call of kernels/attention.cuh.

#include "fused/attention.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "backend/cuda/codegen/writers.h"

namespace surefit::cuda {

void write_attention(Source& source, const Kernel& kernel, const CudaTarget& /*target*/,
                     bool tf32) {
  constexpr std::int64_t kRowsOfBlock = 128;
  constexpr std::int64_t kMostSharedBytes = 40 << 10;
  const Attention a = kernel.attrs.as<Attention>();
  const DType dtype = a.dtype;
  const bool is_result = a.kind == Attention::AttentionKind::Result;
  const auto row_bytes = a.width * static_cast<std::int64_t>(size_of(dtype));
  // Two operands and three statistics, in each of two buffers.
  const std::int64_t staged_bytes = 2 * (2 * (row_bytes + 16) + 12);
  std::int64_t chunk = 16;
  // A chunk that is longer than the sequence changes no sum.
  const std::int64_t others = source.is_generic() ? kRowsOfBlock
                              : is_result         ? a.keys
                                                  : std::max(a.queries, a.keys);
  while (chunk < std::min(others, kRowsOfBlock) && 2 * chunk * staged_bytes <= kMostSharedBytes) {
    chunk *= 2;
  }
  source.include("tensor_cores.cuh");
  source.include("async_copy.cuh");
  source.include("attention.cuh");
  source.need_shared_bytes(chunk * staged_bytes);
  if (row_bytes > (is_result && dtype == DType::Float32 ? 256 : 128)) source.need_all_registers();

  const auto real = [&](double x) { return source.literal({.real = x}, DType::Float32); };
  const std::int64_t parts =
      ceil_div(a.queries, kRowsOfBlock) + (is_result ? 0 : ceil_div(a.keys, kRowsOfBlock));
  source.add_part(a.batch * a.heads * parts, [&] {
    // Where a query, key or value starts, or its gradient.
    const auto start = [&](int slot, int input) {
      const std::string pointer = source.pointer(slot);
      const int layer = a.layer_of(input);
      return layer == 0 ? pointer
                        : fmt::format("{} + {}", pointer, source.number(layer * a.heads * a.width));
    };
    std::vector<std::string> inputs, outputs;
    for (int i = 0; i < std::ssize(kernel.inputs); ++i)
      inputs.push_back(start(kernel.inputs[i], i));
    for (int i = 0; i < 3; ++i) {
      outputs.push_back(is_result ? source.pointer(kernel.outputs[i])
                                  : start(kernel.outputs[i - a.layer_of(i)], i));
    }
    const auto strides = a.mask_strides();
    source.line("const Attention<{}, {}, {}, {}> attention{{", memory_type(dtype), a.width, chunk,
                tf32);
    source.line("{}, {}, {},", source.list({a.first_sample, a.batch, a.heads, a.queries, a.keys}),
                a.stack_of(Attention::kQuery), a.stack_of(Attention::kKey));
    source.line("{},", real(a.scale));
    source.line("{}, {}, {}, {},", real(Attention::kUnseen), a.causal, a.has_mask, a.dropout > 0);
    source.line("{{{}}},", source.list({strides.begin(), strides.end()}));
    source.line("int({}),", source.number(a.keep_threshold()));
    source.line("{}, {}", real(1 / (1 - a.dropout)),
                fmt::join(inputs.begin(), inputs.begin() + Attention::kUpstream, ", "));
    source.line("}};");
    if (is_result) {
      source.line("attention.result({}, block, shared);", fmt::join(outputs, ", "));
    } else {
      source.line("attention.gradients({}, {}, {{{}}}, block, shared);", fmt::join(outputs, ", "),
                  inputs[Attention::kUpstream],
                  fmt::join(inputs.begin() + Attention::kLargest, inputs.end(), ", "));
    }
  });
}

}  // namespace surefit::cuda
