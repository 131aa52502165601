#include "backend/cuda/codegen/tile_epilogue.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

namespace surefit::cuda {
namespace {

std::string total_of(std::size_t reduction, int column) {
  return fmt::format("totals[{}][{}]", reduction, column);
}

}  // namespace

using Code = Instruction::Code;
using std::int64_t;

TileEpilogue::TileEpilogue(Source& source, const Kernel& kernel, const LargeTiles& tiles)
    : source_(source), kernel_(kernel), body_(kernel.body), tiles_(tiles) {
  for (int id = 0; id < body_.size(); ++id) {
    if (body_[id].code == Code::Gemm) result_ = body_[id].dtype;
    if (body_[id].code == Code::Reduce) reductions_.push_back(id);
  }
  run_ = 16 / static_cast<int>(size_of(result_));
  rows_at_once_ = kBlockThreads / (tiles.columns / run_);
}

void TileEpilogue::start(const Coords& batch) {
  batch_ = batch;
  source_.need_shared_bytes(tiles_.ring_bytes);
  if (reductions_.empty()) return;
  std::vector<std::string> identities;
  for (const int id : reductions_) {
    identities.insert(identities.end(), run_,
                      literal_text(identity_of(body_[id].op, DType::Float32), DType::Float32));
  }
  source_.line("float totals[{}][{}] = {{{}}};", reductions_.size(), run_,
               fmt::join(identities, ", "));
  source_.need_shared_bytes(tiles_.ring_bytes + 4 * tiles_.columns);
  source_.line("auto* const first_results = reinterpret_cast<{}*>(shared + {});",
               memory_type(result_), tiles_.ring_bytes / 4);
}

Patch TileEpilogue::patch_from(const std::string& column, int run) {
  const int64_t columns = kernel_.extents[across()];
  Patch patch(source_, body_);
  patch.set_coords(kBatch, batch_);
  patch.set_coords(across(), Coords::declare(source_, {"first_column + " + column}, run, columns,
                                             round_up(columns, tiles_.columns)));
  return patch;
}

/// Gives the instruction with `code` the `count` results at `address`, from `point` on.
void TileEpilogue::define_results(Patch& patch, Code code, Point point, const std::string& address,
                                  int count) {
  const auto found = std::ranges::find(body_.instructions, code, &Instruction::code);
  if (found == body_.instructions.end()) return;
  const std::string results =
      source_.constant("auto", "results", fmt::format("load_floats<{}>({})", count, address));
  for (int i = 0; i < count; ++i, ++point[across()]) {
    patch.define(static_cast<int>(found - body_.instructions.begin()), point,
                 fmt::format("{}.at[{}]", results, i));
  }
}

/// The rows whose loads a thread starts together.
int64_t TileEpilogue::rows_together() const {
  std::size_t bytes = 0;
  for (const Instruction& each : body_.instructions) {
    if (each.code == Code::Load && (each.axes & axis_bit(down())) != 0)
      bytes += size_of(each.dtype) * run_;
  }
  const int64_t wanted = bytes == 0 || source_.is_generic() ? 1 : bytes <= 16 ? 4 : 2;
  return std::min(wanted, ceil_div(tiles_.rows, rows_at_once_));
}

void TileEpilogue::write_tile() {
  const int64_t runs = tiles_.columns / run_;
  source_.line("const int own_column = thread % {} * {};", runs, run_);
  source_.line("const int own_row = thread < {} ? thread / {} : {};", rows_at_once_ * runs, runs,
               tiles_.rows);
  source_.line("const int tile_rows = end_row - first_row < {0} ? end_row - first_row : {0};",
               tiles_.rows);
  if (!reductions_.empty()) {
    source_.line("if (first_row == 0 && thread < {}) first_results[thread] = tile[thread];",
                 tiles_.columns);
  }
  Patch patch = patch_from("own_column", run_);
  define_results(patch, Code::FirstGemm, {}, "(first_row == 0 ? tile : first_results) + own_column",
                 run_);
  std::vector<int> roots;
  for (const Store& store : body_.stores) {
    if (!store.per_row) roots.push_back(store.value);
  }
  for (const int id : reductions_) roots.push_back(body_[id].operands[0]);
  patch.write(roots, [&](const Instruction& each) { return (each.axes & axis_bit(down())) == 0; });
  source_.line("#pragma unroll 1");
  source_.line("for (int row = own_row; row < tile_rows; row += {}) {{",
               rows_together() * rows_at_once_);
  write_rows(patch, roots);
  source_.line("}}");
}

void TileEpilogue::write_rows(Patch patch, const std::vector<int>& roots) {
  Coords rows{{}, {}};
  std::vector<std::string> in_tile;
  for (int64_t i = 0; i < rows_together(); ++i) {
    const std::string row = fmt::format("row + {}", i * rows_at_once_);
    rows.inside.push_back(i == 0 ? "true"
                                 : source_.constant("bool", "inside", row + " < tile_rows"));
    in_tile.push_back(
        source_.constant("int", "at", fmt::format("{} ? {} : row", rows.inside.back(), row)));
    rows.names.push_back(source_.constant("auto", "at", "first_row + " + in_tile.back()));
  }
  patch.set_coords(down(), rows);
  for (Point point{}; point[down()] < rows.count(); ++point[down()]) {
    define_results(
        patch, Code::Gemm, point,
        fmt::format("tile + {} * {} + own_column", in_tile[point[down()]], tiles_.pitch()), run_);
  }
  patch.write(roots, [](const Instruction&) { return true; });
  for (std::size_t i = 0; i < reductions_.size(); ++i) {
    const Instruction& reduce = body_[reductions_[i]];
    for (const Point& point : patch.points(axis_bit(kRow) | axis_bit(kColumn))) {
      source_.line("if ({0}) {1} = op::{2}({1}, {3});", rows.inside[point[down()]],
                   total_of(i, point[across()]), to_string(reduce.op),
                   patch.value(reduce.operands[0], point));
    }
  }
  patch.store(false);
}

/// Combines the threads' totals for each column, through the ring.
void TileEpilogue::finish() {
  if (reductions_.empty()) return;
  const auto at_once =
      static_cast<std::size_t>(tiles_.ring_bytes / (std::int64_t{4} * kBlockThreads * run_));
  Patch patch = patch_from(fmt::format("thread % {}", tiles_.columns), 1);
  for (std::size_t first = 0; first < reductions_.size(); first += at_once) {
    const std::size_t end = std::min(first + at_once, reductions_.size());
    const auto place = [&](std::size_t i) { return (i - first) * kBlockThreads * run_; };
    source_.line("__syncthreads();  // The ring has been read.");
    for (std::size_t i = first; i < end; ++i)
      source_.line("store_totals(shared + {}, totals[{}]);", place(i), i);
    source_.line("__syncthreads();");
    for (std::size_t i = first; i < end; ++i) {
      const std::string total = fmt::format(
          "combine_totals<{}, {}>(shared + {}, [](float a, float b) {{ return op::{}(a, b); }})",
          rows_at_once_, tiles_.columns, place(i), to_string(body_[reductions_[i]].op));
      patch.define(reductions_[i], {}, source_.constant("float", "total", total));
    }
  }
  source_.line("if (thread < {}) {{", tiles_.columns);
  define_results(patch, Code::FirstGemm, {}, "first_results + thread", 1);
  patch.store(true);
  source_.line("}}");
}

}  // namespace surefit::cuda
