// Cuts a matrix product into tasks, and a task into blocks that fit the second-level cache. A
// block of the result is summed in scratch memory, and goes from there through the kernel's body.

#include <algorithm>
#include <limits>

#include "backend/cpu/product_operand.h"
#include "backend/cpu/routine.h"

namespace surefit::cpu {
namespace {

using std::int64_t;

// Floats in a block of either operand or of the result. Three of them fit in 512 KiB.
constexpr int64_t kBlockFloats = 32768;

/// The size of the fewest equal pieces of `size` that are at most about `most`.
int64_t even_piece(int64_t size, int64_t most, int64_t unit) {
  return round_up(ceil_div(size, ceil_div(size, std::max(most, unit))), unit);
}

class Product final : public Routine {
 public:
  explicit Product(const Kernel& kernel)
      : size_(kernel.product_size()),
        left_(kernel.left, kRow),
        right_(kernel.right, kColumn),
        body_(kernel.body, {}) {
    cycles_ = static_cast<double>(size_.batch) * task_cycles(size_.rows, size_.columns);
    choose_grid(tasks_for(cycles_, std::numeric_limits<int>::max()));
    choose_blocks();
  }

  void run(int task, const Bindings& bindings) const override {
    const Range batches = share_of(size_.batch, batch_parts_, task / (row_parts_ * column_parts_));
    const Range rows = share_of(size_.rows, row_parts_, task / column_parts_ % row_parts_, 2);
    const Range columns =
        share_of(size_.columns, column_parts_, task % column_parts_, tile_.columns);
    for (int64_t batch = batches.begin; batch < batches.end; ++batch) {
      for (int64_t column = columns.begin; column < columns.end; column += block_columns_) {
        run_columns(batch, rows, {column, std::min(column + block_columns_, columns.end)},
                    bindings);
      }
    }
  }

 private:
  double task_cycles(int64_t rows, int64_t columns) const {
    const auto m = static_cast<double>(round_up(rows, 2));
    const auto n = static_cast<double>(round_up(columns, tile_.lanes));
    const auto k = static_cast<double>(size_.depth);
    // A tile of fewer vectors waits for its loads; two multiply-adds a cycle otherwise.
    const double arithmetic = m * k *
                              std::max(n / static_cast<double>(2 * tile_.lanes),
                                       0.8 + n / static_cast<double>(4 * tile_.lanes));
    return 500 + arithmetic + m * k * (0.15 + left_.cycles_per_element()) +
           k * n * (0.4 + right_.cycles_per_element()) + m * n * body_.cycles_per_point();
  }

  /// Tasks that share rows each read the left operand, and those that share columns each pack the
  /// right one. Takes the grid whose largest task is the shortest.
  void choose_grid(int64_t tasks) {
    double best = std::numeric_limits<double>::infinity();
    const int64_t panels = ceil_div(size_.columns, tile_.columns);
    for (int64_t batches = std::min(tasks, size_.batch); batches > 0; batches /= 2) {
      for (int64_t columns = 1; columns <= std::min(tasks / batches, panels); ++columns) {
        const int64_t rows = std::min(tasks / batches / columns, ceil_div(size_.rows, kTileRows));
        const double cycles =
            static_cast<double>(ceil_div(size_.batch, batches)) *
            task_cycles(ceil_div(size_.rows, rows),
                        std::min(size_.columns, ceil_div(panels, columns) * tile_.columns));
        if (cycles >= best) continue;
        best = cycles;
        batch_parts_ = batches;
        row_parts_ = rows;
        column_parts_ = columns;
      }
    }
    tasks_ = static_cast<int>(batch_parts_ * row_parts_ * column_parts_);
  }

  void choose_blocks() {
    const int64_t rows = ceil_div(size_.rows, row_parts_) + 2;
    const int64_t columns =
        ceil_div(ceil_div(size_.columns, tile_.columns), column_parts_) * tile_.columns;
    block_columns_ = even_piece(columns, size_.depth <= 128 ? 256 : 128, tile_.columns);
    const int64_t width = std::min(block_columns_, round_up(size_.columns, tile_.lanes));
    // If each k is another cache line of the left operand, a tile's lines must fit the first level.
    const int64_t deepest = left_.runs_along_depth() ? (left_.is_in_place() ? 2048 : 256) : 128;
    block_depth_ = even_piece(size_.depth, std::min(deepest, kBlockFloats / width), 16);
    // With one block of k the right operand is packed once, so rows can go few at a time, and
    // reach the body while they are still in the first-level cache.
    int64_t most_rows =
        size_.depth <= block_depth_ ? std::max<int64_t>(4096 / width, 48) : kBlockFloats / width;
    if (!left_.is_in_place()) most_rows = std::min(most_rows, kBlockFloats / block_depth_);
    block_rows_ = std::min(round_up(most_rows, 8 * kTileRows), round_up(rows, kTileRows));
    streams_ = left_.is_in_place() && size_.batch * size_.rows * size_.depth > 2 * kBlockFloats;
  }

  void run_columns(int64_t batch, const Range& all_rows, const Range& columns,
                   const Bindings& bindings) const {
    thread_local Scratch operand_scratch;
    thread_local Scratch packed_scratch;
    thread_local Scratch result_scratch;
    const int64_t stride = round_up(columns.size(), tile_.lanes);
    auto* packed = packed_scratch.reserve<float>(block_depth_ * stride);
    auto* result = result_scratch.reserve<float>(block_rows_ * stride + kPadding);
    Range packed_depth;
    for (int64_t row = all_rows.begin; row < all_rows.end; row += block_rows_) {
      const Range rows{row, std::min(row + block_rows_, all_rows.end)};
      for (int64_t k = 0; k < size_.depth; k += block_depth_) {
        const Range depth{k, std::min(k + block_depth_, size_.depth)};
        if (depth != packed_depth) {
          tile_.pack(packed, right_.block(batch, columns, depth, bindings, operand_scratch),
                     columns.size(), depth.size());
          packed_depth = depth;
        }
        tile_.multiply(result, k > 0, left_.block(batch, rows, depth, bindings, operand_scratch),
                       packed, rows.size(), columns.size(), depth.size(), streams_);
      }
      body_.run({batch, rows, columns, result, stride}, bindings);
    }
  }

  ProductTile tile_ = product_tile();
  ProductSize size_;
  ProductOperand left_, right_;
  TileProgram body_;
  int64_t batch_parts_ = 1, row_parts_ = 1, column_parts_ = 1;
  int64_t block_rows_ = 0, block_columns_ = 0, block_depth_ = 0;
  bool streams_ = false;
};

}  // namespace

std::unique_ptr<Routine> make_product(const Kernel& kernel) {
  return std::make_unique<Product>(kernel);
}

}  // namespace surefit::cpu
