#include "train/row_source.h"

#include <algorithm>
#include <utility>

#include "core/tensor_impl.h"
#include "surefit/random.h"

namespace surefit {
namespace {

class RowSource final : public BatchSource {
 public:
  RowSource(Rows rows, const Batching& batching)
      : rows_(std::move(rows)),
        batching_(batching),
        span_(batching.span_of(batching.first_epoch, rows_.count)) {
    for (Tensor& array : rows_.arrays) array = transfer(array, Device::cpu());
  }

  std::optional<std::int64_t> count() const override { return span_.count; }

  std::vector<BatchType> expected() const override {
    std::vector<BatchType> types;
    const std::int64_t rest = rows_.count % batching_.batch_size;
    if (rest < rows_.count) types.push_back(type_for(batching_.batch_size));
    if (rest > 0) types.push_back(type_for(rest));
    return types;
  }

  void begin(std::int64_t epoch) override {
    span_ = batching_.span_of(epoch, rows_.count);
    skipped_ = 0;
    if (!batching_.shuffle_seed) return;
    const random::Generator keys(*batching_.shuffle_seed);
    keys.state().assign_add(Tensor::from<std::int32_t>({0, static_cast<std::int32_t>(span_.pass)}));
    order_ = random::permutation(keys.next(), rows_.count).to_vector<std::int32_t>();
  }

  std::int64_t skip(std::int64_t count) override { return skipped_ = count; }

  void produce(BatchSink& sink) override {
    for (std::int64_t step = skipped_; step < span_.count; ++step) {
      const std::int64_t start = (span_.first + step) * batching_.batch_size;
      const std::int64_t size = std::min(batching_.batch_size, rows_.count - start);
      const auto write = [&](std::span<const std::span<std::byte>> arrays) {
        for (std::size_t i = 0; i < arrays.size(); ++i) {
          take(arrays[i], rows_.arrays[i], start, size, sink.spare_threads());
        }
      };
      if (!sink.put(type_for(size), write)) return;
    }
  }

 private:
  BatchType type_for(std::int64_t size) const {
    BatchType types;
    for (const Tensor& array : rows_.arrays) types.emplace_back(type_of(array)).shape[0] = size;
    return types;
  }

  void take(std::span<std::byte> to, const Tensor& array, std::int64_t start, std::int64_t size,
            int threads) const {
    const std::size_t width = to.size() / size;
    const std::byte* first = static_cast<const std::byte*>(array.data()) + rows_.first * width;
    if (order_.empty()) {
      copy_in_parallel(to, first + start * width, threads);
    } else {
      gather_in_parallel(to, first, std::span(order_).subspan(start, size), threads);
    }
  }

  Rows rows_;
  Batching batching_;
  Batching::Span span_;
  std::int64_t skipped_ = 0;
  std::vector<std::int32_t> order_;
};

}  // namespace

std::shared_ptr<BatchSource> make_row_source(Rows rows, const Batching& batching) {
  return std::make_shared<RowSource>(std::move(rows), batching);
}

}  // namespace surefit
