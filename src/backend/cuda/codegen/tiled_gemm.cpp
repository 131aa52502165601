// A large-tile GEMM, with its operands' programs before it and the kernel's epilogue after it.
//
// A block fills a ring of stages in shared memory, and multiplies the oldest while the others
// arrive. The ring runs on from one tile into the next, so memory is busy during an epilogue too.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "backend/cuda/codegen/tile_epilogue.h"
#include "backend/cuda/codegen/writers.h"

namespace surefit::cuda {
namespace {

using Code = Instruction::Code;
using std::int64_t;

/// Writes the code that brings one operand's slabs into the stages. Eight neighbouring threads take
/// a strip of a slab, each one chunk of it. See TileOperand in kernels/tiled_gemm.cuh.
///
/// If only one load of the program differs from element to element, its bytes are copied, and each
/// thread computes on its own chunks once they have arrived. Any other operand is computed at once,
/// and so waits for its loads.
class OperandWriter {
 public:
  OperandWriter(Source& source, const Kernel& kernel, Axis axis, int64_t lines, bool is_left)
      : source_(source),
        kernel_(kernel),
        program_(axis == kRow ? kernel.left : kernel.right),
        axis_(axis),
        lines_(lines),
        is_left_(is_left),
        chunk_(16 / static_cast<int>(size_of(dtype()))) {
    const AxisSet both = axis_bit(axis) | axis_bit(kK);
    std::vector<int> loads;
    for (int id = 0; id < program_.size(); ++id) {
      if (program_[id].code == Code::Load && (program_[id].axes & both) == both)
        loads.push_back(id);
    }
    const auto is_contiguous = [&](Axis along) {
      return !loads.empty() &&
             std::ranges::any_of(program_[loads.back()].index.terms, [&](const Term& term) {
               return term.source == along && term.divisor == 1 && term.stride == 1;
             });
    };
    along_k_ = is_contiguous(kK) || !is_contiguous(axis);
    if (loads.size() == 1 && program_[loads[0]].dtype == dtype()) copied_ = loads[0];
  }

  DType dtype() const { return program_[program_.result].dtype; }
  bool goes_along_k() const { return along_k_; }

  /// Starts on slab `slab` of the tile whose lines begin at `first`.
  void fill(const Coords& batch, std::string_view first, std::string_view slab) {
    Patch patch = patch_at(batch, first, slab);
    if (copied_ >= 0 && !patch.address_of_run(copied_, {}, inner())) copied_ = -1;
    if (copied_ < 0) {
      // All the loads come before any arithmetic, so that they are in flight together.
      patch.write({program_.result},
                  [](const Instruction& each) { return each.code == Code::Load; });
      for (const Chunk& chunk : chunks()) put(patch, chunk);
      return;
    }
    for (const auto& [point, place] : chunks()) {
      source_.line("copy_async<{}>({}, {}, {} && {});", is_read_again(), place,
                   patch.address_of_run(copied_, point, inner()).value(),
                   patch.coords(kK).inside[point[kK]], patch.coords(axis_).inside[point[axis_]]);
    }
  }

  /// Completes a slab whose copies have arrived. `fill` has been called.
  void complete(const Coords& batch, std::string_view first, std::string_view slab) {
    if (copied_ < 0 || copied_ == program_.result) return;
    Patch patch = patch_at(batch, first, slab);
    for (const Chunk& chunk : chunks()) {
      const std::string values =
          source_.constant("auto", "copied",
                           fmt::format("load_floats<{}>(reinterpret_cast<const {}*>({}))", chunk_,
                                       memory_type(dtype()), chunk.place));
      Point point = chunk.point;
      for (int i = 0; i < chunk_; ++i, ++point[inner()])
        patch.define(copied_, point, fmt::format("{}.at[{}]", values, i));
      put(patch, chunk);
    }
  }

 private:
  struct Chunk {
    Point point;
    std::string place;  ///< In `stage`.
  };

  Axis inner() const { return along_k_ ? kK : axis_; }
  int run_along(Axis axis) const { return axis == inner() ? chunk_ : 1; }
  int64_t strip() const { return int64_t{8} * chunk_; }
  std::string_view type() const { return is_left_ ? "Gemm::Left" : "Gemm::Right"; }

  /// Where a thread's chunks start in a slab, along one axis.
  std::vector<std::string> offsets(Axis axis) const {
    std::vector<std::string> list;
    const bool is_inner = axis == inner();
    for (int64_t at = 0; at < (axis == kK ? strip() : lines_);
         at += is_inner ? strip() : kBlockThreads / 8) {
      list.push_back(is_inner ? fmt::format("thread % 8 * {} + {}", chunk_, at)
                              : fmt::format("thread / 8 + {}", at));
    }
    return list;
  }

  std::vector<Chunk> chunks() const {
    std::vector<Chunk> all;
    Point point{};
    for (const std::string& line : offsets(axis_)) {
      point[kK] = 0;
      for (const std::string& k : offsets(kK)) {
        all.push_back(
            {point, fmt::format("stage + {}{}::offset({}, {})",
                                is_left_ ? "" : "Gemm::Left::kBytes + ", type(), line, k)});
        point[kK] += run_along(kK);
      }
      point[axis_] += run_along(axis_);
    }
    return all;
  }

  Patch patch_at(const Coords& batch, std::string_view first, std::string_view slab) {
    Patch patch(source_, program_);
    patch.set_coords(kBatch, batch);
    const auto declare = [&](Axis axis, const std::string& start, int64_t reach) {
      std::vector<std::string> starts = offsets(axis);
      for (std::string& each : starts) each = fmt::format("{} + {}", start, each);
      patch.set_coords(
          axis, Coords::declare(source_, starts, run_along(axis), kernel_.extents[axis], reach));
    };
    const int64_t k_size = kernel_.extents[kK];
    const int64_t spare = along_k_ ? 0 : round_up(lines_, strip()) - lines_;
    declare(axis_, std::string(first), round_up(kernel_.extents[axis_], lines_) + spare);
    declare(kK, fmt::format("{} * {}{}", slab, strip(), k_size < (1 << 30) ? "" : "LL"),
            round_up(k_size, strip()));
    return patch;
  }

  /// Past the end of k, both operands are zeros.
  void put(Patch& patch, const Chunk& chunk) {
    std::vector<std::string> values;
    for (Point point = chunk.point; std::ssize(values) < chunk_; ++point[inner()]) {
      values.push_back(fmt::format("{} ? {} : 0", patch.coords(kK).inside[point[kK]],
                                   patch.value(program_.result, point)));
    }
    source_.line("{}::put({}, {{{}}});", type(), chunk.place, fmt::join(values, ", "));
  }

  /// Whether the block soon reads the same bytes again: as overlapping windows, or as a few weights
  /// for its next tile.
  bool is_read_again() const {
    constexpr int64_t kFewElements = 1 << 14;
    const int64_t elements = source_.type_of(program_[copied_].buffer).size();
    if (!is_left_) return elements <= kFewElements;
    return 2 * elements <= kernel_.extents[kBatch] * kernel_.extents[axis_] * kernel_.extents[kK];
  }

  Source& source_;
  const Kernel& kernel_;
  const Program& program_;
  Axis axis_;
  int64_t lines_;
  bool is_left_;
  int chunk_;
  bool along_k_ = true;
  int copied_ = -1;
};

class TiledGemmWriter {
 public:
  TiledGemmWriter(Source& source, const Kernel& kernel, const CudaTarget& target)
      : source_(source),
        size_(kernel.gemm_size()),
        tiles_(choose_large_tiles(size_, kernel.reduces, target)),
        epilogue_(source, kernel, tiles_),
        left_(source, kernel, epilogue_.down(), tiles_.rows, true),
        right_(source, kernel, epilogue_.across(), tiles_.columns, false),
        slab_(kSlabBytes / static_cast<int64_t>(size_of(left_.dtype()))) {}

  void write(bool tf32) {
    const int64_t across = ceil_div(size_.columns, tiles_.columns);
    const int64_t block_rows = tiles_.rows * tiles_.count;
    const int64_t down = ceil_div(size_.rows, block_rows);
    source_.add_part(size_.batch * down * across, [&] {
      const std::string_view type =
          std::max(size_.rows, size_.columns) < (int64_t{1} << 30) ? "int" : "long long";
      source_.line("using Gemm = TiledGemm<{}, {}, {}, {}, {}, {}>;", memory_type(left_.dtype()),
                   tiles_.rows, tiles_.columns, left_.goes_along_k(), right_.goes_along_k(), tf32);
      source_.line("const unsigned line = {};", source_.quotient("block", across, true));
      source_.line("const auto first_column = {}({}) * {};", type,
                   source_.remainder("block", across, true), tiles_.columns);
      source_.line("const {} block_rows = {}, rows = {};", type, source_.number(block_rows),
                   source_.number(size_.rows));
      source_.line("auto first_row = {}({}) * block_rows;", type,
                   source_.remainder("line", down, true));
      source_.line(
          "const auto end_row = rows - first_row < block_rows ? rows : first_row + block_rows;");
      batch_ = Coords::declare(source_, {source_.quotient("line", down, true)}, 1, size_.batch,
                               std::nullopt);
      epilogue_.start(batch_);
      write_steps();
      epilogue_.finish();
    });
  }

 private:
  void write_steps() {
    source_.line("const int slabs = {};", source_.number(ceil_div(size_.k_size, slab_)));
    source_.line("auto next_row = first_row;");
    source_.line("int slab = 0, next_slab = 0;");
    source_.line("const auto stage_of = [&](unsigned step) {{");
    source_.line("return reinterpret_cast<char*>(shared) + step % {} * {};", tiles_.stages,
                 tiles_.stage_bytes);
    source_.line("}};");
    source_.line("const auto fill = [&](char* stage) {{");
    source_.line("if (next_row < end_row) {{");
    right_.fill(batch_, "first_column", "next_slab");
    left_.fill(batch_, "next_row", "next_slab");
    source_.line("if (++next_slab == slabs) next_slab = 0, next_row += {};", tiles_.rows);
    source_.line("}}");
    source_.line("commit_copies();");
    source_.line("}};");

    source_.line("Gemm product;");
    source_.line("#pragma unroll 1");
    source_.line("for (int step = {}; first_row < end_row; ++step) {{", 1 - tiles_.stages);
    source_.line("char* const stage = stage_of(step);");
    source_.line("if (step >= 0) {{");
    source_.line("wait_for_copies<{}>();", tiles_.stages - 2);
    right_.complete(batch_, "first_column", "slab");
    left_.complete(batch_, "first_row", "slab");
    // The barrier also tells that the stage which is filled next has been read.
    source_.line("Gemm::share_stage();");
    source_.line("}}");
    source_.line("fill(stage_of(step + {}));", tiles_.stages - 1);
    source_.line("if (step < 0) continue;");
    source_.line("product.add(stage, {} - slab * {}LL);", source_.number(size_.k_size), slab_);
    source_.line("if (++slab < slabs) continue;");
    if (tiles_.count == 1) {
      // The sums then live only in the loop, and the epilogue's values only after it.
      source_.line("break;");
      source_.line("}}");
      return write_results("shared");
    }
    write_results("stage");
    source_.line("product = {{}}, slab = 0, first_row += {};", tiles_.rows);
    source_.line("}}");
  }

  void write_results(std::string_view place) {
    source_.line("auto* const tile = reinterpret_cast<{}*>({});", memory_type(epilogue_.result()),
                 place);
    source_.line("__syncthreads();  // The last slab has been read.");
    source_.line("product.write<{}>(tile);", tiles_.pitch());
    source_.line("__syncthreads();");
    epilogue_.write_tile();
  }

  Source& source_;
  GemmSize size_;
  LargeTiles tiles_;
  TileEpilogue epilogue_;
  OperandWriter left_, right_;
  int64_t slab_;
  Coords batch_;
};

}  // namespace

void write_tiled_gemm(Source& source, const Kernel& kernel, const CudaTarget& target, bool tf32) {
  for (const char* file :
       {"tensor_cores.cuh", "async_copy.cuh", "warp_groups.cuh", "tiled_gemm.cuh"})
    source.include(file);
  if (resident_tiles(target) == 1) source.need_all_registers();
  TiledGemmWriter(source, kernel, target).write(tf32);
}

}  // namespace surefit::cuda
