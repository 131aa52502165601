#include "backend/cpu/cell_rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/cell_rows.cpp"
#include <hwy/foreach_target.h>
// These come after foreach_target.h, which compiles this file once for each instruction set.
#include <hwy/highway.h>

#include "backend/cpu/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace surefit::cpu::HWY_NAMESPACE {
namespace {

using std::int64_t;
using Real = Floats;

// It has long been 0 or 1 at these bounds.
HWY_INLINE Real real_sigmoid(Real x) {
  return splat(1) / (splat(1) + keep_nan(x, bounded_exp(clamped(splat(0) - x, -86, 88))));
}
HWY_INLINE Real real_expm1(Real x) { return vector_expm1(x); }
HWY_INLINE Real real_tanh(Real x) { return vector_tanh(x); }
HWY_INLINE Real if_positive(Real x, Real then, Real otherwise) {
  return hn::IfThenElse(hn::Gt(x, splat(0)), then, otherwise);
}

#define SUREFIT_CELL inline
#include "backend/cell_math.h"

/// Moves a whole vector, or at the end of a row only `count` elements.
template <bool kWhole>
struct Lanes {
  int64_t first, count;

  Real load(const float* row) const {
    return kWhole ? hn::LoadU(Tag<float>(), row + first) : load_first(row + first, count);
  }
  void store(Real value, float* row) const {
    kWhole ? hn::StoreU(value, Tag<float>(), row + first) : store_first(value, row + first, count);
  }
};

/// Calls `visit(step, lanes)` for each vector of a row. Keras's default activations get a loop of
/// their own, with no choice in it.
template <int kCell, class Visit>
HWY_INLINE void for_each_vector(const RecurrenceSize& size, int64_t count, const Visit& visit) {
  const CellStep<kCell> step{static_cast<int>(size.activation),
                             static_cast<int>(size.gate_activation)};
  int64_t first = 0;
  if (step.activation == kTanh && step.gate_activation == kSigmoid) {
    for (; first + kLanes <= count; first += kLanes)
      visit(CellStep<kCell>{kTanh, kSigmoid}, Lanes<true>{first, kLanes});
  }
  for (; first + kLanes <= count; first += kLanes) visit(step, Lanes<true>{first, kLanes});
  if (first < count) visit(step, Lanes<false>{first, count - first});
}

template <int kCell>
void forward_row(const RecurrenceSize& size, const ForwardRow& given, int64_t count) {
  using Step = CellStep<kCell>;
  const int64_t units = size.units;
  const ForwardRow row = given;  // A copy, which the stores below cannot be taken to change.
  for_each_vector<kCell>(size, count, [&](const Step& step, const auto& at) HWY_ATTR HWY_FLATTEN {
    Real projected[Step::kGates];
    Real product[Step::kGates];
    Real saved[Step::kSaved];
    for (int gate = 0; gate < Step::kGates; ++gate) {
      projected[gate] = at.load(row.projected + gate * units);
      product[gate] = at.load(row.product + gate * row.product_spacing);
      product[gate] = product[gate] + at.load(row.bias + gate * units);
    }
    Real h = at.load(row.h);
    Real c = kCell == kLstmCell ? at.load(row.c) : h;
    step.forward(projected, product, saved, h, c);
    for (int i = 0; i < Step::kSaved; ++i) at.store(saved[i], row.saved + i * units);
    at.store(h, row.h);
    at.store(h, row.sequence);
    if (kCell == kLstmCell) at.store(c, row.c);
  });
}

template <int kCell>
void backward_row(const RecurrenceSize& size, const BackwardRow& given) {
  using Step = CellStep<kCell>;
  const int64_t units = size.units;
  const BackwardRow row = given;
  for_each_vector<kCell>(size, units, [&](const Step& step, const auto& at) HWY_ATTR HWY_FLATTEN {
    Real saved[Step::kSaved];
    Real of_projected[Step::kGates];
    Real of_product[Step::kGates];
    for (int i = 0; i < Step::kSaved; ++i) saved[i] = at.load(row.saved + i * units);
    Real of_h = at.load(row.of_h);
    if (row.of_sequence != nullptr) of_h = of_h + at.load(row.of_sequence);
    Real of_c = kCell == kLstmCell ? at.load(row.of_c) : of_h;
    step.backward(saved, of_projected, of_product, of_h, of_c);
    for (int gate = 0; gate < Step::kGates; ++gate) {
      at.store(of_projected[gate], row.of_projected + gate * units);
      if (kCell == kGruCell) at.store(of_product[gate], row.of_product + gate * units);
    }
    at.store(of_h, row.of_h);
    if (kCell == kLstmCell) at.store(of_c, row.of_c);
  });
}

void scale_row(float* out, const float* in, const float* factors, int64_t count, bool adds) {
  const auto visit = [&](const auto& at) HWY_ATTR HWY_FLATTEN {
    const Real scaled = at.load(in) * at.load(factors);
    at.store(adds ? at.load(out) + scaled : scaled, out);
  };
  int64_t first = 0;
  for (; first + kLanes <= count; first += kLanes) visit(Lanes<true>{first, kLanes});
  if (first < count) visit(Lanes<false>{first, count - first});
}

template <int kCell>
CellRows rows_of() {
  return {forward_row<kCell>, backward_row<kCell>, scale_row};
}

CellRows choose_cell(Cell cell) {
  if (cell == Cell::Simple) return rows_of<kSimpleCell>();
  return cell == Cell::Lstm ? rows_of<kLstmCell>() : rows_of<kGruCell>();
}

}  // namespace
}  // namespace surefit::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace surefit::cpu {

HWY_EXPORT(choose_cell);

CellRows cell_rows(Cell cell) { return HWY_DYNAMIC_DISPATCH(choose_cell)(cell); }

}  // namespace surefit::cpu
#endif
