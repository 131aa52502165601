#include "ops/windows.h"

#include <algorithm>

#include "core/errors.h"
#include "ir/dispatch.h"
#include "ops/layout.h"
#include "ops/records.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

constexpr std::int64_t kLargestSize = std::int64_t{1} << 24;

}  // namespace

SUREFIT_OP(
    kIm2col, .name = "windows", .kind = OpKind::View, .infer = shape_from<WindowAttrs>,
    .gradient = no_gradient, .view = [](const Shape& input, const Attrs& attrs) {
      const Sliding& sliding = attrs.as<WindowAttrs>().sliding;
      const Ints strides = contiguous_strides(input);
      Ints between = sliding.strides;
      Ints within = sliding.dilations;
      for (std::size_t axis = 0; axis < sliding.rank(); ++axis) {
        between[axis] *= strides[axis + 1];
        within[axis] *= strides[axis + 1];
      }
      return StridedView{joined({{strides[0]}, between, within, {1}})};
    });

namespace {

Ints tap_starts(const Sliding& sliding, std::int64_t tap) {
  Ints starts(sliding.rank() + 2, 0);
  for (std::size_t axis = sliding.rank(); axis-- > 0; tap /= sliding.taps[axis]) {
    starts[axis + 1] = tap % sliding.taps[axis] * sliding.dilations[axis];
  }
  return starts;
}

}  // namespace

std::size_t spatial_rank(std::string_view operation, const Shape& shape) {
  if (shape.size() < 3 || shape.size() > 5) {
    fail("{}: expected [batch, one to three spatial axes, channels], got {}", operation,
         to_string(shape));
  }
  return shape.size() - 2;
}

Ints per_axis(std::string_view operation, std::string_view what, const Shape& sizes,
              std::size_t rank, std::int64_t least) {
  const bool in_range = std::all_of(sizes.begin(), sizes.end(), [&](std::int64_t size) {
    return size >= least && size <= kLargestSize;
  });
  if ((sizes.size() != 1 && sizes.size() != rank) || !in_range) {
    fail("{}: {} must be one number, or one for each of the {} spatial axes, from {} to {}; got {}",
         operation, what, rank, least, kLargestSize, to_string(sizes));
  }
  return sizes.size() == rank ? sizes : Ints(rank, sizes[0]);
}

Ints spatial_sizes(const Shape& shape) { return {shape.begin() + 1, shape.end() - 1}; }

Shape joined(std::initializer_list<Ints> parts) {
  Shape shape;
  for (const Ints& part : parts) shape.insert(shape.end(), part.begin(), part.end());
  return shape;
}

Ints Sliding::spans() const {
  Ints result;
  for (std::size_t axis = 0; axis < rank(); ++axis)
    result.push_back((count[axis] - 1) * strides[axis] + reach(axis));
  return result;
}

Sliding Sliding::over(std::string_view operation, const Shape& x, const Shape& taps,
                      const Shape& strides, const Shape& dilations, Padding padding) {
  const std::size_t rank = spatial_rank(operation, x);
  Sliding sliding{per_axis(operation, "the window", taps, rank),
                  per_axis(operation, "strides", strides, rank),
                  per_axis(operation, "dilations", dilations, rank)};
  sliding.padding = padding;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const std::int64_t size = x[axis + 1];
    const std::int64_t reach = sliding.reach(axis);
    const std::int64_t stride = sliding.strides[axis];
    if (size < (padding == Padding::Valid ? reach : 1)) {
      fail(
          "{}: a window that spans {} does not fit axis {} of {}; use a smaller one, or same "
          "padding",
          operation, reach, axis + 1, to_string(x));
    }
    const std::int64_t count =
        padding == Padding::Valid ? (size - reach) / stride + 1 : ceil_div(size, stride);
    const std::int64_t lacking = std::max<std::int64_t>((count - 1) * stride + reach - size, 0);
    sliding.count.push_back(count);
    sliding.before.push_back(padding == Padding::Causal ? reach - 1 : lacking / 2);
  }
  return sliding;
}

void Sliding::list(AttrWriter& write) const {
  write("taps", taps);
  write("strides", strides);
  write("dilations", dilations);
  write("before", before);
  write("count", count);
}

Tensor pad_or_crop(const Tensor& x, const Ints& before, const Ints& sizes) {
  std::vector<Slice> kept(1);
  Ints starts{0};
  for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
    kept.push_back({std::max<std::int64_t>(-before[axis], 0),
                    std::max<std::int64_t>(sizes[axis] - before[axis], 0)});
    starts.push_back(std::max<std::int64_t>(before[axis], 0));
  }
  starts.push_back(0);
  return spread(slice(x, kept), joined({{x.dim(0)}, sizes, {x.dim(-1)}}), starts,
                Ints(starts.size(), 1));
}

Tensor unpad(const Tensor& padded_input, Ints before, const Ints& sizes) {
  for (std::int64_t& position : before) position = -position;
  return pad_or_crop(padded_input, before, sizes);
}

Tensor tap_of(const Tensor& padded_input, const Sliding& sliding, std::int64_t tap) {
  return strided_slice(padded_input,
                       joined({{padded_input.dim(0)}, sliding.count, {padded_input.dim(-1)}}),
                       tap_starts(sliding, tap), joined({{1}, sliding.strides, {1}}));
}

Tensor im2col_view(const Tensor& padded_input, const Sliding& sliding) {
  return invoke(
      kIm2col, {padded_input},
      WindowAttrs{
          sliding,
          joined({{padded_input.dim(0)}, sliding.count, sliding.taps, {padded_input.dim(-1)}})});
}

}  // namespace surefit
