// Reshape, Permute, zero padding and cropping.

#include <algorithm>
#include <numeric>

#include "core/shape.h"
#include "nn/layers/arguments.h"
#include "surefit/ops.h"
#include "surefit/reshaping_layers.h"

namespace surefit {
namespace {

class ReshapeLayer : public UnaryLayer {
 public:
  ReshapeLayer(Shape target, const std::string& name)
      : UnaryLayer("Reshape", "reshape", name), target_(std::move(target)) {
    Shape known = target_;
    if (std::erase(known, -1) > 1) {
      refuse("only one size of target_shape can be -1, got {}", to_string(target_));
    }
    for (const std::int64_t size : known) checked_size(*this, "each size of target_shape", size);
    known_count_ = element_count(known);
  }

  std::string activation_after(const std::string& before) const override { return before; }

 private:
  Tensor call(const Tensor& x, CallContext& /*context*/) override {
    if (x.rank() == 0) refuse("expected input with a batch axis, got a scalar");
    const std::int64_t count = element_count(x.shape(), 1, x.shape().size());
    Shape shape = target_;
    std::ranges::replace(shape, std::int64_t{-1}, count / known_count_);
    if (element_count(shape) != count) {
      refuse("the samples of {} have {} elements, which do not fill target_shape {}",
             to_string(x.shape()), count, to_string(target_));
    }
    shape.insert(shape.begin(), x.dim(0));
    return with_mask(reshape(x, shape), {});
  }

  Config config() const override {
    return {{"target_shape", std::vector<int>(target_.begin(), target_.end())}};
  }

  Shape target_;
  std::int64_t known_count_;
};

class PermuteLayer : public UnaryLayer {
 public:
  PermuteLayer(std::vector<int> dims, const std::string& name)
      : UnaryLayer("Permute", "permute", name), dims_(std::move(dims)) {
    std::vector<int> axes(dims_.size());
    std::iota(axes.begin(), axes.end(), 1);
    if (dims_.size() >= kMaxRank || !std::ranges::is_permutation(dims_, axes)) {
      refuse("dims must hold each of 1 to {} once, got {}", std::min(dims_.size(), kMaxRank - 1),
             to_string(Shape(dims_.begin(), dims_.end())));
    }
  }

 private:
  Tensor call(const Tensor& x, CallContext& /*context*/) override {
    std::vector<int> order = dims_;
    order.insert(order.begin(), 0);
    if (x.rank() != std::ssize(order)) {
      refuse("expected input with {} axes, got {}", order.size(), to_string(x.shape()));
    }
    return with_mask(transpose(x, order), {});
  }

  Config config() const override { return {{"dims", dims_}}; }

  std::vector<int> dims_;
};

class ZeroPaddingLayer : public UnaryLayer {
 public:
  ZeroPaddingLayer(const std::vector<Margins>& margins, const std::string& name)
      : UnaryLayer(fmt::format("ZeroPadding{}D", margins.size()),
                   fmt::format("zero_padding{}d", margins.size()), name),
        margins_(margins) {
    for (const auto& [before, after] : margins) {
      checked_size(*this, "padding", before, 0);
      checked_size(*this, "padding", after, 0);
    }
  }

 private:
  Tensor call(const Tensor& x, CallContext& /*context*/) override {
    require_spatial(*this, x.shape(), static_cast<int>(margins_.size()));
    std::vector<Margins> widths(x.rank());
    std::ranges::copy(margins_, widths.begin() + 1);
    return with_mask(pad(x, widths), {});
  }

  Config config() const override {
    std::vector<Shape> pairs;
    for (const auto& [before, after] : margins_) pairs.push_back({before, after});
    return {{"padding", pairs.size() == 1 ? Description::Value(pairs[0]) : pairs},
            {"data_format", std::string("channels_last")}};
  }

  std::vector<Margins> margins_;
};

class CroppingLayer : public UnaryLayer {
 public:
  CroppingLayer(const std::vector<Margins>& margins, const std::string& name)
      : UnaryLayer("Cropping2D", "cropping2d", name) {
    for (const auto& [before, after] : margins) {
      margins_.push_back(
          {checked_size(*this, "cropping", before, 0), checked_size(*this, "cropping", after, 0)});
    }
  }

 private:
  Tensor call(const Tensor& x, CallContext& /*context*/) override {
    require_spatial(*this, x.shape(), 2);
    std::vector<Slice> slices(1);
    for (const Shape& margins : margins_) {
      const std::int64_t end = x.shape()[slices.size()] - margins[1];
      if (end <= margins[0]) {
        refuse("cropping {} and {} leaves nothing of axis {} of {}", margins[0], margins[1],
               slices.size(), to_string(x.shape()));
      }
      slices.push_back({margins[0], end});
    }
    return with_mask(slice(x, slices), {});
  }

  Config config() const override {
    return {{"cropping", margins_}, {"data_format", std::string("channels_last")}};
  }

  std::vector<Shape> margins_;
};

}  // namespace

Reshape::Reshape(const Shape& target_shape, const LayerOptions& options)
    : Layer(std::make_shared<ReshapeLayer>(target_shape, options.name)) {}

Permute::Permute(const std::vector<int>& dims, const LayerOptions& options)
    : Layer(std::make_shared<PermuteLayer>(dims, options.name)) {}

ZeroPadding1D::ZeroPadding1D(std::int64_t padding, const LayerOptions& options)
    : ZeroPadding1D(Margins(padding, padding), options) {}

ZeroPadding1D::ZeroPadding1D(const Margins& steps, const LayerOptions& options)
    : Layer(std::make_shared<ZeroPaddingLayer>(std::vector{steps}, options.name)) {}

ZeroPadding2D::ZeroPadding2D(std::int64_t padding, const LayerOptions& options)
    : ZeroPadding2D(Margins(padding, padding), Margins(padding, padding), options) {}

ZeroPadding2D::ZeroPadding2D(const Margins& height, const Margins& width,
                             const LayerOptions& options)
    : Layer(std::make_shared<ZeroPaddingLayer>(std::vector{height, width}, options.name)) {}

Cropping2D::Cropping2D(std::int64_t cropping, const LayerOptions& options)
    : Cropping2D(Margins(cropping, cropping), Margins(cropping, cropping), options) {}

Cropping2D::Cropping2D(const Margins& height, const Margins& width, const LayerOptions& options)
    : Layer(std::make_shared<CroppingLayer>(std::vector{height, width}, options.name)) {}

}  // namespace surefit
