#include "backend/cuda/replay.h"

#include <algorithm>
#include <bit>
#include <list>
#include <map>

namespace surefit::cuda {
namespace {

// Launching a graph costs a few microseconds, and making one about as much for each of its nodes.
constexpr std::size_t kMostNodes = 256;
constexpr std::size_t kMostBindings = 8;
constexpr std::int64_t kRunsThatPayForAGraph = 4;

class Replay final : public Executable {
 public:
  Replay(Gpu& gpu, std::vector<std::unique_ptr<Command>> commands, std::vector<Work> works,
         ReplayOptions options)
      : gpu_(gpu),
        options_(std::move(options)),
        commands_(std::move(commands)),
        works_(std::make_shared<const std::vector<Work>>(std::move(works))) {
    for (const auto& command : commands_) launches_ += command->launches();
    is_collective_ = std::ranges::any_of(commands_, &Command::is_collective);
  }

  void load() override {
    if (options_.load) options_.load();
    options_.load = nullptr;
  }

  void run(std::span<void* const> addresses, std::int64_t count) override {
    if (commands_.empty()) return;
    load();
    const auto held = gpu_.lock();
    if (KernelLog* log = KernelLog::current()) {
      log->queued.push_back({works_, count});
      log->launches += launches_ * count;
    }
    if (count == 1 && launches_ == 1) return enqueue(addresses, 1, false);

    const auto known =
        std::find_if(bindings_.begin(), bindings_.end(), [&](const Binding& binding) {
          return std::equal(addresses.begin(), addresses.end(), binding.addresses.begin());
        });
    if (known != bindings_.end()) {
      bindings_.splice(bindings_.begin(), bindings_, known);
    } else {
      if (bindings_.size() == kMostBindings) bindings_.pop_back();
      bindings_.push_front({{addresses.begin(), addresses.end()}, {}});
    }
    // These addresses may never come again, and neither may a generic plan's sizes. Libraries also
    // load their kernels on the first run, which they could not do during a capture.
    const std::int64_t wanted = options_.is_generic && count == 1 ? kRunsThatPayForAGraph : 1;
    if (bindings_.front().launched < wanted) {
      ++bindings_.front().launched;
      enqueue(addresses, 1, false);
      --count;
    }

    // Graphs of 1, 2, 4, ... runs serve any count.
    const std::size_t most = is_collective_ ? 1 : std::max<std::size_t>(kMostNodes / launches_, 1);
    while (count > 0) {
      const auto runs = static_cast<std::int64_t>(
          std::bit_floor(std::min<std::size_t>({most, 32, static_cast<std::size_t>(count)})));
      CudaGraph& graph = bindings_.front().graphs[runs];
      if (graph == nullptr) graph = capture(addresses, runs);
      driver().check(driver().cuGraphLaunch(graph.get(), gpu_.stream()), "launching a graph");
      count -= runs;
    }
  }

  std::vector<std::uint64_t> code_ids() const override { return options_.code_ids; }

 private:
  using CudaGraph = std::shared_ptr<CUgraphExec_st>;

  struct Binding {
    std::vector<void*> addresses;
    std::map<std::int64_t, CudaGraph> graphs;  // By the runs in them.
    std::int64_t launched = 0;                 // The runs without a graph.
  };

  void enqueue(std::span<void* const> addresses, std::int64_t runs, bool capturing) const {
    bool after_generated = false;
    for (std::int64_t run = 0; run < runs; ++run) {
      for (const auto& command : commands_) {
        command->enqueue(addresses, capturing && after_generated);
        after_generated = command->may_be_overlapped();
      }
    }
  }

  CudaGraph capture(std::span<void* const> addresses, std::int64_t runs) const {
    const Driver& api = driver();
    CUgraph graph = nullptr;
    api.check(api.cuStreamBeginCapture(gpu_.stream(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
              "capturing a graph");
    try {
      enqueue(addresses, runs, true);
    } catch (...) {
      if (api.cuStreamEndCapture(gpu_.stream(), &graph) == CUDA_SUCCESS) api.cuGraphDestroy(graph);
      throw;
    }
    api.check(api.cuStreamEndCapture(gpu_.stream(), &graph), "capturing a graph");
    CUgraphExec ready = nullptr;
    const CUresult result = api.cuGraphInstantiateWithFlags(&ready, graph, 0);
    api.cuGraphDestroy(graph);
    api.check(result, "preparing a graph");
    return {ready, [&gpu = gpu_](CUgraphExec done) {
              const auto held = gpu.lock();
              driver().cuGraphExecDestroy(done);
            }};
  }

  Gpu& gpu_;
  ReplayOptions options_;
  std::vector<std::unique_ptr<Command>> commands_;
  Works works_;
  std::size_t launches_ = 0;
  bool is_collective_ = false;
  std::list<Binding> bindings_;  // The most recent first.
};

}  // namespace

std::unique_ptr<Executable> make_replay(Gpu& gpu, std::vector<std::unique_ptr<Command>> commands,
                                        std::vector<Work> works, ReplayOptions options) {
  return std::make_unique<Replay>(gpu, std::move(commands), std::move(works), std::move(options));
}

}  // namespace surefit::cuda
