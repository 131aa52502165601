// Pooling over windows, and over whole samples.

#include "nn/layers/arguments.h"
#include "ops/promotion.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

struct Pool {
  std::string_view title;
  std::string_view stem;
  Tensor (*windows)(const Tensor&, const Shape&, const PoolOptions&);
  Tensor (*whole)(const Tensor&, const Axes&, bool);
  bool reads_mask;
};
constexpr Pool kMax{"Max", "max", max_pool, max, false};
constexpr Pool kAverage{"Average", "average", average_pool, mean, true};

class PoolingLayer : public UnaryLayer {
 public:
  PoolingLayer(const Pool& pool, int rank, const Sizes& pool_size, const PoolingOptions& options)
      : UnaryLayer(fmt::format("{}Pooling{}D", pool.title, rank),
                   fmt::format("{}_pooling{}d", pool.stem, rank), options.name),
        pool_(pool),
        rank_(rank),
        window_(per_axis(*this, "pool_size", pool_size, rank)),
        options_{per_axis(*this, "strides", options.strides.value_or(pool_size), rank),
                 padding_named(*this, options.padding)} {}

 private:
  Tensor call(const Tensor& x, CallContext& /*context*/) override {
    require_spatial(*this, x.shape(), rank_);
    if (options_.padding == Padding::Valid)
      require_room(*this, x.shape(), window_, Shape(rank_, 1));
    return pool_.windows(as_float32(x), window_, options_);
  }

  Config config() const override {
    return {{"pool_size", window_},
            {"strides", options_.strides},
            {"padding", name_of(options_.padding)},
            {"data_format", std::string("channels_last")}};
  }

  Pool pool_;
  int rank_;
  Shape window_;
  PoolOptions options_;
};

class GlobalPoolingLayer : public UnaryLayer {
 public:
  GlobalPoolingLayer(const Pool& pool, int rank, const GlobalPoolingOptions& options)
      : UnaryLayer(fmt::format("Global{}Pooling{}D", pool.title, rank),
                   fmt::format("global_{}_pooling{}d", pool.stem, rank), options.name),
        pool_(pool),
        rank_(rank),
        keep_dims_(options.keepdims) {}

 private:
  Tensor call(const Tensor& x, CallContext& /*context*/) override {
    require_spatial(*this, x.shape(), rank_);
    const Tensor mask = mask_of(x);
    if (!mask.defined() || !pool_.reads_mask || rank_ != 1) {
      return pool_.whole(as_float32(x), rank_ == 1 ? Axes{1} : Axes{1, 2}, keep_dims_);
    }
    if (mask.rank() != 2) refuse("expected a mask [batch, steps], got {}", to_string(mask.shape()));
    const Tensor real = expand_dims(mask, -1);
    return sum(where(real, as_float32(x), 0.0), 1, keep_dims_) /
           maximum(sum(cast(real, DType::Float32), 1, keep_dims_), 1.0);
  }

  Config config() const override {
    return {{"keepdims", keep_dims_}, {"data_format", std::string("channels_last")}};
  }

  Pool pool_;
  int rank_;
  bool keep_dims_;
};

}  // namespace

MaxPooling1D::MaxPooling1D(const Sizes& pool_size, const PoolingOptions& options)
    : Layer(std::make_shared<PoolingLayer>(kMax, 1, pool_size, options)) {}

MaxPooling2D::MaxPooling2D(const Sizes& pool_size, const PoolingOptions& options)
    : Layer(std::make_shared<PoolingLayer>(kMax, 2, pool_size, options)) {}

AveragePooling1D::AveragePooling1D(const Sizes& pool_size, const PoolingOptions& options)
    : Layer(std::make_shared<PoolingLayer>(kAverage, 1, pool_size, options)) {}

AveragePooling2D::AveragePooling2D(const Sizes& pool_size, const PoolingOptions& options)
    : Layer(std::make_shared<PoolingLayer>(kAverage, 2, pool_size, options)) {}

GlobalMaxPooling1D::GlobalMaxPooling1D(const GlobalPoolingOptions& options)
    : Layer(std::make_shared<GlobalPoolingLayer>(kMax, 1, options)) {}

GlobalMaxPooling2D::GlobalMaxPooling2D(const GlobalPoolingOptions& options)
    : Layer(std::make_shared<GlobalPoolingLayer>(kMax, 2, options)) {}

GlobalAveragePooling1D::GlobalAveragePooling1D(const GlobalPoolingOptions& options)
    : Layer(std::make_shared<GlobalPoolingLayer>(kAverage, 1, options)) {}

GlobalAveragePooling2D::GlobalAveragePooling2D(const GlobalPoolingOptions& options)
    : Layer(std::make_shared<GlobalPoolingLayer>(kAverage, 2, options)) {}

}  // namespace surefit
