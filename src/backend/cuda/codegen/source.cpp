#include "backend/cuda/codegen/source.h"

#include <bit>

#include "backend/cuda/codegen/generate.h"
#include "core/dtypes.h"

namespace surefit::cuda {
namespace {

constexpr std::int64_t kMostStaticSharedBytes = 48 << 10;

/// The bits of a `Reciprocal` in kernels/common.cuh, after Granlund and Montgomery (1994).
std::int64_t reciprocal_of(std::int64_t divisor) {
  const auto d = static_cast<std::uint64_t>(divisor);
  const std::uint64_t shift = std::bit_width(d - 1);
  const std::uint64_t multiplier = (((std::uint64_t{1} << shift) - d) << 32) / d + 1;
  return static_cast<std::int64_t>(shift << 32 | multiplier);
}

}  // namespace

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

// A launch takes at most 4 KiB of arguments. Any further numbers are written into the text.
bool Source::takes_numbers() const { return is_generic_ && numbers_.size() < 192; }

std::string Source::argument(std::string_view type, std::int64_t bits, int role) {
  std::string name = fmt::format("n{}", numbers_.size());
  if (role != kNoRole) {
    const auto [entry, is_new] = by_role_.try_emplace({role, type, bits}, name);
    if (!is_new) return entry->second;
  }
  numbers_.push_back(bits);
  number_declarations_ += fmt::format("    const {} {},\n", type, name);
  return name;
}

std::string Source::number(std::int64_t value, int role) {
  if (!takes_numbers()) return std::to_string(value);
  return argument(std::in_range<std::int32_t>(value) ? "int" : "long long", value, role);
}

std::string Source::list(const std::vector<std::int64_t>& values) {
  std::string text;
  for (const std::int64_t value : values) text += (text.empty() ? "" : ", ") + number(value);
  return text;
}

std::string Source::literal(const Literal& literal, DType dtype, int role) {
  if (!takes_numbers()) return literal_text(literal, dtype);
  const std::int64_t bits = held_as(dtype) == DType::Float32
                                ? bits_of(static_cast<float>(literal.real))
                            : dtype == DType::Float64 ? std::bit_cast<std::int64_t>(literal.real)
                                                      : literal.integer;
  return argument(value_type(dtype), bits, role);
}

std::string Source::quotient(const std::string& x, std::int64_t divisor, bool is_narrow, int role) {
  if (!takes_numbers()) return fmt::format("{} / {}U", x, divisor);
  if (!is_narrow) return fmt::format("{} / {}", x, argument("op::Wide", divisor, role));
  return fmt::format("divided({}, {})", x, argument("Reciprocal", reciprocal_of(divisor), role));
}

std::string Source::remainder(const std::string& x, std::int64_t divisor, bool is_narrow,
                              int role) {
  if (!takes_numbers()) return fmt::format("{} % {}U", x, divisor);
  const std::string whole = quotient(x, divisor, is_narrow, role);
  return fmt::format("({} - {} * {})", x, whole, number(divisor, role));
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
  if (is_generic_) {  // It has one part.
    line("{{");
    line("const unsigned block = blockIdx.x;");
    blocks_ = blocks;
    return;
  }
  line("{}if (blockIdx.x < {}U) {{", blocks_ > 0 ? "else " : "", blocks_ + blocks);
  line("const unsigned block = blockIdx.x - {}U;", blocks_);
  blocks_ += blocks;
}

KernelCode Source::code() const {
  std::string parameters;
  for (std::size_t i = 0; i < parameters_.size(); ++i)
    parameters += fmt::format("    {}* p{},\n", memory_type(type_of(parameters_[i]).dtype), i);
  const bool is_dynamic = shared_bytes_ > kMostStaticSharedBytes;
  return {.includes = includes_,
          .resident_blocks = resident_blocks_,
          .dynamic_shared_bytes = is_dynamic ? static_cast<int>(shared_bytes_) : 0,
          .definition = fmt::format("(\n{}{}"
                                    "    int* index_failed{}) {{\n"
                                    "  SUREFIT_{}_SHARED({});\n"
                                    "  const unsigned thread = threadIdx.x;\n"
                                    "  bool failed = false;\n"
                                    "  wait_for_turn();\n"
                                    "{}"
                                    "  if (failed) *index_failed = 1;\n"
                                    "}}\n",
                                    parameters, number_declarations_, last_parameter_,
                                    is_dynamic ? "DYNAMIC" : "STATIC", shared_bytes_ / 4, body_)};
}

}  // namespace surefit::cuda
