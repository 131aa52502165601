#include "ops/scatter.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <type_traits>
#include <utility>

#include "backend/cpu/native.h"
#include "core/dtypes.h"

namespace surefit::cpu {
namespace {

/// The positions of a list of indices, grouped by the row that they name, in a hash table.
class RowGroups {
 public:
  static constexpr std::int32_t kNone = -1;

  /// Keeps only the rows that belong to part `part` of `parts`.
  void build(std::span<const std::int32_t> rows, std::int64_t part, std::int64_t parts) {
    const std::size_t capacity = std::bit_ceil(2 * rows.size());
    const int shift = 64 - std::countr_zero(capacity);
    heads_.assign(capacity, kNone);
    next_.resize(rows.size());
    used_.clear();
    // Backwards, so that each chain is in the order of the list.
    for (std::size_t position = rows.size(); position-- > 0;) {
      const std::uint64_t hash = static_cast<std::uint64_t>(rows[position]) * kGoldenRatio;
      if (static_cast<std::int64_t>(hash >> 16 & 0xFFFF) * parts >> 16 != part) continue;
      std::size_t bucket = hash >> shift;
      while (heads_[bucket] != kNone && rows[heads_[bucket]] != rows[position])
        bucket = (bucket + 1) & (capacity - 1);
      if (heads_[bucket] == kNone) used_.push_back(bucket);
      next_[position] = std::exchange(heads_[bucket], static_cast<std::int32_t>(position));
    }
  }

  std::size_t size() const { return used_.size(); }
  std::int32_t first(std::size_t group) const { return heads_[used_[group]]; }
  std::int32_t next(std::int32_t position) const { return next_[position]; }

 private:
  static constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;

  std::vector<std::int32_t> heads_, next_;
  std::vector<std::size_t> used_;
};

/// Combines `update` into `total`. Integers wrap, and NaN spreads.
template <class T>
void combine(ScatterMode mode, T* total, const T* update, std::int64_t count) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
  const auto each = [&](auto join) {
    for (std::int64_t i = 0; i < count; ++i) total[i] = static_cast<T>(join(total[i], update[i]));
  };
  switch (mode) {
    case ScatterMode::Assign: return each([](T, T b) { return b; });
    case ScatterMode::Add: return each([](T a, T b) { return Wrapping(a) + Wrapping(b); });
    case ScatterMode::Multiply: return each([](T a, T b) { return Wrapping(a) * Wrapping(b); });
    case ScatterMode::Maximum: return each([](T a, T b) { return a > b || std::isnan(a) ? a : b; });
    case ScatterMode::Minimum: return each([](T a, T b) { return a < b || std::isnan(a) ? a : b; });
  }
}

/// Each row of the table belongs to one task, which combines its updates in their order.
template <class Stored>
class Scatter final : public Routine {
 public:
  Scatter(const Kernel& kernel, const std::vector<Slot>& slots)
      : attrs_(kernel.attrs.as<ScatterAttrs>()),
        table_(kernel.outputs[0]),
        updates_(kernel.inputs[1]),
        indices_(kernel.inputs[2]),
        index_stride_(slots[indices_].type.size() == attrs_.count ? 0 : attrs_.count) {
    cycles_ =
        static_cast<double>(attrs_.outer * attrs_.count) * static_cast<double>(attrs_.inner + 40);
    tasks_ = tasks_for(cycles_, attrs_.outer * attrs_.count);
    parts_ = ceil_div(tasks_, attrs_.outer);
  }

  void run(int task, const Bindings& bindings) const override {
    thread_local RowGroups groups;
    const auto* indices = static_cast<const std::int32_t*>(bindings.addresses[indices_]);
    const Range units = share_of(attrs_.outer * parts_, tasks_, task);
    for (std::int64_t unit = units.begin; unit < units.end; ++unit) {
      const std::int64_t outer = unit / parts_;
      const std::span rows(indices + outer * index_stride_, static_cast<std::size_t>(attrs_.count));
      if (unit == units.begin || index_stride_ != 0 || parts_ > 1)
        groups.build(rows, unit % parts_, parts_);
      apply(
          groups, rows,
          static_cast<const T*>(bindings.addresses[updates_]) + outer * attrs_.count * attrs_.inner,
          static_cast<Stored*>(bindings.addresses[table_]) + outer * attrs_.size * attrs_.inner);
    }
  }

 private:
  using T = Held<Stored>;

  void apply(const RowGroups& groups, std::span<const std::int32_t> rows, const T* updates,
             Stored* table) const {
    thread_local Scratch scratch;
    const std::int64_t inner = attrs_.inner;
    T* total = scratch.reserve<T>(2 * inner);
    T* held = total + inner;
    for (std::size_t group = 0; group < groups.size(); ++group) {
      const std::int32_t first = groups.first(group);
      std::copy_n(updates + first * inner, inner, total);
      for (std::int32_t i = groups.next(first); i != RowGroups::kNone; i = groups.next(i))
        combine(attrs_.mode, total, updates + i * inner, inner);
      Stored* row = table + rows[first] * inner;
      std::transform(row, row + inner, held, [](Stored x) { return static_cast<T>(x); });
      combine(attrs_.mode, held, total, inner);
      std::transform(held, held + inner, row, [](T x) { return static_cast<Stored>(x); });
    }
  }

  ScatterAttrs attrs_;
  int table_, updates_, indices_;
  std::int64_t index_stride_;
  std::int64_t parts_ = 1;  ///< Into which the rows of each `outer` are divided.
};

}  // namespace

std::unique_ptr<Routine> make_scatter(const Kernel& kernel, const std::vector<Slot>& slots) {
  return visit_element(slots[kernel.outputs[0]].type.dtype,
                       [&]<class T>(T) -> std::unique_ptr<Routine> {
                         return std::make_unique<Scatter<T>>(kernel, slots);
                       });
}

}  // namespace surefit::cpu
