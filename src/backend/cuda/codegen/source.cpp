#include "backend/cuda/codegen/source.h"

#include <bit>

#include "backend/cuda/codegen/generate.h"
#include "core/dtypes.h"

namespace surefit::cuda {

std::string_view value_type(DType dtype) { return memory_type(held_as(dtype)); }

std::string_view memory_type(DType dtype) {
  switch (dtype) {
    case DType::Bool:
    case DType::UInt8: return "unsigned char";
    case DType::UInt16: return "unsigned short";
    case DType::UInt32: return "unsigned";
    case DType::Int8: return "signed char";
    case DType::Int16: return "short";
    case DType::Int32: return "int";
    case DType::Int64: return "long long";
    case DType::Float16: return "surefit::Float16";
    case DType::BFloat16: return "surefit::BFloat16";
    case DType::Float64: return "double";
    case DType::Float32: break;
  }
  return "float";
}

std::string literal_text(const Literal& literal, DType dtype) {
  const auto single = static_cast<float>(literal.real);
  switch (held_as(dtype)) {
    case DType::Float32:
      return fmt::format("__uint_as_float({:#x}U) /* {} */", bits_of(single), single);
    case DType::Float64:
      return fmt::format("__longlong_as_double({:#x}ULL) /* {} */",
                         std::bit_cast<std::uint64_t>(literal.real), literal.real);
    case DType::Int64:
      return fmt::format("static_cast<long long>({}ULL)",
                         static_cast<std::uint64_t>(literal.integer));
    default: return fmt::format("int({})", literal.integer);
  }
}

void Source::add_line(std::string_view text) {
  if (text.starts_with('}')) --depth_;
  body_.append(2 * depth_, ' ').append(text).push_back('\n');
  if (text.ends_with('{')) ++depth_;
}

std::string Source::new_name(std::string_view stem) { return fmt::format("{}{}", stem, names_++); }

std::string Source::constant(std::string_view type, std::string_view stem,
                             const std::string& value) {
  std::string name = new_name(stem);
  line("const {} {} = {};", type, name, value);
  return name;
}

// Numbered in order of use, so that the same kernel on other tensors is the same text.
std::string Source::pointer(int slot) {
  const auto position =
      std::find(parameters_.begin(), parameters_.end(), slot) - parameters_.begin();
  if (position == std::ssize(parameters_)) parameters_.push_back(slot);
  return fmt::format("p{}", position);
}

void Source::open_part(std::int64_t blocks) {
  if (depth_ > 1) return line("{{");
  line("{}if (blockIdx.x < {}U) {{", blocks_ > 0 ? "else " : "", blocks_ + blocks);
  line("const unsigned block = blockIdx.x - {}U;", blocks_);
  blocks_ += blocks;
}

std::string Source::text() const {
  std::string text;
  for (const char* file : {"half.h", "scalar_math.h", "common.cuh"}) text += embedded_text(file);
  for (const std::string& file : includes_) text += embedded_text(file);
  text += fmt::format("\nextern \"C\" __global__ void __launch_bounds__({}, {}) {}(\n",
                      kBlockThreads, resident_blocks_, kKernelName);
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    text += fmt::format("    {}* p{},\n", memory_type(type_of(parameters_[i]).dtype), i);
  }
  return text + fmt::format(
                    "    int* index_failed{}) {{\n"
                    "  __shared__ __align__(16) float shared[{}];\n"
                    "  const unsigned thread = threadIdx.x;\n"
                    "  bool failed = false;\n"
                    "  wait_for_turn();\n"
                    "{}"
                    "  if (failed) *index_failed = 1;\n"
                    "}}\n",
                    has_step_ ? ", long long step" : "", shared_bytes_ / 4, body_);
}

}  // namespace surefit::cuda
