#include <algorithm>
#include <array>
#include <cmath>
#include <new>

#include "backend/cpu/tile.h"
#include "core/dtypes.h"

namespace surefit::cpu {
namespace {

using std::int64_t;

// Shorter runs are quicker to move element by element.
constexpr int64_t kShortestBand = 6;

template <class T>
void add_computed(const Term& term, const void* source, int64_t count, int64_t* out) {
  const auto* values = static_cast<const T*>(source);
  const int64_t stride = term.stride;
  if (term.is_linear()) {
    for (int64_t i = 0; i < count; ++i) out[i] += values[i] * stride;
  } else if constexpr (sizeof(T) == 4) {
    // As for a Quotient: multiplying doubles is exact here, and far quicker than dividing.
    const int64_t period = term.count;
    const double inverse = 1 / static_cast<double>(term.divisor);
    const double of_period = inverse / static_cast<double>(period);
    for (int64_t i = 0; i < count; ++i) {
      const double x = values[i] + 0.5;
      out[i] += (static_cast<T>(x * inverse) - static_cast<T>(x * of_period) * period) * stride;
    }
  } else {
    for (int64_t i = 0; i < count; ++i) out[i] += values[i] / term.divisor % term.count * stride;
  }
}

/// An access in one tile. A register with one element for each line counts as a single line.
class Layout {
 public:
  Layout(const Access& access, const Frame& frame)
      : lines(access.level == kFull ? frame.major.size() : 1),
        width(access.level == kFull ? frame.minor.size() : frame.count(access.level)),
        offset(access.offset + part(access, frame, kUniform).first +
               (access.level == kPerLine ? part(access, frame, kPerCoord).first : 0)),
        of_line(access.level == kFull ? part(access, frame, kPerLine) : kNone),
        of_coord(part(access, frame, access.level == kPerLine ? kPerLine : kPerCoord)),
        of_point(part(access, frame, kFull)) {}

  bool has_runs() const {
    return &of_point == &kNone && of_coord.is_even && (of_coord.step == 1 || width == 1);
  }

  /// Calls `visit(coord, width, lines, repeats)` for bands of coordinates, if there are such. In
  /// every line of a buffer they are consecutive, or with `repeats` all the same, as the clamped
  /// coordinates beyond a concatenation's part are.
  template <class Visit>
  bool for_each_band(const void* buffer, const Visit& visit) const {
    const auto lines_at = [&](int64_t coord) {
      return Lines{buffer, of_line.step, of_line.is_even ? nullptr : of_line.table(),
                   offset + of_coord[coord] + (of_line.is_even ? of_line.first : 0)};
    };
    if (has_runs()) {
      visit(0, width, lines_at(0), false);
      return true;
    }
    if (&of_point != &kNone || of_coord.is_even) return false;
    const int64_t* coords = of_coord.table();
    const auto repeats = [&](int64_t begin) {
      return begin + 1 < width && coords[begin + 1] == coords[begin];
    };
    std::array<int64_t, kTilePoints / kShortestBand> ends;  // NOLINT(*-member-init)
    int64_t bands = 0;
    for (int64_t end = 0; end < width; ends[bands++] = end) {
      if ((bands + 1) * kShortestBand > width) return false;
      const int64_t step = repeats(end++) ? 0 : 1;
      while (end < width && coords[end] == coords[end - 1] + step) ++end;
    }
    for (int64_t band = 0, begin = 0; band < bands; begin = ends[band++])
      visit(begin, ends[band] - begin, lines_at(begin), repeats(begin));
    return true;
  }

  /// Calls `visit(point, position)`.
  template <class Visit>
  void for_each_point(const Visit& visit) const {
    // Copies, which what `visit` stores cannot be taken to change.
    const int64_t count = width;
    const int64_t step = of_coord.step;
    const int64_t* coords = of_coord.table();
    for (int64_t line = 0, point = 0; line < lines; ++line, point += count) {
      const int64_t start = offset + of_line[line];
      if (&of_point != &kNone) {
        for (int64_t i = 0; i < count; ++i)
          visit(point + i, start + of_coord[i] + of_point[point + i]);
      } else if (of_coord.is_even) {
        for (int64_t i = 0, at = start + of_coord.first; i < count; ++i, at += step)
          visit(point + i, at);
      } else {
        for (int64_t i = 0; i < count; ++i) visit(point + i, start + coords[i]);
      }
    }
  }

  int64_t lines, width, offset;
  const Offsets &of_line, &of_coord, &of_point;

 private:
  static constexpr Offsets kNone{};

  static const Offsets& part(const Access& access, const Frame& frame, Level level) {
    const int reg = access.parts[level];
    return reg < 0 ? kNone : *static_cast<const Offsets*>(frame.registers[reg]);
  }
};

}  // namespace

void AxisSum::add(const Term& term) {
  // x / d % c is x / d - c * (x / (d * c)), and neighbouring terms share such quotients.
  const auto add_quotient = [&](int64_t divisor, int64_t weight) {
    const double inverse = 1 / static_cast<double>(divisor);
    auto same = std::ranges::find(quotients_, inverse, &Quotient::inverse);
    if (same == quotients_.end()) same = quotients_.insert(same, {inverse, 0});
    same->weight += static_cast<double>(weight);
  };
  add_quotient(term.divisor, term.stride);
  if (term.wraps()) add_quotient(term.divisor * term.count, -term.stride * term.count);
}

std::optional<int64_t> AxisSum::stride() const {
  if (quotients_.empty()) return 0;
  if (quotients_.size() > 1 || quotients_[0].inverse != 1) return std::nullopt;
  return static_cast<int64_t>(quotients_[0].weight);
}

bool AxisSum::runs_in_tiles(int64_t width) const {
  const auto counts = [](const Quotient& each) { return each.inverse == 1 && each.weight == 1; };
  return std::ranges::any_of(quotients_, counts) &&
         std::ranges::all_of(quotients_, [&](const Quotient& each) {
           return counts(each) || (width > 0 && std::llround(1 / each.inverse) % width == 0);
         });
}

void Terms::evaluate(const Frame& frame, Level level, void* memory) const {
  Offsets& offsets = *new (memory) Offsets;
  const int64_t count = frame.count(level);
  const int64_t begin = level == kUniform   ? frame.region.batch
                        : level == kPerLine ? frame.major.begin
                                            : frame.minor.begin;
  if (const auto stride = of_axis.stride(); stride && computed.empty()) {
    offsets = {begin * *stride, *stride};
    return;
  }
  auto* table = const_cast<int64_t*>(offsets.table());
  of_axis.fill(0, {begin, begin + count}, table);
  for (const auto& [term, reg, is_wide] : computed) {
    (is_wide ? add_computed<int64_t> : add_computed<std::int32_t>)(term, frame.registers[reg],
                                                                   count, table);
  }
  const int64_t step = count > 1 ? table[1] - table[0] : 0;
  int64_t even = 1;
  while (even < count && table[even] == table[even - 1] + step) ++even;
  offsets = {table[0], step, even == count};
}

void Access::positions(const Frame& frame, int64_t* out) const {
  Layout(*this, frame).for_each_point([out](int64_t point, int64_t at) { out[point] = at; });
}

std::optional<int64_t> Access::single_run(const Frame& frame) const {
  const Layout layout(*this, frame);
  const bool lines_touch =
      layout.lines == 1 || (layout.of_line.is_even && layout.of_line.step == layout.width);
  if (!layout.has_runs() || !lines_touch) return std::nullopt;
  return layout.offset + layout.of_line.first + layout.of_coord.first;
}

bool Access::line_starts(const Frame& frame, int64_t* out) const {
  const Layout layout(*this, frame);
  if (!layout.has_runs()) return false;
  for (int64_t line = 0; line < layout.lines; ++line)
    out[line] = layout.offset + layout.of_line[line] + layout.of_coord.first;
  return true;
}

void Access::load(const Frame& frame, const void* buffer, DType dtype, CopyFunction copy,
                  void* values) const {
  visit_element(dtype, [&]<class Stored>(Stored) {
    const auto* from = static_cast<const Stored*>(buffer);
    auto* to = static_cast<Held<Stored>*>(values);
    const Layout layout(*this, frame);
    const auto copy_band = [&](int64_t coord, int64_t width, const Lines& lines, bool repeats) {
      if (!repeats) return copy({to + coord, layout.width}, lines, layout.lines, width);
      for (int64_t line = 0; line < layout.lines; ++line) {
        // NOLINTNEXTLINE(*-signed-char-misuse)
        const Held<Stored> value = from[lines.start_of(line)];
        std::fill_n(to + line * layout.width + coord, width, value);
      }
    };
    if (layout.for_each_band(buffer, copy_band)) return;
    layout.for_each_point([to, from](int64_t point, int64_t at) {
      to[point] = from[at];  // NOLINT(*-signed-char-misuse)
    });
  });
}

void Access::store(const Frame& frame, void* buffer, DType dtype, CopyFunction copy,
                   const void* values) const {
  visit_element(dtype, [&]<class Stored>(Stored) {
    auto* to = static_cast<Stored*>(buffer);
    const auto* from = static_cast<const Held<Stored>*>(values);
    const Layout layout(*this, frame);
    const auto copy_band = [&](int64_t coord, int64_t width, const Lines& lines, bool /*repeats*/) {
      copy(lines, {from + coord, layout.width}, layout.lines, width);
    };
    if (layout.for_each_band(buffer, copy_band)) return;
    layout.for_each_point(
        [to, from](int64_t point, int64_t at) { to[at] = static_cast<Stored>(from[point]); });
  });
}

}  // namespace surefit::cpu
