#include "backend/cpu/strip_loop.h"

#include <type_traits>

#include "core/dtypes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/strip_loop.cpp"
#include <hwy/foreach_target.h>
// These come after foreach_target.h, which compiles this file once for each instruction set.
#include <hwy/highway.h>

#include "backend/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace surefit::cpu::HWY_NAMESPACE {
namespace {

using std::int32_t;
using std::int64_t;
using Registers = const void* const*;

// Eight is how many vectors x86-64 and AArch64 pass in registers. They hold floats as their bits.
using Handler = void (*)(const StripOp* strip_op, Registers registers, int64_t point, Ints, Ints,
                         Ints, Ints, Ints, Ints, Ints, Ints);

StripFunction erased(Handler handler) { return reinterpret_cast<StripFunction>(handler); }
HWY_INLINE Handler handler_of(const StripOp* strip_op) {
  return reinterpret_cast<Handler>(strip_op->function);
}

template <Form kForm>
struct Operand {
  const int32_t* first = nullptr;

  HWY_INLINE Operand(const StripOp* strip_op, int which, Registers registers, int64_t point) {
    if constexpr (kForm == Form::Array || kForm == Form::Scalar)
      first = static_cast<const int32_t*>(registers[strip_op->registers[which]]);
    if constexpr (kForm == Form::Array) first += point & strip_op->masks[which];
  }

  HWY_INLINE Ints vector(int64_t number, Ints held) const {
    if constexpr (kForm == Form::Array) return hn::LoadU(Tag<int32_t>(), first + number * kLanes);
    if constexpr (kForm == Form::Scalar) return hn::Set(Tag<int32_t>(), *first);
    return held;
  }
};

template <ScalarOp kOp, class T>
struct Operation {
  static HWY_INLINE Ints of(Ints a, Ints b, Ints c) {
    const Tag<T> d;
    if constexpr (kOp == ScalarOp::Select) {
      return hn::IfThenElse(hn::Eq(a, hn::Zero(d)), c, b);
    } else {
      return hn::BitCast(Tag<int32_t>(), compute<kOp, T>(hn::BitCast(d, a), hn::BitCast(d, b)));
    }
  }
};

struct Take {
  static HWY_INLINE Ints of(Ints a, Ints /*b*/, Ints /*c*/) { return a; }
};

template <class Function, Form kA, Form kB = Form::Absent, Form kC = Form::Absent>
void apply(const StripOp* strip_op, Registers registers, int64_t point, Ints v0, Ints v1, Ints v2,
           Ints v3, Ints v4, Ints v5, Ints v6, Ints v7) {
  const Operand<kA> a(strip_op, 0, registers, point);
  const Operand<kB> b(strip_op, kA == Form::Held ? 0 : 1, registers, point);
  const Operand<kC> c(strip_op, 1, registers, point);
  const auto at = [&](int64_t i, Ints held) HWY_ATTR __attribute__((always_inline)) {
    return Function::of(a.vector(i, held), b.vector(i, held), c.vector(i, held));
  };
  handler_of(strip_op + 1)(strip_op + 1, registers, point, at(0, v0), at(1, v1), at(2, v2),
                           at(3, v3), at(4, v4), at(5, v5), at(6, v6), at(7, v7));
}

template <class... Vectors>
HWY_INLINE void store_all(int32_t* to, Vectors... vectors) {
  ((hn::StoreU(vectors, Tag<int32_t>(), to), to += kLanes), ...);
}

void put(const StripOp* strip_op, Registers registers, int64_t point, Ints v0, Ints v1, Ints v2,
         Ints v3, Ints v4, Ints v5, Ints v6, Ints v7) {
  store_all(const_cast<int32_t*>(Operand<Form::Array>(strip_op, 0, registers, point).first), v0, v1,
            v2, v3, v4, v5, v6, v7);
  handler_of(strip_op + 1)(strip_op + 1, registers, point, v0, v1, v2, v3, v4, v5, v6, v7);
}

void stop(const StripOp*, Registers, int64_t, Ints, Ints, Ints, Ints, Ints, Ints, Ints, Ints) {}

void run(const StripOp* strip_ops, Registers registers, int64_t begin, int64_t end) {
  const Ints none = hn::Zero(Tag<int32_t>());
  for (int64_t point = begin; point < end; point += 8 * kLanes)
    handler_of(strip_ops)(strip_ops, registers, point, none, none, none, none, none, none, none,
                          none);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  // Compilers leave this out around calls that pass vectors, and all SSE code is slow without it.
  _mm256_zeroupper();
#endif
}

template <class T, ScalarOp... kOps>
Handler unary(ScalarOp op) {
  Handler found = nullptr;
  ((found = op == kOps ? apply<Operation<kOps, T>, Form::Held> : found), ...);
  return found;
}

/// With the first operand held, or with `kReversed` the second.
template <class T, bool kReversed, ScalarOp... kOps>
Handler binary(ScalarOp op, Form other) {
  using enum Form;
  Handler found = nullptr;
  ((found = op != kOps ? found : other == Array ? apply < Operation<kOps, T>,
    kReversed ? Array : Held, kReversed ? Held : Array > : apply < Operation<kOps, T>,
    kReversed ? Scalar : Held, kReversed ? Held : Scalar >),
   ...);
  return found;
}

Handler select(const Forms& forms) {
  using enum Form;
  Handler found = nullptr;
  const auto offer = [&]<Form kA, Form kB, Form kC> {
    if (forms == Forms{kA, kB, kC}) found = apply<Operation<ScalarOp::Select, int32_t>, kA, kB, kC>;
  };
  const auto offer_with = [&]<Form kOther> {
    offer.template operator()<Held, Array, kOther>();
    offer.template operator()<Held, Scalar, kOther>();
    offer.template operator()<Array, Held, kOther>();
    offer.template operator()<Array, kOther, Held>();
  };
  offer_with.template operator()<Array>();
  offer_with.template operator()<Scalar>();
  return found;
}

Handler find_handler(ScalarOp op, DType from, DType to, const Forms& forms) {
  using enum ScalarOp;
  const bool is_float = from == DType::Float32;
  if (op == Select) return select(forms);
  if (op == Cast && from == to) return apply<Take, Form::Held>;
  if (op == Cast && to != (is_float ? DType::Int32 : DType::Float32)) return nullptr;
  if (forms[1] == Form::Absent) {
    return is_float ? unary<float, Negate, Abs, Sqrt, Exp, Expm1, Log, Log1p, Tanh, Erf, Floor,
                            Ceil, Round, Cast>(op)
                    : unary<int32_t, Negate, Abs, Cast>(op);
  }
  const bool commutes =
      op == Add || op == Multiply || op == Equal || op == NotEqual || op == And || op == Or;
  const Form other = forms[forms[0] == Form::Held ? 1 : 0];
  if (forms[0] != Form::Held && !commutes)
    return is_float ? binary<float, true, Subtract, Divide, Less>(op, other) : nullptr;
  return is_float ? binary<float, false, Add, Subtract, Multiply, Divide, Equal, NotEqual, Less,
                           LessEqual, Maximum, Minimum>(op, other)
                  : binary<int32_t, false, Add, Subtract, Multiply, Equal, NotEqual, Less,
                           LessEqual, Maximum, Minimum, And, Or, ShiftRight>(op, other);
}

StripFunction operation(ScalarOp op, DType from, DType to, const Forms& forms) {
  return size_of(held_as(from)) == 4 ? erased(find_handler(op, held_as(from), to, forms)) : nullptr;
}

StripFunctions choose_strip_loop() {
  return {operation,
          erased(apply<Take, Form::Array>),
          erased(apply<Take, Form::Scalar>),
          erased(put),
          erased(stop),
          run};
}

}  // namespace
}  // namespace surefit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace surefit::cpu {

HWY_EXPORT(choose_strip_loop);

StripFunctions strip_functions() { return HWY_DYNAMIC_DISPATCH(choose_strip_loop)(); }

}  // namespace surefit::cpu
#endif
