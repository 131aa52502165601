#include <algorithm>

#include "backend/cpu/longer_rows.h"
#include "backend/cpu/routine.h"
#include "backend/cpu/tile_program.h"
#include "core/thread_pool.h"

namespace surefit::cpu {
namespace {

/// How many neighbouring rows of a reduction are neighbours in all that it loads, if that is
/// enough for whole vectors. A tile of so many loads each of its lines in one piece.
std::int64_t rows_in_a_run(const Kernel& kernel) {
  std::int64_t run = kernel.extents[kRow];
  for (const Instruction& instruction : kernel.body.instructions) {
    for (const Term& term : instruction.index.terms) {
      if (term.source == kRow && term.divisor == 1 && term.count >= kPadding)
        run = std::min(run, term.count);
    }
  }
  return run;
}

/// The rows in a tile whose lines run across rows: whole vectors, within one run if they can be.
/// It may depend on the threads, since it does not change the order of a sum.
std::int64_t rows_across(const Kernel& kernel) {
  const std::int64_t run = rows_in_a_run(kernel);
  const auto points = static_cast<double>(kernel.extents[kRow] * kernel.extents[kColumn]);
  const int tasks = tasks_for(points * 0.1 * kernel.body.size(), thread_count());
  const std::int64_t most =
      std::min(round_up(ceil_div(kernel.extents[kRow], tasks), kPadding),
               kTilePoints / (kernel.extents[kColumn] <= kPadding ? kPadding : kReducedLines));
  // A run with only a few columns, as in pooling, is too little work for a tile.
  constexpr std::int64_t kFewPoints = 256;
  if (run <= most) return run * kernel.extents[kColumn] < kFewPoints ? most / run * run : run;
  for (std::int64_t rows = most; 2 * rows > most; rows -= kPadding) {
    if (run % rows == 0) return rows;
  }
  return most;
}

TileLayout layout_of(const Kernel& kernel) {
  const std::int64_t rows = kernel.extents[kRow];
  const std::int64_t columns = kernel.extents[kColumn];
  TileLayout layout{.lines = rows, .width = columns};
  if (!kernel.reduces) return layout;
  // Rows shorter than a vector, such as a softmax over ten classes, get one lane each.
  if (kernel.across_rows || (columns < kPadding && rows > columns)) {
    layout = {.major = kColumn,
              .minor = kRow,
              .lines = columns,
              .width = rows,
              .rows = rows_across(kernel)};
    layout.columns = kTilePoints / layout.rows / kReducedLines * kReducedLines;
  } else {
    layout.columns = std::min(columns, kTilePoints);
    layout.rows = lines_in_a_tile(layout.columns);
  }
  layout.whole_rows = columns <= layout.columns;
  layout.whole_vectors = kernel.extents[layout.minor] % kPadding == 0 &&
                         (layout.minor == kColumn || layout.rows % kPadding == 0);
  return layout;
}

class Loop final : public Routine {
 public:
  explicit Loop(const Kernel& kernel)
      : rows_(kernel.extents[kRow]),
        columns_(kernel.extents[kColumn]),
        pieces_(kernel.pieces),
        layout_(layout_of(kernel)),
        program_(kernel.body, layout_),
        cuts_columns_(pieces_.count == 0 && !kernel.reduces && rows_ < columns_ / kTilePoints) {
    unit_ = cuts_columns_ ? kTilePoints : kernel.reduces ? layout_.rows : lines_in_a_tile(columns_);
    cycles_ = 200 + program_.cycles_per_point() * static_cast<double>(rows_ * columns_);
    tasks_ = tasks_for(pieces_, cycles_, ceil_div(cuts_columns_ ? columns_ : rows_, unit_));
  }

  void run(int task, const Bindings& bindings) const override {
    Range rows{0, rows_};
    Range columns{0, columns_};
    Range& cut = cuts_columns_ ? columns : rows;
    cut = task_share(pieces_, cut.end, tasks_, task, unit_);
    program_.run(layout_.major == kRow ? Region{0, rows, columns} : Region{0, columns, rows},
                 bindings);
  }

 private:
  std::int64_t rows_, columns_;
  Pieces pieces_;
  TileLayout layout_;
  TileProgram program_;
  bool cuts_columns_;
  std::int64_t unit_ = 1;  // Tasks begin where tiles do.
};

}  // namespace

std::int64_t unit_of_loop(const Kernel& kernel) {
  const TileLayout layout = layout_of(kernel);
  if (!layout.reduces_across_lines()) return 1;
  // Unless the rows lie evenly, the program counts on where its tiles start.
  const auto is_even = [](const auto& access) {
    return access.index.linear_stride(kRow).has_value();
  };
  const bool are_even = std::ranges::all_of(kernel.body.instructions, is_even) &&
                        std::ranges::all_of(kernel.body.stores, is_even);
  return are_even && layout.rows % kPadding == 0 ? kPadding : layout.rows;
}

std::unique_ptr<Routine> make_loop(const Kernel& kernel) {
  const std::optional<Kernel> wider = with_longer_rows(kernel);
  return std::make_unique<Loop>(wider ? *wider : kernel);
}

}  // namespace surefit::cpu
