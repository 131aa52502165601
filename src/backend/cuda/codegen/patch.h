#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "backend/cuda/codegen/source.h"
#include "compiler/kernel.h"

namespace surefit::cuda {

/// The coordinates along one axis that a thread works on. They come in groups of consecutive
/// coordinates that start at a multiple of the group's size.
///
/// A coordinate past the end of the axis is replaced by one inside, so that loads need no branch.
struct Coords {
  std::vector<std::string> names{"0"};
  std::vector<std::string> inside{"true"};  ///< For each coordinate: whether it is real.
  int group = 1;

  int count() const { return static_cast<int>(names.size()); }

  /// Declares `run` coordinates from each of `starts`, which are multiples of `run`. `reach` is the
  /// end of the coordinates that any thread is given, or empty if that is always `extent`. Unless
  /// `gains_from_groups`, generic code has none, and so is the same whatever divides the extent.
  static Coords declare(Source& source, const std::vector<std::string>& starts, int run,
                        std::int64_t extent, std::optional<std::int64_t> reach,
                        bool gains_from_groups = true);
};

/// A position in each axis's list of coordinates.
using Point = std::array<int, kAxisCount>;

/// Writes a program's values at the points of a thread's patch, each when it is first asked for.
/// Points share what does not differ between them, and neighbours in memory load as vectors.
///
/// A copy of a Patch writes the body of a loop: it knows what came before, and what it adds ends
/// with it.
class Patch {
 public:
  Patch(Source& source, const Program& program);

  void set_coords(Axis axis, Coords coords) { coords_[axis] = std::move(coords); }
  const Coords& coords(Axis axis) const { return coords_[axis]; }

  /// The name of value `id` at `point`.
  std::string value(int id, Point point);
  /// If value `id` is a load of 16 aligned bytes from `first` on along `axis`, their address.
  std::optional<std::string> address_of_run(int id, const Point& first, Axis axis);
  /// Gives a value that the kernel computes itself: a reduction, or the GEMM.
  void define(int id, const Point& point, std::string name);

  /// Writes, at every point, the instructions that `roots` need for which `wanted(id)` holds.
  template <class Wanted>
  void write(const std::vector<int>& roots, const Wanted& wanted) {
    const std::vector<bool> needed = program_->needed_for(roots);
    for (int id = kAxisCount; id < program_->size(); ++id) {
      if (!needed[id] || !wanted((*program_)[id])) continue;
      for (const Point& point : points((*program_)[id].axes)) value(id, point);
    }
  }

  /// Does the stores whose `per_row` is as given, at the real points, if `condition` holds.
  void store(bool per_row, const std::string& condition = "true");

  /// All the points that differ along `axes`.
  std::vector<Point> points(AxisSet axes) const;

 private:
  struct Run {
    int axis = kColumn;
    int width = 1;
  };

  /// Generic code takes no width between 1 and 4, and so has fewer forms.
  int width_from(std::int64_t width, int widest) const;
  Point canonical(int id, Point point) const;
  /// Over how many aligned coordinates along `axis`, up to 8, a term stays the same.
  int grain(const Term& term, int axis) const;
  /// The widest aligned run of points at which `index` is consecutive.
  Run run_of(const Index& index, int widest) const;
  std::string index_text(const Index& index, const Point& point);
  std::string expression(int id, const Point& point);
  std::string load_run(int id, const Run& run, Point point);

  Source* source_;
  const Program* program_;
  std::array<Coords, kAxisCount> coords_;
  std::vector<Point> grains_;  // By instruction and axis.
  std::map<std::pair<int, Point>, std::string> names_;
};

/// Whether a load or a store of the program goes through memory along `axis`.
bool is_contiguous_along(const Program& program, Axis axis);

/// The values that a program stores.
std::vector<int> stored_values(const Program& program);

}  // namespace surefit::cuda
