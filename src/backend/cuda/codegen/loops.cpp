// Kernels over rows and columns, with and without reductions.

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <optional>
#include <ranges>
#include <utility>

#include "backend/cuda/codegen/patch.h"
#include "backend/cuda/codegen/writers.h"
#include "core/dtypes.h"

namespace surefit::cuda {
namespace {

using Code = Instruction::Code;
using std::int64_t;

constexpr int kRunsRole = Source::kNoRole - 1;  // No program uses this role.
// The most points that a thread of a streamed reduction has in registers, and the bytes that it
// loads for them.
constexpr int64_t kHeldPoints = 32, kBytesInFlight = 128;

int64_t power_of_two_from(int64_t number) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(number)));
}

/// Calls `visit(dtype, is_load)` for each load and store whose address follows both axes.
template <class Visit>
void visit_streams(const Source& source, const Kernel& kernel, const Visit& visit) {
  const AxisSet both = (kernel.extents[kRow] > 1 ? axis_bit(kRow) : 0) | axis_bit(kColumn);
  for (const Instruction& each : kernel.body.instructions) {
    if (each.code == Code::Load && (each.axes & both) == both) visit(each.dtype, true);
  }
  for (const Store& each : kernel.body.stores) {
    if (!each.per_row) visit(source.type_of(each.buffer).dtype, false);
  }
}

/// The elements in 16 bytes of the tensors that make up most of a large kernel's traffic.
int widest_run(const Source& source, const Kernel& kernel) {
  int64_t narrow_lead = 0;
  visit_streams(source, kernel, [&](DType dtype, bool /*is_load*/) {
    const auto bytes = static_cast<int64_t>(size_of(dtype));
    narrow_lead += bytes <= 2 ? bytes : -bytes;
  });
  return narrow_lead >= 0 ? 8 : 4;
}

/// What a thread loads for each point.
int64_t loaded_bytes(const Source& source, const Kernel& kernel) {
  int64_t bytes = 0;
  visit_streams(source, kernel, [&](DType dtype, bool is_load) {
    if (is_load) bytes += static_cast<int64_t>(size_of(dtype));
  });
  return std::max<int64_t>(bytes, 1);
}

/// The number of a block, counted from the last in a large kernel. A matmul goes forwards, so each
/// then starts with the rows that the other has left in the cache.
std::string block_in(Source& source, int64_t blocks, int64_t points, int64_t reach) {
  const std::string_view block = std::in_range<std::int32_t>(reach) ? "block" : "op::Wide(block)";
  if (points < 4 * kStreamedPoints || source.is_generic()) return std::string(block);
  return fmt::format("({}U - {})", blocks - 1, block);
}

/// A sum over `where(column == place, value, 0)`, as in a loss of sparse labels.
struct Pick {
  int place, value;
};

std::optional<Pick> as_pick(const Program& program, const Instruction& reduce, int64_t columns) {
  const auto is = [](const Instruction& each, ScalarOp op) {
    return each.code == Code::Scalar && each.op == op;
  };
  const Instruction& select = program[reduce.operands[0]];
  if (reduce.op != ScalarOp::Add || !is(select, ScalarOp::Select)) return std::nullopt;
  const Instruction& test = program[select.operands[0]];
  const Instruction& other = program[select.operands[2]];
  if (!is(test, ScalarOp::Equal) || other.code != Code::Literal || other.literal.real != 0 ||
      other.literal.integer != 0) {
    return std::nullopt;
  }
  for (const int side : {0, 1}) {
    const Instruction& column = program[test.operands[side]];
    const int place = test.operands[1 - side];
    if (column.code == Code::Position && column.dtype == DType::Int32 &&
        column.index == Index::of(kColumn, columns) &&
        (program[place].axes & axis_bit(kColumn)) == 0) {
      return Pick{place, select.operands[1]};
    }
  }
  return std::nullopt;
}

/// A block owns whole rows. Each row is shared by `lanes` threads, which go along it side by side,
/// `run` columns each at a time. Where rows are the neighbours in memory, a thread may have four.
class ReductionWriter {
 public:
  ReductionWriter(Source& source, const Kernel& kernel, const CudaTarget& target)
      : source_(source),
        kernel_(kernel),
        program_(kernel.body),
        rows_(kernel.extents[kRow]),
        columns_(kernel.extents[kColumn]),
        across_(kernel.across_rows),
        is_streamed_(rows_ * columns_ >= kStreamedPoints && kernel.chain < 0) {
    if (kernel.chain >= 0) {
      lanes_ = kBlockThreads / kChainRows;
      run_ = columns_ % 4 == 0 && columns_ >= 4 * lanes_ ? 4 : 1;
    } else if (across_) {
      share_across_rows(target);
    } else {
      share_along_rows(target);
    }
    turns_ = ceil_div(columns_, lanes_ * run_);
    stores_early_ = kernel.reduces && !stays_in_registers() && program_.needs_one_pass();
  }

  void write() {
    const int64_t block_rows = kBlockThreads / lanes_;
    const int64_t reach = round_up(rows_, block_rows * rows_each_);
    const int64_t blocks = reach / block_rows / rows_each_;
    source_.add_part(blocks, [&] {
      source_.line("const int lanes = {};", source_.number(lanes_));
      source_.line("const int block_rows = {};", source_.number(block_rows));
      source_.line("const int lane = thread {};", across_ ? "/ block_rows" : "% lanes");
      const std::string row = fmt::format("({} * block_rows + thread {}) * {}",
                                          block_in(source_, blocks, rows_ * columns_, reach),
                                          across_ ? "% block_rows" : "/ lanes", rows_each_);
      Patch patch(source_, program_);
      patch.set_coords(kRow, Coords::declare(source_, {row}, rows_each_, rows_, reach));
      if (stays_in_registers()) {
        std::vector<std::string> starts;
        for (int64_t turn = 0; turn < turns_; ++turn)
          starts.push_back(fmt::format("lane * {} + {}", run_, turn * lanes_ * run_));
        patch.set_coords(kColumn, declare_columns(starts));
      }
      write_phases(patch);
    });
  }

 private:
  void share_across_rows(const CudaTarget& target) {
    rows_each_ = rows_of_a_thread(rows_, columns_);
    // Neighbouring threads take a whole sector of memory at least, and more for as long as that
    // leaves enough blocks.
    int64_t threads = rows_ / rows_each_ >= 64 * target.multiprocessors() ? 32 : 8;
    if (is_streamed_ && rows_each_ > 1) {
      // Each lane should have a few columns to load at once.
      threads = std::max(kStreamedRows / rows_each_,
                         kBlockThreads / power_of_two_from(ceil_div(columns_, 8)));
    } else if (rows_each_ == 1) {
      // A small kernel, such as the sum of partial sums, ends sooner if more threads share a row.
      while (threads > 1 && columns_ > int64_t{4} * kBlockThreads / threads &&
             2 * rows_ <= threads * target.multiprocessors()) {
        threads /= 2;
      }
    }
    const int64_t most = kBlockThreads / std::min(power_of_two_from(rows_ / rows_each_), threads);
    lanes_ = columns_ <= 16 ? 1 : std::min(power_of_two_from(ceil_div(columns_, 4)), most);
  }

  void share_along_rows(const CudaTarget& target) {
    const bool fills_card = rows_ >= 16 * target.multiprocessors();
    int64_t lanes = 0;
    if (is_streamed_ && columns_ >= 32 && columns_ % 2 == 0) {
      run_ = static_cast<int>(std::gcd<int64_t>(columns_, widest_run(source_, kernel_)));
      // Neighbouring lanes take two sectors of memory at least.
      lanes = std::max<int64_t>(4, ceil_div(columns_, fills_card ? kHeldPoints : run_));
    } else {
      run_ = columns_ % 4 == 0 && columns_ >= 128 ? 4 : 1;
      const int64_t runs = columns_ / run_;
      lanes = fills_card && runs > 32 ? std::max<int64_t>(32, ceil_div(runs, 4)) : runs;
    }
    lanes_ = std::min<int64_t>(power_of_two_from(lanes), kBlockThreads);
  }

  /// Whether a thread holds its part of the row throughout, or reads it again for every phase.
  bool stays_in_registers() const {
    return !source_.is_generic() && turns_ * run_ * rows_each_ <= (is_streamed_ ? kHeldPoints : 16);
  }

  Coords declare_columns(const std::vector<std::string>& starts) {
    const int64_t turns = round_up(turns_, std::ssize(starts));
    return Coords::declare(source_, starts, run_, columns_, turns * lanes_ * run_);
  }

  /// A large kernel waits for memory, so a thread starts the loads of several turns before it uses
  /// any. NVRTC cannot bring that about by unrolling, as it must not move a load past a store.
  int64_t turns_at_once() const {
    if (source_.is_generic() || !is_streamed_) return 1;
    const int64_t points = std::min(kHeldPoints, kBytesInFlight / loaded_bytes(source_, kernel_));
    const int64_t most = std::clamp<int64_t>(points / (int64_t{run_} * rows_each_), 2, 16);
    // Turns past the end are computed like the others, and each round waits for memory once.
    const auto cost = [&](int64_t together) { return ceil_div(turns_, together) * (together + 1); };
    return std::ranges::min(std::views::iota(int64_t{2}, most + 1), {}, cost);
  }

  template <class Body>
  void over_columns(Patch& patch, const Body& body) {
    if (stays_in_registers()) return body(patch);
    const int64_t together = turns_at_once();
    // Unrolling takes long to compile, and a short row gains nothing from it.
    const bool is_rolled = together > 1 || (source_.is_generic() && !across_ && run_ == 1);
    source_.line("#pragma unroll {}", is_rolled ? 1 : 4);
    source_.line("for ({} turn = 0; turn < {}; turn += {}) {{",
                 columns_ < (int64_t{1} << 30) ? "int" : "long long", source_.number(turns_),
                 together);
    std::vector<std::string> starts;
    for (int64_t i = 0; i < together; ++i)
      starts.push_back(fmt::format("((turn + {}) * lanes + lane) * {}", i, run_));
    Patch inner = patch;
    inner.set_coords(kColumn, declare_columns(starts));
    body(inner);
    source_.line("}}");
  }

  void write_phases(Patch& patch) {
    const std::vector<int> roots = stored_values(program_);
    for (int phase = 0;; ++phase) {
      // What belongs to the whole row is loaded before the lanes meet, so lane 0 may overwrite it.
      patch.write(roots, [&](const Instruction& each) {
        return each.phase <= phase && (each.axes & axis_bit(kColumn)) == 0;
      });
      std::vector<int> reductions;
      for (int id = 0; id < program_.size(); ++id) {
        if (program_[id].code == Code::Reduce && program_[id].phase == phase + 1)
          reductions.push_back(id);
      }
      if (reductions.empty()) break;
      std::erase_if(reductions, [&](int id) { return write_pick(patch, id); });
      if (!reductions.empty()) write_reductions(patch, reductions);
    }
    if (!has_stored_ &&
        std::ranges::any_of(program_.stores, [](const Store& store) { return !store.per_row; })) {
      over_columns(patch, [](Patch& inner) { inner.store(false); });
    }
    patch.store(true, "lane == 0");
  }

  /// Computes a sum from its only term, if it is a Pick and that saves a pass over a long row.
  bool write_pick(Patch& patch, int id) {
    if (across_ || !is_streamed_ || turns_ * run_ <= kHeldPoints) return false;
    const std::optional<Pick> pick = as_pick(program_, program_[id], columns_);
    if (!pick) return false;
    const std::string place = patch.value(pick->place, {});
    const std::string inside = source_.constant(
        "bool", "inside", fmt::format("unsigned({}) < {}", place, source_.number(columns_)));
    Patch there = patch;
    there.set_coords(kColumn,
                     {{source_.constant("int", "at", fmt::format("{} ? {} : 0", inside, place))}});
    const std::string_view type = value_type(program_[id].dtype);
    const std::string term = there.value(pick->value, {});
    patch.define(id, {}, source_.constant(type, "total", fmt::format("{} ? {} : 0", inside, term)));
    source_.line("__syncthreads();  // Another lane may overwrite what was loaded.");
    return true;
  }

  void write_reductions(Patch& patch, const std::vector<int>& reductions) {
    std::vector<std::string> totals;
    std::vector<int> operands;
    for (const int id : reductions) {
      const Instruction& reduce = program_[id];
      operands.push_back(reduce.operands[0]);
      const std::vector identities(
          rows_each_, literal_text(identity_of(reduce.op, reduce.dtype), reduce.dtype));
      source_.line("{} {}[] = {{{}}};", value_type(reduce.dtype),
                   totals.emplace_back(source_.new_name("total")), fmt::join(identities, ", "));
    }
    const auto total_at = [&](std::size_t i, const Point& point) {
      return fmt::format("{}[{}]", totals[i], point[kRow]);
    };
    over_columns(patch, [&](Patch& inner) {
      inner.write(operands, [](const Instruction&) { return true; });
      for (std::size_t i = 0; i < totals.size(); ++i) {
        for (const Point& point : inner.points(axis_bit(kRow) | axis_bit(kColumn))) {
          source_.line("if ({0}) {1} = op::{2}({1}, {3});",
                       inner.coords(kColumn).inside[point[kColumn]], total_at(i, point),
                       to_string(program_[reductions[i]].op), inner.value(operands[i], point));
        }
      }
      if (stores_early_) inner.store(false);
    });
    has_stored_ = stores_early_;
    for (std::size_t i = 0; i < totals.size(); ++i) {
      const Instruction& reduce = program_[reductions[i]];
      source_.need_shared_bytes(int64_t{kBlockThreads} * rows_each_ *
                                static_cast<int64_t>(size_of(held_as(reduce.dtype))));
      source_.line(
          "combine_rows({0}, lanes, {1}, {2}, shared, []({3} a, {3} b) {{ return op::{4}(a, b); "
          "}});",
          totals[i], across_ ? "block_rows" : "1", stores_early_ ? "lane == 0" : "true",
          value_type(reduce.dtype), to_string(reduce.op));
      for (const Point& row : patch.points(axis_bit(kRow)))
        patch.define(reductions[i], row, total_at(i, row));
    }
  }

  Source& source_;
  const Kernel& kernel_;
  const Program& program_;
  int64_t rows_, columns_;
  bool across_;
  bool is_streamed_;
  bool stores_early_ = false, has_stored_ = false;
  int run_ = 1;
  int rows_each_ = 1;
  int64_t lanes_ = 1;
  int64_t turns_ = 1;
};

}  // namespace

void write_map(Source& source, const Kernel& kernel) {
  const int64_t rows = kernel.extents[kRow];
  const int64_t columns = kernel.extents[kColumn];
  // A small kernel ends sooner with more threads than with wider loads.
  int run = columns % 4 == 0 && rows * columns >= 16384 ? 4 : 1;
  int rows_each = 1;
  if (!source.is_generic() && rows * columns >= kStreamedPoints) {
    run = static_cast<int>(std::gcd<int64_t>(columns, widest_run(source, kernel)));
    // A thread's rows share what it loads for each column.
    rows_each = rows % 2 == 0 ? 2 : 1;
  }
  const int64_t runs = columns / run;
  const int64_t items = rows / rows_each * runs;
  const int64_t reach = round_up(items, kBlockThreads);
  source.add_part(reach / kBlockThreads, [&] {
    const int64_t points = reach * run * rows_each;
    const bool is_narrow = std::in_range<std::int32_t>(points);
    source.line("const auto item = {} * {} + thread;",
                block_in(source, reach / kBlockThreads, rows * columns, points), kBlockThreads);
    source.line("if (item < {}) {{", source.number(items));
    Patch patch(source, kernel.body);
    const std::string row =
        source.constant("auto", "row", source.quotient("item", runs, is_narrow, kRunsRole));
    patch.set_coords(kRow, Coords::declare(source, {fmt::format("{} * {}", row, rows_each)},
                                           rows_each, rows, std::nullopt));
    const std::string column =
        fmt::format("{} * {}", source.remainder("item", runs, is_narrow, kRunsRole), run);
    patch.set_coords(kColumn, Coords::declare(source, {column}, run, columns, std::nullopt));
    patch.write(stored_values(kernel.body), [](const Instruction&) { return true; });
    patch.store(false);
    source.line("}}");
  });
}

void write_reduction(Source& source, const Kernel& kernel, const CudaTarget& target) {
  ReductionWriter(source, kernel, target).write();
}

}  // namespace surefit::cuda
