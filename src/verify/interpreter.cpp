#include "verify/interpreter.h"

#include <algorithm>
#include <cmath>

#include "backend/scalar_math.h"
#include "core/thread_pool.h"

namespace surefit::verify {
namespace {

using Code = Instruction::Code;
using std::int64_t;

/// Calls `body(first, count)` on parts of [0, size), side by side if there are several.
template <class Body>
void in_parts(std::size_t size, const Body& body) {
  constexpr std::size_t kPart = 1024;
  parallel_for(static_cast<int>((size + kPart - 1) / kPart), thread_count(), [&](int part) {
    const std::size_t first = static_cast<std::size_t>(part) * kPart;
    body(first, std::min(kPart, size - first));
  });
}

int64_t offset_of(const Term& term, int64_t source) {
  if (term.divisor != 1) source /= term.divisor;
  return term.stride * (term.wraps() ? source % term.count : source);
}

int64_t advanced(int64_t position, const Term& term, Interval source) {
  if (position == Interpreter::kNowhere || !source.is_exact()) return Interpreter::kNowhere;
  return position + offset_of(term, static_cast<int64_t>(source.low));
}

/// For an instruction that needs only its position and a key. It is NaN if they are not known.
double drawn(const Instruction& instruction, int64_t at, Interval first, Interval second) {
  constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();
  if (at == Interpreter::kNowhere || !first.is_exact() || !second.is_exact()) return kUnknown;
  if (instruction.code == Code::Position) return static_cast<double>(at);
  const auto key0 = static_cast<int>(first.low);
  const auto key1 = static_cast<int>(second.low);
  if (instruction.code == Code::RandomBits) return scalar::random_bits(key0, key1, at);
  if (at < 0 || at >= instruction.literal.integer) return kUnknown;
  return scalar::permuted(key0, key1, at, instruction.literal.integer);
}

}  // namespace

void Interpreter::start(const Program& program, std::span<const Point> lines, Axis axis,
                        std::span<const int64_t> steps) {
  program_ = &program;
  axis_ = axis;
  lines_ = lines.size();
  steps_.assign(steps.begin(), steps.end());
  registers_.resize(std::max(registers_.size(), program.instructions.size()));
  for (int id = 0; id < program.size(); ++id) {
    Register& each = registers_[id];
    each.is_ready = id < kAxisCount && id != axis;
    each.varies = id == axis;
    if (!each.is_ready) continue;
    each.values.clear();
    for (const Point& line : lines)
      each.values.push_back(Interval::exactly(static_cast<double>(line[id])));
  }
}

void Interpreter::set(int id, std::span<const Interval> values) {
  registers_[id].values.assign(values.begin(), values.end());
  registers_[id].is_ready = true;
  registers_[id].varies = values.size() > lines_;
}

std::span<const Interval> Interpreter::values(int id) {
  require(id);
  return spread(id, steps_.size(), spares_[0]);
}

std::span<const int64_t> Interpreter::positions(const Index& index) {
  for (const Term& term : index.terms) {
    if (term.source != axis_) require(term.source);
  }
  locate(index, steps_.size());
  return positions_;
}

void Interpreter::require(int id) {
  if (registers_[id].is_ready) return;
  std::vector<bool> needed(id + 1);
  needed[id] = true;
  for (int i = id; i >= 0; --i) {
    if (!needed[i] || registers_[i].is_ready) continue;
    bool varies = i == axis_;
    for (const int operand : (*program_)[i].operands) needed[operand] = true;
    // `locate` follows the lines' own axis without a register.
    for (const Term& term : (*program_)[i].index.terms) {
      if (term.source == axis_) {
        varies = true;
      } else {
        needed[term.source] = true;
      }
    }
    registers_[i].varies = varies;
  }
  for (int i = 0; i <= id; ++i) {
    if (needed[i] && !registers_[i].is_ready) evaluate((*program_)[i], registers_[i]);
  }
}

std::span<const Interval> Interpreter::spread(int id, std::size_t length,
                                              std::vector<Interval>& spare) const {
  const Register& source = registers_[id];
  const std::size_t count = lines_ * length;
  if (source.varies || length == 1) return std::span(source.values).first(count);
  if (spare.size() < count) spare.resize(count);
  for (std::size_t line = 0; line < lines_; ++line)
    std::fill_n(spare.data() + line * length, length, source.values[line]);
  return std::span(spare).first(count);
}

void Interpreter::locate(const Index& index, std::size_t length) {
  offsets_.assign(length, 0);
  for (const Term& term : index.terms) {
    if (term.source != axis_) continue;
    for (std::size_t i = 0; i < length; ++i) offsets_[i] += offset_of(term, steps_[i]);
  }
  positions_.resize(lines_ * length);
  for (std::size_t line = 0; line < lines_; ++line) {
    int64_t start = index.offset;
    for (const Term& term : index.terms) {
      const Register& source = registers_[term.source];
      if (!source.varies) start = advanced(start, term, source.values[line]);
    }
    for (std::size_t i = 0; i < length; ++i)
      positions_[line * length + i] = start == kNowhere ? kNowhere : start + offsets_[i];
  }
  for (const Term& term : index.terms) {
    const Register& source = registers_[term.source];
    if (term.source == axis_ || !source.varies) continue;
    in_parts(positions_.size(), [&](std::size_t first, std::size_t count) {
      for (std::size_t i = first; i < first + count; ++i)
        positions_[i] = advanced(positions_[i], term, source.values[i]);
    });
  }
}

void Interpreter::evaluate(const Instruction& instruction, Register& result) {
  for (const int operand : instruction.operands) result.varies |= registers_[operand].varies;
  for (const Term& term : instruction.index.terms) result.varies |= registers_[term.source].varies;
  const std::size_t length = result.varies ? steps_.size() : 1;
  if (result.values.size() < lines_ * length) result.values.resize(lines_ * length);
  const std::span<Interval> out = std::span(result.values).first(lines_ * length);
  result.is_ready = true;

  std::array<std::span<const Interval>, 3> in{};
  for (std::size_t i = 0; i < std::min(instruction.operands.size(), in.size()); ++i)
    in[i] = spread(instruction.operands[i], length, spares_[i]);

  if (instruction.code == Code::Scalar) {
    in_parts(out.size(), [&](std::size_t first, std::size_t count) {
      const auto part = [&](std::span<const Interval> all) {
        return all.empty() ? all : all.subspan(first, count);
      };
      apply_to_all(instruction.op, instruction.dtype, part(in[0]), part(in[1]), part(in[2]),
                   out.subspan(first, count));
    });
    return;
  }
  if (instruction.code == Code::Axis) {
    for (std::size_t i = 0; i < out.size(); ++i)
      out[i] = Interval::exactly(static_cast<double>(steps_[i % length]));
    return;
  }
  if (instruction.code == Code::Literal) {
    const Literal& literal = instruction.literal;
    const double value =
        is_floating(instruction.dtype) ? literal.real : static_cast<double>(literal.integer);
    std::ranges::fill(out, held_in(instruction.dtype, Interval::exactly(value)));
    return;
  }
  locate(instruction.index, length);
  if (instruction.code == Code::Load) {
    buffers_.elements(instruction.buffer, positions_, numbers_);
  } else {
    numbers_.resize(out.size());
  }
  in_parts(out.size(), [&](std::size_t first, std::size_t count) {
    for (std::size_t i = first; instruction.code != Code::Load && i < first + count; ++i) {
      const auto key = [&](int word) { return in[word].empty() ? Interval{0, 0} : in[word][i]; };
      numbers_[i] = drawn(instruction, positions_[i], key(0), key(1));
    }
    hold_all(instruction.dtype, std::span(numbers_).subspan(first, count),
             out.subspan(first, count));
  });
}

}  // namespace surefit::verify
