#include "backend/cpu/cell_rows.h"

#include <algorithm>
#include <array>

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
constexpr auto kFloatLanes = static_cast<int64_t>(hn::MaxLanes(Tag<float>()));

HWY_INLINE Real real_exp(Real x) { return vector_exp(x); }
HWY_INLINE Real real_expm1(Real x) { return vector_expm1(x); }
HWY_INLINE Real real_tanh(Real x) { return vector_tanh(x); }
HWY_INLINE Real if_positive(Real x, Real then, Real otherwise) {
  return hn::IfThenElse(hn::Gt(x, splat(0)), then, otherwise);
}

#define SUREFIT_CELL inline
#include "backend/cell_math.h"

/// Moves a whole vector, or at the end of a row only `count` elements.
struct Lanes {
  int64_t first, count;

  Real load(const float* row) const {
    if (count == kFloatLanes) return hn::LoadU(Tag<float>(), row + first);
    std::array<float, kFloatLanes> padded{};
    std::copy_n(row + first, count, padded.begin());
    return hn::LoadU(Tag<float>(), padded.data());
  }

  void store(Real value, float* row) const {
    if (count == kFloatLanes) return hn::StoreU(value, Tag<float>(), row + first);
    std::array<float, kFloatLanes> padded{};
    hn::StoreU(value, Tag<float>(), padded.data());
    std::copy_n(padded.begin(), count, row + first);
  }
};

template <int kCell>
CellStep<kCell> step_for(const RecurrenceSize& size) {
  return {static_cast<int>(size.activation), static_cast<int>(size.gate_activation)};
}

template <int kCell>
HWY_FLATTEN void forward_row(const RecurrenceSize& size, const ForwardRow& row, int64_t count) {
  using Step = CellStep<kCell>;
  const Step step = step_for<kCell>(size);
  const int64_t units = size.units;
  for (int64_t first = 0; first < count; first += kFloatLanes) {
    const Lanes at{first, std::min(kFloatLanes, count - first)};
    Real projected[Step::kGates];
    Real product[Step::kGates];
    Real saved[Step::kSaved];
    for (int gate = 0; gate < Step::kGates; ++gate) {
      projected[gate] = at.load(row.projected + gate * units);
      product[gate] = at.load(row.product + gate * row.product_spacing);
      product[gate] = product[gate] + at.load(row.bias + gate * units);
    }
    Real h = at.load(row.h);
    Real c = at.load(row.c);
    step.forward(projected, product, saved, h, c);
    for (int i = 0; i < Step::kSaved; ++i) at.store(saved[i], row.saved + i * units);
    at.store(h, row.h);
    at.store(c, row.c);
  }
}

template <int kCell>
HWY_FLATTEN void backward_row(const RecurrenceSize& size, const BackwardRow& row) {
  using Step = CellStep<kCell>;
  const Step step = step_for<kCell>(size);
  const int64_t units = size.units;
  for (int64_t first = 0; first < units; first += kFloatLanes) {
    const Lanes at{first, std::min(kFloatLanes, units - first)};
    Real saved[Step::kSaved];
    Real of_projected[Step::kGates];
    Real of_product[Step::kGates];
    for (int i = 0; i < Step::kSaved; ++i) saved[i] = at.load(row.saved + i * units);
    Real of_h = at.load(row.of_h);
    Real of_c = at.load(row.of_c);
    step.backward(saved, of_projected, of_product, of_h, of_c);
    for (int gate = 0; gate < Step::kGates; ++gate) {
      at.store(of_projected[gate], row.of_projected + gate * units);
      if (kCell == kGruCell) at.store(of_product[gate], row.of_product + gate * units);
    }
    at.store(of_h, row.of_h);
    at.store(of_c, row.of_c);
  }
}

CellRows choose_cell(Cell cell) {
  if (cell == Cell::Simple) return {forward_row<kSimpleCell>, backward_row<kSimpleCell>};
  if (cell == Cell::Lstm) return {forward_row<kLstmCell>, backward_row<kLstmCell>};
  return {forward_row<kGruCell>, backward_row<kGruCell>};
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
