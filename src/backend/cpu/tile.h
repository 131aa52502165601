#pragma once

// A tile is a rectangle of a kernel's points, small enough that all its values stay in the
// first-level cache. Its lines run along the minor axis and are packed one after another.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "backend/cpu/routine.h"
#include "backend/cpu/strip_loop.h"
#include "backend/cpu/vector_ops.h"
#include "compiler/kernel.h"

namespace surefit::cpu {

/// The most points in a tile.
constexpr std::int64_t kTilePoints = 2048;

/// Along which of a tile's axes a value changes, and so how many elements its register holds.
enum Level : unsigned { kUniform = 0, kPerLine = 1, kPerCoord = 2, kFull = kPerLine | kPerCoord };

/// A rectangle of points to run a program on.
struct Region {
  std::int64_t batch = 0;
  Range major, minor;
  /// The GEMM at the region's points, or where the program's result goes.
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
  std::int64_t width(Level level) const { return (level & kPerCoord) != 0 ? minor.size() : 1; }
  std::int64_t count(Level level) const { return lines(level) * width(level); }
  /// The tile's first point in the region's data.
  void* data(std::size_t element_bytes) const {
    const std::int64_t point =
        (major.begin - region.major.begin) * region.stride + minor.begin - region.minor.begin;
    return static_cast<std::byte*>(region.data) + point * static_cast<std::int64_t>(element_bytes);
  }
};

/// The sum of an index's terms for one axis, at consecutive coordinates on that axis.
class AxisSum {
 public:
  void add(const Term& term);

  /// The change from each coordinate to the next, if that is the same everywhere.
  std::optional<std::int64_t> stride() const;
  /// Whether that is 1 within each tile of this width. With 0, tiles may start anywhere.
  bool runs_in_tiles(std::int64_t width) const;
  /// Writes `offset` plus the sum for each coordinate, and then up to kPadding more elements.
  void fill(std::int64_t offset, const Range& coords, std::int64_t* out) const {
    fill_(quotients_, offset, coords.begin, coords.size(), out);
  }

 private:
  std::vector<Quotient> quotients_;
  QuotientFunction fill_ = quotient_function();
};

/// What a register holds for an index's terms of one level: their sum at each of its points.
struct Offsets {
  std::int64_t first = 0;
  /// Points are `step` apart if `is_even`. Otherwise, and only then, they are in `table()`.
  std::int64_t step = 0;
  bool is_even = true;

  const std::int64_t* table() const { return reinterpret_cast<const std::int64_t*>(this) + 8; }
  std::int64_t operator[](std::int64_t i) const { return is_even ? first + i * step : table()[i]; }
};

/// The terms of an index whose sources have one level.
struct Terms {
  struct Computed {
    Term term;
    int reg;
    bool is_wide;  ///< An int64 register.
  };

  AxisSum of_axis;  ///< The tile's axis of that level, or the batch.
  std::vector<Computed> computed;

  /// Makes an Offsets and its table at `memory`.
  void evaluate(const Frame& frame, Level level, void* memory) const;
};

/// An Index, as an offset and a register of Offsets for each level that it has terms of. If it is
/// only for each line, any terms for each coordinate are the same all across the tile.
struct Access {
  Level level = kUniform;  ///< Of the register that it fills or empties.
  std::int64_t offset = 0;
  std::array<int, 4> parts{-1, -1, -1, -1};

  /// The index at every point of the level.
  void positions(const Frame& frame, std::int64_t* out) const;
  /// The first position, if all the points' positions are consecutive.
  std::optional<std::int64_t> single_run(const Frame& frame) const;
  /// Whether each line is consecutive positions; if so, writes where each starts.
  bool line_starts(const Frame& frame, std::int64_t* out) const;

  void load(const Frame& frame, const void* buffer, DType dtype, CopyFunction copy,
            void* values) const;
  void store(const Frame& frame, void* buffer, DType dtype, CopyFunction copy,
             const void* values) const;
};

}  // namespace surefit::cpu
