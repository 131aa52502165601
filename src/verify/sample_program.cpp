#include "verify/sample_program.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "core/thread_pool.h"

namespace surefit::verify {
namespace {

using Code = Instruction::Code;
using std::int64_t;

// The interpreter takes about this many points at a time, which bounds its memory.
constexpr int64_t kMostPoints = int64_t{1} << 15;

std::vector<int64_t> steps_from(int64_t first, int64_t most, int64_t end) {
  std::vector<int64_t> steps(std::min(most, end - first));
  std::iota(steps.begin(), steps.end(), first);
  return steps;
}

int64_t cost_of_a_point(const Kernel& kernel) {
  return kernel.body.size() +
         kernel.extents[kK] * (kernel.left.size() + kernel.right.size() - 2 * kAxisCount);
}

/// One Reduce instruction over one row.
class Reduction {
 public:
  explicit Reduction(const Instruction& instruction) : instruction_(&instruction) {}

  void add(std::span<const Interval> terms) {
    if (instruction_->op == ScalarOp::Add) return sum_.add_all(terms);
    for (const Interval term : terms) {
      so_far_ =
          count_++ == 0 ? term : apply(instruction_->op, instruction_->dtype, so_far_, term, {});
    }
  }

  Interval total() const {
    if (instruction_->op == ScalarOp::Add) return sum_.total(instruction_->dtype);
    if (instruction_->op != ScalarOp::Multiply || !is_floating(instruction_->dtype)) return so_far_;
    // In another order, the factors round differently.
    return apply(ScalarOp::Multiply, instruction_->dtype, so_far_,
                 Interval::around(1, 0x1p-22 * static_cast<double>(count_)), {});
  }

 private:
  const Instruction* instruction_;
  Sum sum_{false};
  Interval so_far_;
  int64_t count_ = 0;
};

/// The lines of one operand of a GEMM that some points need, each once.
struct OperandLines {
  std::vector<Point> lines;
  std::vector<std::size_t> line_of_point;

  /// `other` is the axis that the operand does not have.
  OperandLines(std::span<const Point> points, Axis other) {
    std::map<Point, std::size_t> known;
    for (Point point : points) {
      point[other] = 0;
      const auto [entry, is_new] = known.try_emplace(point, lines.size());
      line_of_point.push_back(entry->second);
      if (is_new) lines.push_back(point);
    }
  }
};

}  // namespace

void ProgramSampler::add_stores(const Program& program, bool per_row, Samples& samples) {
  for (const Store& store : program.stores) {
    if (store.per_row != per_row) continue;
    const std::span<const Interval> computed = interpreter_.values(store.value);
    const std::vector<Interval> values(computed.begin(), computed.end());
    const std::span<const int64_t> positions = interpreter_.positions(store.index);
    const DType dtype = buffers_.type(store.buffer).dtype;
    for (std::size_t i = 0; i < positions.size(); ++i) {
      if (positions[i] != Interpreter::kNowhere)
        samples.push_back({store.buffer, positions[i], held_in(dtype, values[i])});
    }
  }
}

std::vector<ProgramSampler::Totals> ProgramSampler::reduce(const Kernel& kernel,
                                                           std::span<const Point> rows) {
  const Program& body = kernel.body;
  const int64_t columns = kernel.extents[kColumn];
  const int64_t most = std::max<int64_t>(kMostPoints / std::ssize(rows), 1);
  std::vector<Totals> totals;
  for (int phase = 1;; ++phase) {
    std::vector<int> ids;
    std::vector<Reduction> reductions;  // By instruction, and then by row.
    for (int id = 0; id < body.size(); ++id) {
      if (body[id].code != Code::Reduce || body[id].phase != phase) continue;
      ids.push_back(id);
      reductions.insert(reductions.end(), rows.size(), Reduction(body[id]));
    }
    if (ids.empty()) return totals;
    for (int64_t first = 0; first < columns; first += most) {
      const std::vector<int64_t> steps = steps_from(first, most, columns);
      // Rows that fit whole keep their values from phase to phase.
      if (phase == 1 || columns > most) start_body(kernel, rows, kColumn, steps);
      for (const Totals& each : totals) interpreter_.set(each.id, each.values);
      for (std::size_t i = 0; i < ids.size(); ++i) {
        const std::span<const Interval> terms = interpreter_.values(body[ids[i]].operands[0]);
        parallel_for(static_cast<int>(rows.size()), thread_count(), [&](std::size_t row) {
          reductions[i * rows.size() + row].add(terms.subspan(row * steps.size(), steps.size()));
        });
      }
    }
    for (std::size_t i = 0; i < ids.size(); ++i) {
      Totals& each = totals.emplace_back(Totals{ids[i], {}});
      for (std::size_t row = 0; row < rows.size(); ++row)
        each.values.push_back(reductions[i * rows.size() + row].total());
    }
  }
}

Samples ProgramSampler::sample_rows(const Kernel& kernel, Coverage coverage) {
  const int64_t columns = kernel.extents[kColumn];
  const std::vector<int64_t> some_columns = choose_positions(columns, 1 << 20, coverage);
  const int64_t count = kernel.extents[kRow];
  std::vector<Point> rows;
  // A row of a GEMM costs the CPU as much as thousands of its points.
  const int64_t wanted =
      kernel.kind == Kernel::Kind::Gemm ? 3 : coverage.count(2 * columns * kernel.body.size());
  for (const int64_t row :
       spread_positions(kernel.extents[kBatch] * count, wanted, coverage.repeat))
    rows.push_back({row / count, row % count, 0, 0});
  if (rows.empty()) return {};
  const std::vector<Totals> totals = reduce(kernel, rows);
  Samples samples;
  for (const bool per_row : {false, true}) {
    start_body(kernel, rows, kColumn, per_row ? std::vector<int64_t>{0} : some_columns);
    for (const Totals& each : totals) interpreter_.set(each.id, each.values);
    add_stores(kernel.body, per_row, samples);
  }
  return samples;
}

std::vector<Interval> ProgramSampler::multiply(const Kernel& kernel, std::span<const Point> points,
                                               DType dtype) {
  const OperandLines rows(points, kColumn);
  const OperandLines columns(points, kRow);
  const int64_t most =
      ceil_div(kMostPoints, std::max(std::ssize(rows.lines), std::ssize(columns.lines)));
  std::vector<Sum> sums(points.size(), Sum(tf32_));
  for (int64_t first = 0; first < kernel.extents[kK]; first += most) {
    const std::vector<int64_t> steps = steps_from(first, most, kernel.extents[kK]);
    interpreter_.start(kernel.left, rows.lines, kK, steps);
    const std::span<const Interval> left = interpreter_.values(kernel.left.result);
    left_.assign(left.begin(), left.end());
    interpreter_.start(kernel.right, columns.lines, kK, steps);
    const std::span<const Interval> right = interpreter_.values(kernel.right.result);
    parallel_for(static_cast<int>(points.size()), thread_count(), [&](int i) {
      const std::size_t length = steps.size();
      sums[i].add_all(std::span(left_).subspan(rows.line_of_point[i] * length, length),
                      right.subspan(columns.line_of_point[i] * length, length));
    });
  }
  std::vector<Interval> products;
  products.reserve(sums.size());
  for (const Sum& sum : sums) products.push_back(sum.total(dtype));
  return products;
}

void ProgramSampler::start_body(const Kernel& kernel, std::span<const Point> lines, Axis axis,
                                std::span<const int64_t> steps) {
  std::vector<Totals> products;
  for (int id = 0; id < kernel.body.size(); ++id) {
    const Code code = kernel.body[id].code;
    if (code != Code::Gemm && code != Code::FirstGemm) continue;
    std::vector<Point> points;
    for (Point point : lines) {
      for (const int64_t step : code == Code::Gemm ? steps : steps.first(1)) {
        point[axis] = code == Code::Gemm ? step : 0;
        points.push_back(point);
      }
    }
    products.push_back({id, multiply(kernel, points, kernel.body[id].dtype)});
  }
  interpreter_.start(kernel.body, lines, axis, steps);
  for (const Totals& each : products) interpreter_.set(each.id, each.values);
}

Samples ProgramSampler::sample(const Kernel& kernel, Coverage coverage) {
  if (kernel.reduces) return sample_rows(kernel, coverage);
  const auto [batch, rows, columns, k_size] = kernel.extents;
  std::vector<Point> points;
  for (const int64_t at :
       choose_in_products(batch, rows, columns, cost_of_a_point(kernel), coverage))
    points.push_back({at / columns / rows, at / columns % rows, at % columns, 0});
  if (points.empty()) return {};
  start_body(kernel, points, kK, std::vector<int64_t>{0});
  Samples samples;
  add_stores(kernel.body, false, samples);
  return samples;
}

}  // namespace surefit::verify
