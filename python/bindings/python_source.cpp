// Batches from Python. A Python thread makes them and writes them to the sink itself, so they are
// copied once, and no native thread ever runs code that might not return.

#include "python_source.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <utility>

#include "core/tensor_impl.h"

namespace surefit::python {
namespace {

/// Lends one epoch's sink to a thread that may outlive it. Never used with the GIL held.
class Channel {
 public:
  /// Returns when it is closed.
  void lend(BatchSink& sink) {
    std::unique_lock lock(mutex_);
    sink_ = &sink;
    changed_.notify_all();
    changed_.wait(lock, [&] { return closed_.load(); });
  }

  bool put(const Tensors& arrays) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return closed_ || sink_ != nullptr; });
    if (closed_) return false;
    BatchType type;
    for (const Tensor& array : arrays) type.push_back(type_of(array));
    return sink_->put(type, [&](std::span<const std::span<std::byte>> destinations) {
      for (std::size_t i = 0; i < destinations.size(); ++i) {
        copy_in_parallel(destinations[i], transfer(arrays[i], Device::cpu()).data(),
                         sink_->spare_threads());
      }
    });
  }

  bool await_demand() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return closed_ || sink_ != nullptr; });
    return !closed_ && sink_->await_demand();
  }

  /// Waits for a `put` that is under way, which a sink that was stopped soon ends.
  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }

  bool is_closed() const { return closed_; }

  /// Only the thread that runs the steps uses these.
  std::vector<Tensors>& unused() { return unused_; }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  BatchSink* sink_ = nullptr;
  std::atomic<bool> closed_{false};
  std::vector<Tensors> unused_;
};

struct Inlet {
  std::shared_ptr<Channel> channel;
};

class PythonSource final : public BatchSource {
 public:
  explicit PythonSource(nb::handle source) : source_(source) {}

  std::optional<std::int64_t> count() const override {
    const WithGil gil;
    return nb::cast<std::optional<std::int64_t>>(source_.attr("steps"));
  }

  void begin(std::int64_t /*epoch*/) override {
    channel_ = std::make_shared<Channel>();
    try {
      const WithGil gil;
      source_.attr("begin")(Inlet{channel_});
    } catch (...) {
      channel_->close();  // Ctrl-C may have come after its thread was started.
      throw;
    }
  }

  void produce(BatchSink& sink) override { channel_->lend(sink); }
  void cancel() noexcept override { channel_->close(); }

  void take_back(const BatchType& type, std::span<const std::span<std::byte>> arrays) override {
    Tensors batch;
    for (std::size_t i = 0; i < type.size(); ++i) {
      batch.push_back(uninitialized(type[i]));
      std::ranges::copy(arrays[i], static_cast<std::byte*>(mutable_data(batch.back())));
    }
    channel_->unused().push_back(std::move(batch));
  }

  void end() override {
    const WithGil gil;
    source_.attr("end")();
  }

 private:
  nb::handle source_;
  std::shared_ptr<Channel> channel_;
};

}  // namespace

std::shared_ptr<BatchSource> borrowed_source(nb::handle source) {
  return std::make_shared<PythonSource>(source);
}

void bind_sources(nb::module_& m) {
  const nb::call_guard<WithoutGil> unlocked{};
  nb::class_<Inlet>(m, "Inlet", "Takes one epoch's batches, from any one thread.")
      .def(
          "put", [](const Inlet& self, const Tensors& arrays) { return self.channel->put(arrays); },
          "arrays"_a, unlocked,
          "Waits for room, and copies the batch. False means that no more are wanted.")
      .def(
          "await_demand", [](const Inlet& self) { return self.channel->await_demand(); }, unlocked,
          "Waits until all batches so far are used. False means that no more are wanted.")
      .def(
          "close", [](const Inlet& self) { self.channel->close(); }, unlocked, "Ends the epoch.")
      .def(
          "take_unused",
          [](const Inlet& self) { return std::exchange(self.channel->unused(), {}); },
          "Once the engine has given the epoch up, the batches that were put and never used.");
}

}  // namespace surefit::python
