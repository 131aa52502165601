#pragma once

// What convolution and pooling share: windows that slide over the spatial axes of a tensor
// [batch, spatial..., channels].

#include <string_view>

#include "ir/op_def.h"
#include "surefit/window_ops.h"

namespace surefit {

/// Each list has one entry for each spatial axis. Tap k of window i is at
/// `i * stride + k * dilation - before`; positions outside the tensor are padding.
struct Sliding {
  Ints taps, strides, dilations, before, count;
  /// How `before` and `count` came about, which is what holds for an input of another size.
  Padding padding = Padding::Valid;

  std::size_t rank() const { return taps.size(); }
  /// From a window's first tap to its last, inclusive.
  std::int64_t reach(std::size_t axis) const { return (taps[axis] - 1) * dilations[axis] + 1; }
  /// From the first window's first tap to the last one's last, for each axis.
  Ints spans() const;

  /// Checks the sizes that a user gave, and places the windows on `x`.
  static Sliding over(std::string_view operation, const Shape& x, const Shape& taps,
                      const Shape& strides, const Shape& dilations, Padding padding);

  void list(AttrWriter& write) const;
};

/// The attributes of an operation over windows.
struct WindowAttrs {
  Sliding sliding;
  Shape shape;  ///< Of the result.

  void list(AttrWriter& write) const {
    sliding.list(write);
    write("shape", shape);
  }
};

/// Throws unless `shape` has one to three spatial axes, and returns how many.
std::size_t spatial_rank(std::string_view operation, const Shape& shape);
/// `sizes` with one entry for each spatial axis, each at least `least`.
Ints per_axis(std::string_view operation, std::string_view what, const Shape& sizes,
              std::size_t rank, std::int64_t least = 1);

Ints spatial_sizes(const Shape& shape);
Shape joined(std::initializer_list<Ints> parts);

/// `x` padded with zeros or cut along its spatial axes to `sizes`, with its first element at
/// `before`.
Tensor pad_or_crop(const Tensor& x, const Ints& before, const Ints& sizes);
/// The reverse: what lies in `padded_input` from `before` on, padded or cut to `sizes`.
Tensor unpad(const Tensor& padded_input, Ints before, const Ints& sizes);

/// Views of a tensor that is padded or cropped to the windows' spans. `tap` counts in row-major
/// order.
Tensor tap_of(const Tensor& padded_input, const Sliding& sliding, std::int64_t tap);
/// [batch, count..., taps..., channels]. It has no gradient: only expansions use it.
Tensor im2col_view(const Tensor& padded_input, const Sliding& sliding);

}  // namespace surefit
