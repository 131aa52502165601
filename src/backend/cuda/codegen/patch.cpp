#include "backend/cuda/codegen/patch.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "core/dtypes.h"

namespace surefit::cuda {
namespace {

using Code = Instruction::Code;

constexpr int kWidestRun = 8;
constexpr int kDrawsAtOnce = 4;
// The roles of a program's numbers. See Source::number.
constexpr int kLiteralRole = 0, kOffsetRole = 1, kTermRoles = 2;

bool is_narrow(std::int64_t number) { return std::in_range<std::int32_t>(number); }

/// One instruction moves at most 16 bytes.
int widest_run(DType dtype) { return std::min(kWidestRun, 16 / static_cast<int>(size_of(dtype))); }

bool is_unit(const Term& term) {
  return term.source < kAxisCount && term.divisor == 1 && term.stride == 1;
}

/// NVRTC may work out part of a power ahead, and round it otherwise than the card does. So a
/// power's literals are written out in generic code too.
bool is_in_a_power(const Program& program, int id) {
  return std::ranges::any_of(program.instructions, [&](const Instruction& each) {
    return each.code == Code::Scalar && each.op == ScalarOp::Pow &&
           std::ranges::count(each.operands, id) > 0;
  });
}

/// The operands of `id`, if it is `op` of float32s and every kernel that needs it computes it too.
/// So a form that is chosen by them is the same wherever the value is computed.
std::vector<int> operands_of(const Program& program, int id, ScalarOp op) {
  const Instruction& each = program[id];
  const bool is_it = each.code == Code::Scalar && each.op == op && each.dtype == DType::Float32 &&
                     std::ranges::count(program.stores, id, &Store::value) == 0;
  return is_it ? each.operands : std::vector<int>();
}

bool is_one(const Instruction& each) {
  return each.code == Code::Literal && each.literal.real == 1;
}

/// Whether a value is a difference, as in a softmax, or a negated product, as in a bell curve.
bool is_just_rounded(const Program& program, int id) {
  const std::vector<int> negated = operands_of(program, id, ScalarOp::Negate);
  return !(negated.empty() ? operands_of(program, id, ScalarOp::Subtract)
                           : operands_of(program, negated[0], ScalarOp::Multiply))
              .empty();
}

/// x, if the division is 1 / (1 + exp(x)).
std::optional<int> exponent_in_sigmoid(const Program& program, const Instruction& division) {
  const std::vector<int> terms = operands_of(program, division.operands[1], ScalarOp::Add);
  if (!is_one(program[division.operands[0]]) || terms.empty() || !is_one(program[terms[0]]))
    return std::nullopt;
  const std::vector<int> exponent = operands_of(program, terms[1], ScalarOp::Exp);
  return exponent.empty() ? std::nullopt : std::optional(exponent[0]);
}

/// Whether a float32 is only ever added to 1, which drops its last bits where it is small.
bool is_only_added_to_one(const Program& program, int id) {
  const auto adds_one = [&](const Instruction& each) {
    return std::ranges::count(each.operands, id) == 0 ||
           (each.code == Code::Scalar && each.op == ScalarOp::Add &&
            std::ranges::any_of(each.operands, [&](int other) { return is_one(program[other]); }));
  };
  return program[id].dtype == DType::Float32 && program.result != id &&
         std::ranges::count(program.stores, id, &Store::value) == 0 &&
         std::ranges::all_of(program.instructions, adds_one);
}

/// The float32 that a value is cast from, or else the value. A store of 16-bit floats rounds
/// anyway.
int before_rounding(const Program& program, int id) {
  const Instruction& each = program[id];
  const bool rounds = each.code == Code::Scalar && each.op == ScalarOp::Cast &&
                      program[each.operands[0]].dtype == DType::Float32;
  return rounds ? each.operands[0] : id;
}

std::string cast_text(DType to, const std::string& operand) {
  if (to == DType::Bool) return fmt::format("int({} != 0)", operand);
  return fmt::format("op::to_{}<{}, {}>({})", is_floating(to) ? "real" : "integer", memory_type(to),
                     value_type(to), operand);
}

}  // namespace

Coords Coords::declare(Source& source, const std::vector<std::string>& starts, int run,
                       std::int64_t extent, std::optional<std::int64_t> reach,
                       bool gains_from_groups) {
  Coords coords{{}, {}, static_cast<int>(std::gcd<std::int64_t>(run, extent))};
  if (source.is_generic() && (coords.group < run || !gains_from_groups)) coords.group = 1;
  const std::string_view type = is_narrow(reach.value_or(extent)) ? "int" : "long long";
  const bool may_overrun = reach && (*reach > extent || source.is_generic());
  const std::string end = may_overrun ? source.number(extent) : "";
  for (const std::string& start : starts) {
    for (int offset = 0; offset < run; offset += coords.group) {
      std::string first = source.constant(
          type, "at", fmt::format("{}{}", start, offset > 0 ? fmt::format(" + {}", offset) : ""));
      std::string inside = "true";
      if (may_overrun) {
        inside = source.constant("bool", "inside", fmt::format("{} < {}", first, end));
        first = source.constant(type, "at",
                                fmt::format("{} ? {} : {} - {}", inside, first, end, coords.group));
      }
      for (int i = 0; i < coords.group; ++i) {
        coords.names.push_back(i == 0 ? first : fmt::format("({} + {})", first, i));
        coords.inside.push_back(inside);
      }
    }
  }
  return coords;
}

Patch::Patch(Source& source, const Program& program) : source_(&source), program_(&program) {
  for (int id = 0; id < program.size(); ++id) {
    const Instruction& instruction = program[id];
    Point grains{};
    for (int axis = 0; axis < kAxisCount; ++axis) {
      const bool is_own = instruction.code == Code::Axis || instruction.code == Code::Gemm ||
                          instruction.code == Code::FirstGemm || instruction.code == Code::Reduce;
      grains[axis] = is_own && (instruction.axes & axis_bit(axis)) != 0 ? 1 : kWidestRun;
      if (is_own) continue;
      for (const int operand : instruction.operands)
        grains[axis] = std::min(grains[axis], grains_[operand][axis]);
      for (const Term& term : instruction.index.terms)
        grains[axis] = std::min(grains[axis], grain(term, axis));
    }
    grains_.push_back(grains);
  }
}

int Patch::width_from(std::int64_t width, int widest) const {
  return source_->is_generic() && width < std::min(widest, 4) ? 1 : static_cast<int>(width);
}

int Patch::grain(const Term& term, int axis) const {
  return term.source == axis
             ? width_from(std::gcd<std::int64_t>(term.divisor, kWidestRun), kWidestRun)
             : grains_[term.source][axis];
}

Point Patch::canonical(int id, Point point) const {
  for (int axis = 0; axis < kAxisCount; ++axis) {
    const bool varies = ((*program_)[id].axes & axis_bit(axis)) != 0;
    point[axis] =
        varies ? point[axis] - point[axis] % std::min(grains_[id][axis], coords_[axis].group) : 0;
  }
  return point;
}

std::vector<Point> Patch::points(AxisSet axes) const {
  std::vector<Point> result{Point{}};
  for (int axis = 0; axis < kAxisCount; ++axis) {
    if ((axes & axis_bit(axis)) == 0) continue;
    std::vector<Point> longer;
    for (Point point : result) {
      for (point[axis] = 0; point[axis] < coords_[axis].count(); ++point[axis])
        longer.push_back(point);
    }
    result = std::move(longer);
  }
  return result;
}

Patch::Run Patch::run_of(const Index& index, int widest) const {
  const auto unit = std::ranges::find_if(index.terms, is_unit);
  if (unit == index.terms.end()) return {};
  std::int64_t width =
      std::gcd<std::int64_t>(std::gcd(widest, coords_[unit->source].group), index.offset);
  if (unit->wraps()) width = std::gcd(width, unit->count);
  for (const Term& term : index.terms) {
    if (&term != &*unit)
      width = std::gcd<std::int64_t>(std::gcd(width, term.stride), grain(term, unit->source));
  }
  return {unit->source, width_from(width, widest)};
}

std::string Patch::index_text(const Index& index, const Point& point) {
  const bool narrow = is_narrow(index.highest()) && is_narrow(index.highest() - index.lowest()) &&
                      is_narrow(index.lowest());
  std::vector<std::string> parts;
  if (index.offset != 0) parts.push_back(source_->number(index.offset, kOffsetRole));
  for (const Term& term : index.terms) {
    // Loads that share a term share its arguments, so that the term is computed once.
    const int role = kTermRoles + 3 * term.source;
    std::string text = value(term.source, point);
    if (!term.is_linear()) {
      // Unsigned division is the cheaper kind.
      const bool is_short = is_narrow(term.extent);
      text = fmt::format("{}({})", is_short ? "unsigned" : "op::Wide", text);
      if (term.divisor != 1) text = source_->quotient(text, term.divisor, is_short, role);
      if (term.wraps()) text = source_->remainder(text, term.count, is_short, role + 1);
    }
    text = fmt::format("{}({})", narrow ? "int" : "(long long)", text);
    if (term.stride != 1) text += " * " + source_->number(term.stride, role + 2);
    parts.push_back(std::move(text));
  }
  return parts.empty() ? "0" : fmt::format("{}", fmt::join(parts, " + "));
}

std::string Patch::expression(int id, const Point& point) {
  const Instruction& instruction = (*program_)[id];
  std::vector<std::string> list;
  for (const int operand : instruction.operands) list.push_back(value(operand, point));
  const std::string operands = fmt::format("{}", fmt::join(list, ", "));
  std::string index = index_text(instruction.index, point);
  switch (instruction.code) {
    case Code::Literal:
      return is_in_a_power(*program_, id)
                 ? literal_text(instruction.literal, instruction.dtype)
                 : source_->literal(instruction.literal, instruction.dtype, kLiteralRole);
    case Code::Load: return fmt::format("{}[{}]", source_->pointer(instruction.buffer), index);
    case Code::RandomBits:
      return fmt::format("surefit::scalar::random_bits({}, {})", operands, index);
    case Code::Permutation:
      return fmt::format("surefit::scalar::permuted({}, {}, {})", operands, index,
                         source_->number(instruction.literal.integer, kLiteralRole));
    case Code::Scalar:
      if (instruction.op == ScalarOp::Cast) return cast_text(instruction.dtype, operands);
      if (instruction.op == ScalarOp::Erf && is_only_added_to_one(*program_, id))
        return fmt::format("op::erf_beside_one({})", operands);
      if (instruction.op == ScalarOp::Exp && is_just_rounded(*program_, instruction.operands[0]))
        return fmt::format("op::exp_of_rounded({})", operands);
      if (instruction.op == ScalarOp::Divide) {
        if (const std::optional<int> x = exponent_in_sigmoid(*program_, instruction))
          return fmt::format("op::one_over_one_plus_exp({})", value(*x, point));
      }
      return fmt::format("op::{}({}{})", to_string(instruction.op), operands,
                         instruction.op == ScalarOp::CheckIndex ? ", failed" : "");
    default: return index;
  }
}

/// Loads or draws the whole run that `point` is in, and returns the name at `point`.
std::string Patch::load_run(int id, const Run& run, Point point) {
  const Instruction& instruction = (*program_)[id];
  const Point wanted = point;
  point[run.axis] -= point[run.axis] % run.width;
  const std::string index = index_text(instruction.index, point);
  // NVRTC would take a pack of 16-bit floats apart and then widen each, at twice the cost.
  const bool in_pairs = instruction.code == Code::Load && is_half(instruction.dtype);
  std::string call;
  if (in_pairs) {
    call = fmt::format("load<{}>(reinterpret_cast<const unsigned*>({} + ({})))", run.width / 2,
                       source_->pointer(instruction.buffer), index);
  } else if (instruction.code == Code::Load) {
    call =
        fmt::format("load<{}>({} + ({}))", run.width, source_->pointer(instruction.buffer), index);
  } else {
    const std::string key = value(instruction.operands[0], point);
    call =
        fmt::format("random_pack({}, {}, {})", key, value(instruction.operands[1], point), index);
  }
  const std::string pack = source_->constant("auto", "pack", call);
  for (int i = 0; i < run.width; ++i, ++point[run.axis]) {
    define(id, point,
           in_pairs
               ? fmt::format("half_of<{}>({}.at[{}], {})", memory_type(instruction.dtype), pack,
                             i / 2, i % 2 == 1)
               : fmt::format("static_cast<{}>({}.at[{}])", value_type(instruction.dtype), pack, i));
  }
  return names_.at({id, wanted});
}

std::string Patch::value(int id, Point point) {
  if (id < kAxisCount) return coords_[id].names[point[id]];
  point = canonical(id, point);
  if (const auto known = names_.find({id, point}); known != names_.end()) return known->second;

  const Instruction& instruction = (*program_)[id];
  const Run run = run_of(instruction.index, widest_run(instruction.dtype));
  const auto is_steady = [&](int operand) { return grains_[operand][run.axis] >= kDrawsAtOnce; };
  const bool draws_four =
      instruction.code == Code::RandomBits && run.width == kDrawsAtOnce &&
      std::all_of(instruction.operands.begin(), instruction.operands.end(), is_steady);
  if (draws_four || (instruction.code == Code::Load && run.width > 1))
    return load_run(id, run, point);
  const std::string text = expression(id, point);
  return names_[{id, point}] = source_->constant(value_type(instruction.dtype), "v", text);
}

std::optional<std::string> Patch::address_of_run(int id, const Point& first, Axis axis) {
  const Instruction& load = (*program_)[id];
  if (load.code != Code::Load) return std::nullopt;
  const Run run = run_of(load.index, widest_run(load.dtype));
  if (run.axis != axis || run.width * size_of(load.dtype) != 16) return std::nullopt;
  return fmt::format("{} + ({})", source_->pointer(load.buffer), index_text(load.index, first));
}

void Patch::define(int id, const Point& point, std::string name) {
  names_[{id, canonical(id, point)}] = std::move(name);
}

void Patch::store(bool per_row, const std::string& condition) {
  const AxisSet axes = axis_bit(kRow) | (per_row ? 0 : axis_bit(kColumn));
  // All the values come first, since a store may overwrite what one of them loads.
  for (const bool storing : {false, true}) {
    for (const Store& each : program_->stores) {
      if (each.per_row != per_row) continue;
      const DType dtype = source_->type_of(each.buffer).dtype;
      const Run run = run_of(each.index, widest_run(dtype));
      for (const Point& first : points(axes)) {
        if (first[run.axis] % run.width != 0) continue;
        std::vector<std::string> values;
        for (Point point = first; std::ssize(values) < run.width; ++point[run.axis]) {
          values.push_back(is_half(dtype) ? value(before_rounding(*program_, each.value), point)
                                          : fmt::format("static_cast<{}>({})", memory_type(dtype),
                                                        value(each.value, point)));
        }
        if (!storing) continue;
        const std::string address =
            fmt::format("{} + ({})", source_->pointer(each.buffer), index_text(each.index, first));
        source_->line("if ({} && {} && {}) {};", condition, coords_[kRow].inside[first[kRow]],
                      per_row ? "true" : coords_[kColumn].inside[first[kColumn]],
                      is_half(dtype) ? fmt::format("store_rounded({}, {{{}}})", address,
                                                   fmt::join(values, ", "))
                                     : fmt::format("store<{}>({}, {{{{{}}}}})", run.width, address,
                                                   fmt::join(values, ", ")));
      }
    }
  }
}

bool is_contiguous_along(const Program& program, Axis axis) {
  const auto goes_along = [&](const auto& access) {
    return std::ranges::any_of(
        access.index.terms, [&](const Term& term) { return term.source == axis && is_unit(term); });
  };
  return std::ranges::any_of(program.instructions, goes_along) ||
         std::ranges::any_of(program.stores, goes_along);
}

std::vector<int> stored_values(const Program& program) {
  std::vector<int> values;
  for (const Store& store : program.stores) {
    values.push_back(store.value);
    for (const Term& term : store.index.terms) {
      if (term.source >= kAxisCount) values.push_back(term.source);
    }
  }
  return values;
}

}  // namespace surefit::cuda
