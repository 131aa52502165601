#include "backend/cpu/vector_ops.h"

#include <cmath>
#include <cstring>
#include <type_traits>
#include <utility>

#include "backend/cpu/scalar_ops.h"
#include "backend/scalar_math.h"
#include "core/dtypes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/vector_ops.cpp"
#include <hwy/foreach_target.h>
// These come after foreach_target.h, which compiles this file once for each instruction set.
#include <hwy/highway.h>

#include "backend/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace surefit::cpu::HWY_NAMESPACE {
namespace {

using std::int32_t;
using std::int64_t;

/// From float32 to the nearest value of a 16-bit float, in the same kind of register.
template <class Half>
void round_to(const Operands& operands, int64_t count) {
  const auto* in = static_cast<const float*>(operands.in[0]);
  auto* out = static_cast<float*>(operands.out);
  for (int64_t i = 0; i < count; ++i) out[i] = Half(in[i]);
}

MapFunction choose_rounding(DType half) {
  return half == DType::Float16 ? round_to<Float16> : round_to<BFloat16>;
}

template <ScalarOp kOp>
void sinusoid(const Operands& operands, int64_t count) {
  constexpr float kLargest = 8192;  // Well inside the range in which Highway's are accurate.
  const Tag<float> d;
  const auto* in = static_cast<const float*>(operands.in[0]);
  auto* out = static_cast<float*>(operands.out);
  for (int64_t first = 0; first < count; first += kLanes) {
    HWY_ALIGN std::array<float, kLanes> angles;  // NOLINT(*-member-init)
    const Floats x =
        first + kLanes <= count ? hn::LoadU(d, in + first) : load_first(in + first, count - first);
    hn::Store(x, d, angles.data());
    hn::StoreU(kOp == ScalarOp::Sin ? hn::Sin(d, x) : hn::Cos(d, x), d, out + first);
    if (hn::AllTrue(d, hn::Lt(hn::Abs(x), hn::Set(d, kLargest)))) continue;
    for (int64_t i = 0; i < kLanes; ++i) {
      if (std::abs(angles[i]) < kLargest) continue;
      out[first + i] = kOp == ScalarOp::Sin ? std::sin(angles[i]) : std::cos(angles[i]);
    }
  }
}

MapFunction choose_sinusoid(ScalarOp op) {
  return op == ScalarOp::Sin ? sinusoid<ScalarOp::Sin> : sinusoid<ScalarOp::Cos>;
}

#if HWY_HAVE_FLOAT64
/// FloorDivide or Mod of int32. Doubles hold all that these need exactly, and divide in vectors.
template <ScalarOp kOp>
void divide(const Operands& operands, int64_t count) {
  const hn::CappedTag<double, 8> d;
  const hn::Rebind<int32_t, decltype(d)> ints;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto operand = [&](int which, int64_t i) HWY_ATTR {
    const auto* values = static_cast<const int32_t*>(operands.in[which]);
    if (operands.mask[which] == 0) return hn::Set(d, *values);
    if (i + lanes <= count) return hn::PromoteTo(d, hn::LoadU(ints, values + i));
    std::array<int32_t, kPadding> last{};
    std::copy(values + i, values + count, last.begin());
    return hn::PromoteTo(d, hn::LoadU(ints, last.data()));
  };
  const auto too_large = hn::Set(d, 0x1p31);
  for (int64_t i = 0; i < count; i += lanes) {
    const auto a = operand(0, i);
    const auto b = operand(1, i);
    const auto quotient = hn::Floor(hn::Div(a, b));
    // The lowest number over -1 wraps round to itself.
    const auto result = kOp == ScalarOp::Mod
                            ? hn::NegMulAdd(quotient, b, a)
                            : hn::IfThenElse(hn::Eq(quotient, too_large), a, quotient);
    hn::StoreU(hn::DemoteTo(ints, hn::IfThenZeroElse(hn::Eq(b, hn::Zero(d)), result)), ints,
               static_cast<int32_t*>(operands.out) + i);
  }
}

MapFunction choose_division(ScalarOp op) {
  return op == ScalarOp::Mod ? divide<ScalarOp::Mod> : divide<ScalarOp::FloorDivide>;
}
#else
MapFunction choose_division(ScalarOp op) {
  return scalar_map_function(op, DType::Int32, DType::Int32);
}
#endif

/// The coordinates from `column` on in `kLines` lines, combined in pairs.
template <ScalarOp kOp, int64_t kLines, class T>
HWY_INLINE auto combined(const T* column, int64_t width) {
  if constexpr (kLines == 1) {
    return hn::LoadU(Tag<T>(), column);
  } else {
    return compute<kOp, T>(combined<kOp, kLines / 2>(column, width),
                           combined<kOp, kLines / 2>(column + kLines / 2 * width, width));
  }
}

template <ScalarOp kOp, class T>
void reduce_across(void* totals, const void* tile, int64_t lines, int64_t width) {
  const Tag<T> d;
  for (int64_t line = 0; line < lines; line += kReducedLines) {
    for (int64_t i = 0; i < width; i += kLanes) {
      const T* column = static_cast<const T*>(tile) + line * width + i;
      auto part = hn::LoadU(d, column);
      if (line + kReducedLines <= lines) {
        part = combined<kOp, kReducedLines>(column, width);
      } else {
        for (int64_t next = 1; line + next < lines; ++next)
          part = compute<kOp, T>(part, hn::LoadU(d, column + next * width));
      }
      T* total = static_cast<T*>(totals) + i;
      hn::StoreU(compute<kOp, T>(hn::LoadU(d, total), part), d, total);
    }
  }
}

template <ScalarOp kOp, class T>
void reduce_along(void* totals, const void* tile, int64_t lines, int64_t width) {
  const Tag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const Literal start = identity_of(kOp, dtype_of<T>());
  const auto identity =
      hn::Set(d, kIsFloat<T> ? static_cast<T>(start.real) : static_cast<T>(start.integer));
  HWY_ALIGN std::array<T, 2 * kPadding> halves{};
  for (int64_t line = 0; line < lines; ++line) {
    const T* values = static_cast<const T*>(tile) + line * width;
    int64_t i = width / lanes * lanes;
    auto part = i == width
                    ? identity
                    : hn::IfThenElse(hn::FirstN(d, width - i), hn::LoadU(d, values + i), identity);
    auto other = identity;
    for (; i >= 2 * lanes; i -= 2 * lanes) {
      part = compute<kOp, T>(part, hn::LoadU(d, values + i - lanes));
      other = compute<kOp, T>(other, hn::LoadU(d, values + i - 2 * lanes));
    }
    if (i > 0) other = compute<kOp, T>(other, hn::LoadU(d, values));
    part = compute<kOp, T>(part, other);
    if constexpr (kOp == ScalarOp::Add && kIsFloat<T>) {
      part = hn::SumOfLanes(d, part);
    } else {
      for (int64_t half = lanes / 2; half > 0; half /= 2) {
        hn::Store(part, d, halves.data());
        part = compute<kOp, T>(part, hn::LoadU(d, halves.data() + half));
      }
    }
    T& total = static_cast<T*>(totals)[line];
    total = hn::GetLane(compute<kOp, T>(hn::Set(d, total), part));
  }
}

template <class T, ScalarOp... kOps>
ReduceFunction find_reduce(ScalarOp op, bool across) {
  ReduceFunction found = nullptr;
  ((found = op != kOps ? found : across ? reduce_across<kOps, T> : reduce_along<kOps, T>), ...);
  return found;
}

ReduceFunction choose_reduce(ScalarOp op, DType dtype, bool across) {
  using enum ScalarOp;
  return is_floating(dtype) ? find_reduce<float, Add, Multiply, Maximum, Minimum>(op, across)
                            : find_reduce<int32_t, Add, Multiply, Maximum, Minimum>(op, across);
}

/// One vector's worth of elements.
template <class To, class From>
HWY_INLINE void move_vector(To* out, const From* in) {
  if constexpr (std::is_same_v<To, From>) {
    hn::StoreU(hn::LoadU(Tag<To>(), in), Tag<To>(), out);
  } else if constexpr (std::is_same_v<From, std::uint8_t>) {
    hn::StoreU(hn::PromoteTo(Tag<To>(), hn::LoadU(hn::Rebind<From, Tag<To>>(), in)), Tag<To>(),
               out);
  } else {
    const hn::Rebind<To, Tag<From>> bytes;
    hn::StoreU(hn::DemoteTo(bytes, hn::LoadU(Tag<From>(), in)), bytes, out);
  }
}

template <class To, class From>
void copy(const Lines& to_lines, const Lines& from_lines, int64_t lines, int64_t width) {
  const Lines to = to_lines;  // Copies, which the stores below cannot be taken to change.
  const Lines from = from_lines;
  if (to.starts == nullptr && from.starts == nullptr && to.stride == width && from.stride == width)
    width *= std::exchange(lines, 1);
  const auto for_each_line = [&](const auto& move) HWY_ATTR {
    for (int64_t line = 0; line < lines; ++line) {
      move(static_cast<To*>(const_cast<void*>(to.first)) + to.start_of(line),
           static_cast<const From*>(from.first) + from.start_of(line));
    }
  };
  constexpr bool kSame = std::is_same_v<To, From>;
  if constexpr (kSame || std::is_same_v<To, std::uint8_t> || std::is_same_v<From, std::uint8_t>) {
    constexpr auto kCount = static_cast<int64_t>(hn::MaxLanes(Tag<Held<To>>()));
    if (width >= kCount) {
      // The last vector may overlap the one before it.
      return for_each_line([last = width - kCount](To* out, const From* in) HWY_ATTR {
        for (int64_t i = 0; i < last; i += kCount) move_vector(out + i, in + i);
        move_vector(out + last, in + last);
      });
    }
    if constexpr (kSame) {
      return for_each_line([width](To* out, const From* in)
                               HWY_ATTR { store_first(load_first(in, width), out, width); });
    }
  }
  // The compiler vectorises the rarer conversions.
  for_each_line([width](To* out, const From* in) HWY_ATTR {
    for (int64_t i = 0; i < width; ++i) out[i] = static_cast<To>(in[i]);  // NOLINT(*-char-misuse)
  });
}

CopyFunction choose_copy(DType dtype, bool storing) {
  return visit_element(dtype, [&]<class T>(T) -> CopyFunction {
    if constexpr (std::is_same_v<T, Held<T>>) {
      return sizeof(T) == 4 ? copy<int32_t, int32_t> : copy<int64_t, int64_t>;
    } else {
      return storing ? copy<T, Held<T>> : copy<Held<T>, T>;
    }
  });
}

/// A line may run on into the next, which is written after it.
template <class T>
void repeat(void* tile, const void* from, int64_t lines, int64_t width) {
  const Tag<T> d;
  for (int64_t line = 0; line < lines; ++line) {
    const auto value = hn::Set(d, static_cast<const T*>(from)[line]);
    for (int64_t i = 0; i < width; i += static_cast<int64_t>(hn::Lanes(d)))
      hn::StoreU(value, d, static_cast<T*>(tile) + line * width + i);
  }
}

RepeatFunction choose_repeat(DType dtype) {
  return size_of(held_as(dtype)) == 8 ? repeat<int64_t> : repeat<int32_t>;
}

void add_quotients(std::span<const Quotient> quotients, int64_t offset, int64_t first,
                   int64_t count, int64_t* out) {
  const hn::CappedTag<double, 8> d;
  const hn::RebindToSigned<decltype(d)> integers;
  // Near this number the doubles are the integers, so their bits count up one by one.
  const auto origin = hn::Set(d, 0x1.8p52);
  const auto to_offset = hn::Sub(hn::Set(integers, offset), hn::BitCast(integers, origin));
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  // With the half, no exact quotient is an integer that rounding could fall short of.
  auto x = hn::Add(hn::Iota(d, 0), hn::Set(d, static_cast<double>(first) + 0.5));
  for (int64_t i = 0; i < count; i += lanes, x = hn::Add(x, hn::Set(d, lanes))) {
    auto sum = hn::Zero(d);
    for (const Quotient& each : quotients) {
      sum =
          hn::MulAdd(hn::Floor(hn::Mul(x, hn::Set(d, each.inverse))), hn::Set(d, each.weight), sum);
    }
    hn::StoreU(hn::Add(hn::BitCast(integers, hn::Add(sum, origin)), to_offset), integers, out + i);
  }
}

QuotientFunction choose_quotients() { return add_quotients; }

#if HWY_TARGET != HWY_SCALAR
/// Draws for `kVectors` vectors of counters, whose rounds overlap, for as long as `count` allows.
/// Returns how many numbers are then done.
template <int kVectors>
int64_t draw_vectors(int32_t* out, int32_t key0, int32_t key1, const int64_t* counters,
                     int64_t first, int64_t done, int64_t count) {
  // Each 64-bit lane runs one counter. Its words are the lanes' low halves; the high halves hold
  // leftovers that the multiplication ignores.
  using std::uint64_t;
  const hn::CappedTag<uint64_t, 8> d;
  const hn::Repartition<std::uint32_t, decltype(d)> halves;
  constexpr auto kStep = static_cast<int64_t>(4 * hn::MaxLanes(decltype(d)()));
  for (; done + kVectors * kStep <= count; done += kVectors * kStep) {
    std::array<std::array<hn::Vec<decltype(d)>, 4>, kVectors> words;
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      const int64_t at = (done + i * kStep) / 4;
      const auto counter = counters != nullptr
                               ? hn::LoadU(d, reinterpret_cast<const uint64_t*>(counters) + at)
                               : hn::Add(hn::Iota(d, 0), hn::Set(d, first + at));
      words[i] = {counter, hn::ShiftRight<32>(counter), hn::Zero(d), hn::Zero(d)};
    }
    auto even_key = hn::Set(d, key0), odd_key = hn::Set(d, key1);
    for (unsigned round = 0; round < scalar::kPhiloxRounds; ++round) {
#pragma GCC unroll 4
      for (auto& x : words) {
        const auto left =
            hn::MulEven(hn::BitCast(halves, x[0]), hn::Set(halves, scalar::kPhiloxFactor0));
        const auto right =
            hn::MulEven(hn::BitCast(halves, x[2]), hn::Set(halves, scalar::kPhiloxFactor1));
        x = {hn::Xor(hn::ShiftRight<32>(right), hn::Xor(x[1], even_key)), right,
             hn::Xor(hn::ShiftRight<32>(left), hn::Xor(x[3], odd_key)), left};
      }
      even_key = hn::Add(even_key, hn::Set(d, scalar::kPhiloxKeyStep0));
      odd_key = hn::Add(odd_key, hn::Set(d, scalar::kPhiloxKeyStep1));
    }
    const auto low = hn::Set(d, 0xFFFFFFFFU);
#pragma GCC unroll 4
    for (int i = 0; i < kVectors; ++i) {
      const auto& x = words[i];
      hn::StoreInterleaved2(hn::OrAnd(hn::ShiftLeft<32>(x[1]), x[0], low),
                            hn::OrAnd(hn::ShiftLeft<32>(x[3]), x[2], low), d,
                            reinterpret_cast<uint64_t*>(out + done + i * kStep));
    }
  }
  return done;
}
#endif

void draw(int32_t* out, int32_t key0, int32_t key1, const int64_t* counters, int64_t first,
          int64_t count) {
  int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  i = draw_vectors<2>(out, key0, key1, counters, first, i, count);
  i = draw_vectors<1>(out, key0, key1, counters, first, i, count);
#endif
  for (; i < count; i += 4) {
    const scalar::Words words =
        scalar::philox(key0, key1, counters != nullptr ? counters[i / 4] : first + i / 4);
    std::memcpy(out + i, &words, sizeof words);
  }
}

RandomFunction choose_random() { return draw; }

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace surefit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace surefit::cpu {

HWY_EXPORT(choose_rounding);
HWY_EXPORT(choose_sinusoid);
HWY_EXPORT(choose_division);
HWY_EXPORT(choose_quotients);
HWY_EXPORT(choose_reduce);
HWY_EXPORT(choose_copy);
HWY_EXPORT(choose_repeat);
HWY_EXPORT(choose_random);
HWY_EXPORT(target_name);

MapFunction map_function(ScalarOp op, DType from, DType to) {
  if ((op == ScalarOp::Mod || op == ScalarOp::FloorDivide) && held_as(from) == DType::Int32)
    return HWY_DYNAMIC_DISPATCH(choose_division)(op);
  if ((op == ScalarOp::Sin || op == ScalarOp::Cos) && held_as(from) == DType::Float32)
    return HWY_DYNAMIC_DISPATCH(choose_sinusoid)(op);
  const bool rounds = op == ScalarOp::Cast && held_as(from) == DType::Float32 && is_half(to);
  return rounds ? HWY_DYNAMIC_DISPATCH(choose_rounding)(to) : scalar_map_function(op, from, to);
}

ReduceFunction reduce_function(ScalarOp op, DType dtype, bool across) {
  return size_of(dtype) == 8 ? scalar_reduce_function(op, dtype, across)
                             : HWY_DYNAMIC_DISPATCH(choose_reduce)(op, dtype, across);
}

CopyFunction copy_function(DType dtype, bool storing) {
  return HWY_DYNAMIC_DISPATCH(choose_copy)(dtype, storing);
}
RepeatFunction repeat_function(DType dtype) { return HWY_DYNAMIC_DISPATCH(choose_repeat)(dtype); }
QuotientFunction quotient_function() { return HWY_DYNAMIC_DISPATCH(choose_quotients)(); }
RandomFunction random_function() { return HWY_DYNAMIC_DISPATCH(choose_random)(); }

std::string_view instruction_set() {
  const std::string_view name = HWY_DYNAMIC_DISPATCH(target_name)();
  return name.starts_with("AVX3") ? "AVX-512" : name;
}

}  // namespace surefit::cpu
#endif
