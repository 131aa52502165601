#include "core/dtypes.h"
#include "core/errors.h"
#include "ir/dispatch.h"
#include "ops/layout.h"
#include "ops/promotion.h"
#include "ops/records.h"
#include "surefit/ops.h"

namespace surefit {

SUREFIT_OP(
    kMatmul, .name = "matmul", .kind = OpKind::Matmul,
    .infer =
        [](const Types& inputs, const Attrs&) {
          TensorType result = inputs[0];
          result.shape.back() = inputs[1].shape.back();
          return Types{result};
        },
    .gradient =
        [](const GradArgs& a) {
          return a.each([&] { return matmul(a.upstream(), swap_last(a.input(1))); },
                        [&] { return matmul(swap_last(a.input(0)), a.upstream()); });
        });

constexpr OpDef kTiledMatmul{
    .name = "tiled_matmul",
    .kind = OpKind::Matmul,
    .infer =
        [](const Types& inputs, const Attrs& attrs) {
          return Types{{kMatmul.infer(inputs, attrs)[0].shape, attrs.as<CastAttrs>().dtype}};
        },
    .gradient = no_gradient};

namespace {

Shape leading(const Tensor& x) { return {x.shape().begin(), x.shape().end() - 2}; }

Shape with_matrix(Shape batch, std::int64_t rows, std::int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

/// Both operands have the same dtype and at least two axes.
Tensor multiply_matrices(const Tensor& a, const Tensor& b) {
  const std::int64_t m = a.dim(-2);
  const std::int64_t k = a.dim(-1);
  const std::int64_t n = b.dim(-1);
  const Shape batch = broadcast_shapes("matmul", leading(a), leading(b));
  if (element_count(leading(b)) == 1) {
    // One tall product, whose gradient for `b` needs no sum over the batch.
    const Tensor tall =
        invoke(kMatmul, {reshape(a, {element_count(batch) * m, k}), reshape(b, {k, n})});
    return reshape(tall, with_matrix(batch, m, n));
  }
  return invoke(kMatmul, {broadcast_to(a, with_matrix(batch, m, k)),
                          broadcast_to(b, with_matrix(batch, k, n))});
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  if (a.rank() == 0 || b.rank() == 0) {
    fail("matmul: a scalar is not a matrix: left is {}, right is {}", to_string(a.shape()),
         to_string(b.shape()));
  }
  if (a.dim(-1) != b.dim(b.rank() == 1 ? 0 : -2)) {
    fail("matmul: inner sizes differ: left is {}, right is {}", to_string(a.shape()),
         to_string(b.shape()));
  }
  const DType common = common_dtype({a, b});
  const DType dtype = held_as(common) == DType::Int32 ? DType::Int32 : common;
  Tensor result = multiply_matrices(cast(a.rank() == 1 ? expand_dims(a, 0) : a, dtype),
                                    cast(b.rank() == 1 ? expand_dims(b, 1) : b, dtype));
  if (a.rank() == 1) result = squeeze(result, -2);
  return b.rank() == 1 ? squeeze(result, -1) : result;
}

}  // namespace surefit
