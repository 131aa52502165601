#include <algorithm>
#include <tuple>

#include "backend/cpu/tile.h"
#include "core/dtypes.h"

namespace surefit::cpu {
namespace {

using std::int64_t;
using Table = std::array<int64_t, kTilePoints>;

/// Adds the term for the sources first, first + 1, ... by counting, with no division in the loop.
void add_counted(const Term& term, int64_t first, int64_t count, int64_t* out) {
  if (term.is_linear()) {
    for (int64_t i = 0; i < count; ++i) out[i] += (first + i) * term.stride;
    return;
  }
  const auto [divisor, digits, stride] = std::tuple(term.divisor, term.count, term.stride);
  int64_t digit = first / divisor % digits;
  // Run by run: within one, the digit either stays or rises by one.
  for (int64_t begin = 0, run = divisor == 1 ? digits - digit : divisor - first % divisor;
       begin < count;) {
    const int64_t end = std::min(begin + run, count);
    const int64_t rise = divisor == 1 ? stride : 0;
    for (int64_t i = begin, value = digit * stride; i < end; ++i, value += rise) out[i] += value;
    digit = divisor == 1 || digit + 1 == digits ? 0 : digit + 1;
    run = divisor == 1 ? digits : divisor;
    begin = end;
  }
}

template <class T>
void add_computed(const Term& term, const void* source, int64_t count, int64_t* out) {
  const auto* values = static_cast<const T*>(source);
  if (term.is_linear()) {
    for (int64_t i = 0; i < count; ++i) out[i] += values[i] * term.stride;
  } else {
    for (int64_t i = 0; i < count; ++i)
      out[i] += values[i] / term.divisor % term.count * term.stride;
  }
}

}  // namespace

Access::Access(const Index& index, const std::vector<Source>& sources, Level level)
    : level_(level), offset_(index.offset) {
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const Level from = sources[i].level;
    auto& parts = from == kUniform                     ? fixed_
                  : from == kFull                      ? scattered_
                  : from == kPerLine && level == kFull ? outer_
                                                       : inner_;
    parts.push_back({index.terms[i], sources[i]});
  }
  const auto stride_of = [](const std::vector<Part>& parts) -> std::optional<int64_t> {
    if (parts.empty()) return 0;
    const bool is_even = parts.size() == 1 && parts[0].source.reg < 0 && parts[0].term.is_linear();
    return is_even ? std::optional(parts[0].term.stride) : std::nullopt;
  };
  outer_stride_ = stride_of(outer_);
  has_runs_ = scattered_.empty() && (level == kUniform || stride_of(inner_) == 1);
  has_bands_ = scattered_.empty() && level == kFull &&
               std::any_of(inner_.begin(), inner_.end(), [](const Part& part) {
                 return part.source.reg < 0 && part.term.divisor == 1 && part.term.stride == 1 &&
                        part.term.count >= 8;
               });
}

void Access::add(const Frame& frame, const std::vector<Part>& parts, int64_t count, int64_t* out) {
  for (const auto& [term, source] : parts) {
    if (source.reg < 0) {
      const int64_t first = source.level == kUniform   ? frame.region.batch
                            : source.level == kPerLine ? frame.major.begin
                                                       : frame.minor.begin;
      add_counted(term, first, count, out);
    } else if (source.is_wide) {
      add_computed<int64_t>(term, frame.registers[source.reg], count, out);
    } else {
      add_computed<std::int32_t>(term, frame.registers[source.reg], count, out);
    }
  }
}

Access::Layout Access::layout_in(const Frame& frame) const {
  const int64_t lines = level_ == kFull ? frame.major.size() : 1;
  Layout layout{lines, level_ == kFull ? frame.minor.size() : frame.count(level_), offset_,
                outer_stride_};
  add(frame, fixed_, 1, &layout.first);
  if (has_runs_) add(frame, inner_, 1, &layout.first);
  if (lines == 1 && !layout.spacing) layout.spacing = 0;
  if (layout.spacing) add(frame, outer_, 1, &layout.first);
  return layout;
}

void Access::line_starts(const Frame& frame, const Layout& layout, int64_t* out) const {
  for (int64_t line = 0; line < layout.lines; ++line)
    out[line] = layout.first + line * layout.spacing.value_or(0);
  if (!layout.spacing) add(frame, outer_, layout.lines, out);
}

void Access::positions(const Frame& frame, int64_t* out) const {
  const Layout layout = layout_in(frame);
  Table starts;  // NOLINT(*-member-init)
  Table places;  // NOLINT(*-member-init)
  line_starts(frame, layout, starts.data());
  for (int64_t i = 0; i < layout.width; ++i) places[i] = has_runs_ ? i : 0;
  if (!has_runs_) add(frame, inner_, layout.width, places.data());
  for (int64_t line = 0; line < layout.lines; ++line) {
    for (int64_t i = 0; i < layout.width; ++i)
      out[line * layout.width + i] = starts[line] + places[i];
  }
  add(frame, scattered_, layout.lines * layout.width, out);
}

template <class Visit>
bool Access::for_each_band(const Frame& frame, const Layout& layout, const Visit& visit) const {
  if (has_runs_ && layout.spacing) {
    visit(0, layout.width, layout.first, nullptr);
    return true;
  }
  if (!has_runs_ && !has_bands_) return false;
  Table starts;  // NOLINT(*-member-init)
  line_starts(frame, layout, starts.data());
  if (has_runs_) {
    visit(0, layout.width, 0, starts.data());
    return true;
  }
  Table places;  // NOLINT(*-member-init)
  std::fill_n(places.begin(), layout.width, 0);
  add(frame, inner_, layout.width, places.data());
  for (int64_t begin = 0, end = 1; begin < layout.width; begin = end++) {
    while (end < layout.width && places[end] == places[end - 1] + 1) ++end;
    visit(begin, end - begin, places[begin], starts.data());
  }
  return true;
}

const void* Access::load(const Frame& frame, const void* buffer, DType dtype, CopyFunction copy,
                         void* spare, bool may_borrow) const {
  const void* result = spare;
  visit_element(dtype, [&]<class Stored>(Stored) {
    const auto* from = static_cast<const Stored*>(buffer);
    auto* to = static_cast<Held<Stored>*>(spare);
    const Layout layout = layout_in(frame);
    const int64_t count = layout.lines * layout.width;
    // Vector loops run on to a multiple of kPadding, which a buffer does not allow for.
    if (may_borrow && std::is_same_v<Stored, Held<Stored>> && has_runs_ && layout.is_one_run() &&
        count % kPadding == 0) {
      result = from + layout.first;
      return;
    }
    const auto copy_band = [&](int64_t place, int64_t width, int64_t offset,
                               const int64_t* starts) {
      copy({to + place, layout.width},
           {from + offset, starts == nullptr ? *layout.spacing : 0, starts}, layout.lines, width);
    };
    if (for_each_band(frame, layout, copy_band)) return;
    Table at;  // NOLINT(*-member-init)
    positions(frame, at.data());
    for (int64_t i = 0; i < count; ++i) to[i] = from[at[i]];  // NOLINT(*-signed-char-misuse)
  });
  return result;
}

void Access::store(const Frame& frame, void* buffer, DType dtype, CopyFunction copy,
                   const void* values) const {
  visit_element(dtype, [&]<class Stored>(Stored) {
    auto* to = static_cast<Stored*>(buffer);
    const auto* from = static_cast<const Held<Stored>*>(values);
    const Layout layout = layout_in(frame);
    const auto copy_band = [&](int64_t place, int64_t width, int64_t offset,
                               const int64_t* starts) {
      copy({to + offset, starts == nullptr ? *layout.spacing : 0, starts},
           {from + place, layout.width}, layout.lines, width);
    };
    if (for_each_band(frame, layout, copy_band)) return;
    Table at;  // NOLINT(*-member-init)
    positions(frame, at.data());
    for (int64_t i = 0; i < layout.lines * layout.width; ++i)
      to[at[i]] = static_cast<Stored>(from[i]);
  });
}

}  // namespace surefit::cpu
