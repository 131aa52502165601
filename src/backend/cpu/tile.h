#pragma once

// A tile is a rectangle of a kernel's points, small enough that all its values stay in the
// first-level cache. Its lines run along the minor axis and are packed one after another.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "backend/cpu/routine.h"
#include "backend/cpu/vector_ops.h"
#include "compile/kernel.h"

namespace surefit::cpu {

/// The most points in a tile.
constexpr std::int64_t kTilePoints = 1024;

/// Along which of a tile's axes a value changes, and so how many elements its register holds.
enum Level : unsigned { kUniform = 0, kPerLine = 1, kPerPlace = 2, kFull = kPerLine | kPerPlace };

/// A rectangle of points to run a program on.
struct Region {
  std::int64_t batch = 0;
  Range major, minor;
  /// The matrix product at the region's points, or where the program's result goes.
  void* data = nullptr;
  std::int64_t stride = 0;  ///< Elements between the lines of `data`.
};

/// The state of one thread as it works on a tile.
struct Frame {
  const Bindings& bindings;
  const Region& region;
  Range major{}, minor{};  ///< The tile.
  std::byte* storage;      ///< What registers own.
  const void** registers;  ///< Where each register's elements are: in `storage`, or in a buffer.

  std::int64_t lines(Level level) const { return (level & kPerLine) != 0 ? major.size() : 1; }
  std::int64_t width(Level level) const { return (level & kPerPlace) != 0 ? minor.size() : 1; }
  std::int64_t count(Level level) const { return lines(level) * width(level); }
};

/// An Index, with its terms sorted by the tile's axes.
class Access {
 public:
  /// Where a term's source comes from.
  struct Source {
    Level level;
    int reg;               ///< -1: the tile's axis of that level, or the batch.
    bool is_wide = false;  ///< An int64 register.
  };

  Access() = default;
  /// `sources` has one entry for each of the index's terms. `level` is that of the register that
  /// the access fills or empties.
  Access(const Index& index, const std::vector<Source>& sources, Level level);

  /// The index at every point of the level.
  void positions(const Frame& frame, std::int64_t* out) const;

  /// The elements of `buffer` in a register: copied to `spare`, or with `may_borrow` left where
  /// they are if they lie as a register needs.
  const void* load(const Frame& frame, const void* buffer, DType dtype, CopyFunction copy,
                   void* spare, bool may_borrow) const;
  void store(const Frame& frame, void* buffer, DType dtype, CopyFunction copy,
             const void* values) const;

  /// Calls `visit(point, position, count)` for runs of consecutive positions, if whole lines are
  /// such runs; says whether they are.
  template <class Visit>
  bool for_each_run(const Frame& frame, const Visit& visit) const {
    if (!has_runs_) return false;
    const Layout layout = layout_in(frame);
    if (layout.is_one_run()) {
      visit(0, layout.first, layout.lines * layout.width);
      return true;
    }
    std::array<std::int64_t, kTilePoints> starts;  // NOLINT(*-member-init)
    line_starts(frame, layout, starts.data());
    for (std::int64_t line = 0; line < layout.lines; ++line)
      visit(line * layout.width, starts[line], layout.width);
    return true;
  }

 private:
  struct Part {
    Term term;
    Source source;
  };
  struct Layout {
    std::int64_t lines, width;
    std::int64_t first;  ///< The position of the tile's first point, if lines are evenly spaced.
    std::optional<std::int64_t> spacing;

    bool is_one_run() const { return spacing && (lines == 1 || *spacing == width); }
  };

  Layout layout_in(const Frame& frame) const;
  void line_starts(const Frame& frame, const Layout& layout, std::int64_t* out) const;
  /// Calls `visit(place, width, offset, starts)` for bands of places that are consecutive in every
  /// line, if there are such. A line's band starts at `offset + starts[line]`; without `starts`,
  /// lines are `layout.spacing` apart.
  template <class Visit>
  bool for_each_band(const Frame& frame, const Layout& layout, const Visit& visit) const;
  static void add(const Frame& frame, const std::vector<Part>& parts, std::int64_t count,
                  std::int64_t* out);

  // A register with one element for each line is treated as a single line.
  Level level_ = kUniform;
  std::int64_t offset_ = 0;
  std::vector<Part> fixed_, outer_, inner_, scattered_;
  std::optional<std::int64_t> outer_stride_;
  bool has_runs_ = false;   // Every line is consecutive positions.
  bool has_bands_ = false;  // Every line is a few such runs, cut at the same places.
};

}  // namespace surefit::cpu
