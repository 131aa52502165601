// Interprets a kernel's programs, one point at a time, in intervals of float64. It shares no
// arithmetic with either back end.

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>

#include "backend/scalar_math.h"
#include "verify/samples.h"

namespace surefit::verify {
namespace {

using Code = Instruction::Code;
using std::int64_t;

constexpr AxisSet kEverything = ~AxisSet{0};
constexpr int kLastPhase = std::numeric_limits<int>::max();

class Interpreter {
 public:
  Interpreter(const Program& program, Buffers& buffers)
      : program_(program), buffers_(buffers), values_(program.size()) {}

  /// Axes, matmuls and reductions are set from outside.
  void set(int id, Interval value) { values_[id] = value; }
  void move(Axis axis, int64_t at) { set(axis, Interval::exactly(static_cast<double>(at))); }
  Interval operator[](int id) const { return values_[id]; }

  /// Brings up to date what changes along `moved` and waits for at most `phase` reductions.
  void update(AxisSet moved = kEverything, int phase = kLastPhase) {
    for (int id = kAxisCount; id < program_.size(); ++id) {
      const Instruction& each = program_[id];
      if (each.code == Code::Reduce || each.code == Code::Gemm || each.phase > phase) continue;
      if (moved == kEverything || (each.axes & moved) != 0) values_[id] = evaluate(each);
    }
  }

  void add_stores(Samples& samples, bool per_row) const {
    for (const Store& store : program_.stores) {
      const std::optional<int64_t> position = position_of(store.index);
      if (store.per_row != per_row || !position) continue;
      samples.push_back({store.buffer, *position,
                         held_in(buffers_.type(store.buffer).dtype, values_[store.value])});
    }
  }

 private:
  std::optional<int64_t> position_of(const Index& index) const {
    int64_t at = index.offset;
    for (const Term& term : index.terms) {
      if (!values_[term.source].is_exact()) return std::nullopt;
      auto steps = static_cast<int64_t>(values_[term.source].low);
      if (term.divisor != 1) steps /= term.divisor;
      at += term.stride * (term.wraps() ? steps % term.count : steps);
    }
    return at;
  }

  Interval evaluate(const Instruction& each) {
    std::array<Interval, 3> in{};
    for (std::size_t i = 0; i < in.size(); ++i)
      in[i] = i < each.operands.size() ? values_[each.operands[i]] : Interval::exactly(0);
    if (each.code == Code::Scalar) return apply(each.op, each.dtype, in[0], in[1], in[2]);
    const auto known = [&](auto value) {
      return held_in(each.dtype, Interval::exactly(static_cast<double>(value)));
    };
    if (each.code == Code::Literal)
      return is_floating(each.dtype) ? known(each.literal.real) : known(each.literal.integer);

    const std::optional<int64_t> at = position_of(each.index);
    if (!at || !in[0].is_exact() || !in[1].is_exact()) return {};
    if (each.code == Code::Load) return known(buffers_.element(each.buffer, *at));
    if (each.code == Code::Position) return known(*at);
    const auto key0 = static_cast<int>(in[0].low);
    const auto key1 = static_cast<int>(in[1].low);
    if (each.code == Code::RandomBits) return known(scalar::random_bits(key0, key1, *at));
    if (*at < 0 || *at >= each.literal.integer) return {};
    return known(scalar::permuted(key0, key1, *at, each.literal.integer));
  }

  const Program& program_;
  Buffers& buffers_;
  std::vector<Interval> values_;
};

/// One Reduce instruction over one row.
class Reduction {
 public:
  Reduction(int id, const Instruction& instruction) : id_(id), instruction_(&instruction) {}

  void add(const Interpreter& body) {
    const Interval term = body[instruction_->operands[0]];
    if (instruction_->op == ScalarOp::Add) return sum_.add(term);
    so_far_ =
        count_++ == 0 ? term : apply(instruction_->op, instruction_->dtype, so_far_, term, {});
  }

  void finish(Interpreter& body) const {
    Interval total = instruction_->op == ScalarOp::Add ? sum_.total(instruction_->dtype) : so_far_;
    if (instruction_->op == ScalarOp::Multiply && is_floating(instruction_->dtype)) {
      // In another order, the factors round differently.
      total = apply(ScalarOp::Multiply, instruction_->dtype, total,
                    Interval::around(1, 0x1p-22 * static_cast<double>(count_)), {});
    }
    body.set(id_, total);
  }

 private:
  int id_;
  const Instruction* instruction_;
  Sum sum_{false};
  Interval so_far_;
  int64_t count_ = 0;
};

void reduce_row(const Kernel& kernel, Interpreter& body) {
  for (int phase = 0;; ++phase) {
    std::vector<Reduction> reductions;
    for (int id = 0; id < kernel.body.size(); ++id) {
      const Instruction& each = kernel.body[id];
      if (each.code == Code::Reduce && each.phase == phase + 1) reductions.emplace_back(id, each);
    }
    if (reductions.empty()) return;
    for (int64_t column = 0; column < kernel.extents[kColumn]; ++column) {
      body.move(kColumn, column);
      body.update(column == 0 ? kEverything : axis_bit(kColumn), phase);
      for (Reduction& reduction : reductions) reduction.add(body);
    }
    for (const Reduction& reduction : reductions) reduction.finish(body);
  }
}

Samples sample_rows(const Kernel& kernel, Buffers& buffers) {
  const int64_t columns = kernel.extents[kColumn];
  const std::vector<int64_t> some_columns = choose_positions(columns, 1 << 20);
  Interpreter body(kernel.body, buffers);
  Samples samples;
  for (const int64_t row :
       choose_positions(kernel.extents[kRow], 2 * columns * kernel.body.size())) {
    body.move(kRow, row);
    reduce_row(kernel, body);
    for (const int64_t column : some_columns) {
      body.move(kColumn, column);
      body.update();
      body.add_stores(samples, false);
    }
    body.add_stores(samples, true);
  }
  return samples;
}

Interval multiply(Interpreter& left, Interpreter& right, const Kernel& kernel, bool tf32) {
  Sum sum(tf32);
  for (int64_t k = 0; k < kernel.extents[kK]; ++k) {
    for (Interpreter* operand : {&left, &right}) {
      operand->move(kK, k);
      operand->update(k == 0 ? kEverything : axis_bit(kK));
    }
    sum.add(left[kernel.left.result], right[kernel.right.result]);
  }
  return sum.total(kernel.left[kernel.left.result].dtype);
}

}  // namespace

std::vector<int64_t> choose_positions(int64_t size, int64_t cost) {
  constexpr int64_t kOperations = 100'000;
  const int64_t count = std::clamp<int64_t>(kOperations / std::max<int64_t>(cost, 1), 12, 256);
  std::vector<int64_t> positions(std::min(count, size));
  std::iota(positions.begin(), positions.end(), 0);
  if (size <= count) return positions;
  for (int64_t i = 1; i < count; ++i) {
    const scalar::Words random = scalar::philox(0, 0, i);
    positions[i] = ((int64_t{random.first >> 1} << 32) | random.second) % size;
  }
  positions.back() = size - 1;
  return positions;
}

Samples sample_program(const Kernel& kernel, Buffers& buffers, bool tf32) {
  if (kernel.reduces) return sample_rows(kernel, buffers);
  const auto [batch, rows, columns, k_size] = kernel.extents;
  const int64_t cost =
      kernel.body.size() + k_size * (kernel.left.size() + kernel.right.size() - 2 * kAxisCount);
  Interpreter body(kernel.body, buffers);
  Interpreter left(kernel.left, buffers);
  Interpreter right(kernel.right, buffers);
  Samples samples;
  for (const int64_t point : choose_positions(batch * rows * columns, cost)) {
    for (Interpreter* each : {&body, &left, &right}) {
      each->move(kBatch, point / columns / rows);
      each->move(kRow, point / columns % rows);
      each->move(kColumn, point % columns);
    }
    for (int id = 0; id < kernel.body.size(); ++id) {
      if (kernel.body[id].code == Code::Gemm) body.set(id, multiply(left, right, kernel, tf32));
    }
    body.update();
    body.add_stores(samples, false);
  }
  return samples;
}

}  // namespace surefit::verify
