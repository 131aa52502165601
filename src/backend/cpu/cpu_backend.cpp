#include "backend/cpu/cpu_backend.h"

#include <algorithm>
#include <cstring>
#include <limits>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "backend/cpu/native.h"
#include "backend/cpu/routine.h"
#include "backend/cpu/vector_ops.h"
#include "compiler/spmd/collectives.h"
#include "core/errors.h"
#include "core/os/machine.h"
#include "core/os/memory.h"
#include "core/staging.h"
#include "core/thread_pool.h"
#include "ops/indexing.h"
#include "runtime/timing.h"

namespace surefit::cpu {
namespace {

/// Denormal numbers count as zero while it lives. The averages of an optimizer decay into them,
/// and x86 processors can take a hundred times longer over each.
class FlushDenormals {
 public:
#if defined(__x86_64__)
  FlushDenormals() { _mm_setcsr(before_ | kFlushToZero | kDenormalsAreZero); }
  ~FlushDenormals() { _mm_setcsr(before_); }
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;

 private:
  static constexpr unsigned kFlushToZero = 0x8000;
  static constexpr unsigned kDenormalsAreZero = 0x0040;
  unsigned before_ = _mm_getcsr();
#endif
};

std::unique_ptr<Routine> make_routine(const Kernel& kernel, const std::vector<Slot>& slots) {
  if (kernel.kind == Kernel::Kind::Loop) return make_loop(kernel);
  return kernel.kind == Kernel::Kind::Native ? make_native(kernel, slots) : make_gemm(kernel);
}

/// A stage's tasks in one list, so that a stage costs one barrier.
class StageTasks {
 public:
  StageTasks(const Stage& stage, const std::vector<Slot>& slots) {
    for (const Kernel& kernel : stage) routines_.push_back(make_routine(kernel, slots));
    // The costliest first: their tasks then go to the same threads in every stage.
    std::stable_sort(routines_.begin(), routines_.end(),
                     [](const auto& a, const auto& b) { return a->cycles() > b->cycles(); });
    double cycles = 0;
    for (const auto& routine : routines_) {
      cycles += routine->cycles();
      for (int task = 0; task < routine->tasks(); ++task) tasks_.emplace_back(routine.get(), task);
    }
    threads_ = tasks_for(cycles, thread_count());
  }

  void run(const Bindings& bindings) const {
    parallel_for(static_cast<int>(tasks_.size()), threads_, [&](int task) {
      [[maybe_unused]] const FlushDenormals flush;
      tasks_[task].first->run(tasks_[task].second, bindings);
    });
  }

 private:
  std::vector<std::unique_ptr<Routine>> routines_;
  std::vector<std::pair<const Routine*, int>> tasks_;
  int threads_ = 1;
};

class CpuExecutable final : public Executable {
 public:
  explicit CpuExecutable(const Schedule& schedule) : communicator_(communicator_of(schedule)) {
    std::vector<Work> works;
    for (const Stage& stage : schedule.stages) {
      stages_.emplace_back(stage, schedule.slots);
      Work& work = works.emplace_back();
      for (const Kernel& kernel : stage) add_shares(work, kernel, schedule.slots);
    }
    works_ = std::make_shared<const std::vector<Work>>(std::move(works));
  }

  void run(std::span<void* const> addresses, std::int64_t count) override {
    std::atomic<bool> index_failed{false};
    KernelLog* log = KernelLog::current();
    if (log != nullptr && !log->is_full()) log->kept.push_back(works_);
    for (std::int64_t step = 0; step < count; ++step) {
      for (std::size_t i = 0; i < stages_.size(); ++i) {
        const bool timed = log != nullptr && !log->is_full();
        const std::int64_t start = timed ? nanoseconds_now() : 0;
        stages_[i].run({addresses, &index_failed});
        if (timed) log->activities.push_back({start, nanoseconds_now(), &(*works_)[i]});
        if (communicator_ != nullptr) {
          communicator_
              ->advance();  // The other devices count on every step, whatever this one finds.
        } else if (index_failed.load(std::memory_order_relaxed)) {
          fail_index_check();
        }
      }
    }
    if (index_failed) fail_index_check();
  }

 private:
  Communicator* communicator_;
  std::vector<StageTasks> stages_;
  Works works_;  // By stage.
};

class HostStaging final : public Staging {
 public:
  std::byte* host(std::size_t bytes) override {
    if (bytes > bytes_) buffer_ = allocate_host(bytes);
    bytes_ = std::max(bytes_, bytes);
    return static_cast<std::byte*>(buffer_.get());
  }
  Buffer send(std::span<const ByteRange> /*parts*/) override { return buffer_; }
  void mark() override {}
  bool is_free() override { return true; }
  void wait() override {}

 private:
  Buffer buffer_;
  std::size_t bytes_ = 0;
};

class CpuBackend final : public Backend, public Target {
 public:
  Buffer allocate(std::size_t bytes) override { return allocate_host(bytes); }
  void upload(void* to, const void* host, std::size_t bytes) override { copy(to, host, bytes); }
  void download(void* host, const void* from, std::size_t bytes) override {
    copy(host, from, bytes);
  }
  void copy(void* to, const void* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }
  std::unique_ptr<Staging> make_staging() override { return std::make_unique<HostStaging>(); }
  std::size_t free_bytes() override { return std::numeric_limits<std::size_t>::max(); }
  void synchronize() override {}
  const Target& target() const override { return *this; }

  std::unique_ptr<Executable> prepare(const Schedule& schedule) override {
    return std::make_unique<CpuExecutable>(schedule);
  }

  using Target::uses_library;
  bool uses_library(const GemmSize& /*size*/) const override { return false; }

  // Smaller tensors stay in the second-level cache.
  bool recomputes(std::int64_t elements) const override { return elements >= 1 << 16; }

  bool minds_scattered_loads() const override { return true; }

  std::int64_t parts_for(const GemmSize& size) const override {
    const std::int64_t pieces = size.batch * ceil_div(size.rows, 24) * ceil_div(size.columns, 64);
    return std::min(kPieces / pieces, size.k_size / 1024);
  }

  std::int64_t parts_for(const ReductionSize& size) const override {
    const std::int64_t pieces = size.across_rows ? ceil_div(size.rows, 128) : size.rows;
    // Very long sums are cut for accuracy too.
    return std::max(
        std::min({kPieces / pieces, size.columns / 64, size.rows * size.columns / 65536}),
        size.columns >> 20);
  }

 private:
  // Work is cut for this many threads however many there are, so results are the same for all.
  static constexpr std::int64_t kPieces = 16;
};

}  // namespace

Backend& backend() {
  static auto* const instance = new CpuBackend;  // Tensors may outlive static destructors.
  return *instance;
}

DeviceInfo describe() {
  const int threads = thread_count();
  return {Device::cpu(), os::processor_name().value_or("CPU"),
          fmt::format("{} thread{}, {}", threads, threads == 1 ? "" : "s", instruction_set()),
          static_cast<std::int64_t>(os::physical_memory())};
}

}  // namespace surefit::cpu
