#include "backend/cpu/cpu_backend.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "backend/cpu/cpu_target.h"
#include "backend/cpu/stage_tasks.h"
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

class CpuExecutable final : public Executable {
 public:
  explicit CpuExecutable(const Schedule& schedule) : communicator_(communicator_of(schedule)) {
    std::vector<Work> works;
    for (const Stage& stage : schedule.stages) {
      Work& work = works.emplace_back();
      for (const Kernel& kernel : stage) add_shares(work, kernel, schedule.slots);
    }
    works_ = std::make_shared<const std::vector<Work>>(std::move(works));
    for (auto first = schedule.stages.begin(); first != schedule.stages.end();) {
      const auto end = std::find_if(first + 1, schedule.stages.end(), [](const Stage& stage) {
        return !continues_chains(stage) || stage.front().pieces.count == 0;
      });
      stages_.emplace_back(std::span(first, end), schedule.slots);
      first = end;
    }
  }

  void run(std::span<void* const> addresses, std::int64_t count) override {
    std::atomic<bool> index_failed{false};
    KernelLog* log = KernelLog::current();
    if (log != nullptr && !log->is_full()) log->kept.push_back(works_);
    for (std::int64_t step = 0; step < count; ++step) {
      const Work* works = works_->data();
      for (const StageTasks& tasks : stages_) {
        if (log != nullptr && !log->is_full()) {
          tasks.run_logged({addresses, &index_failed}, works, *log);
        } else {
          tasks.run({addresses, &index_failed});
        }
        works += tasks.stages();
        if (communicator_ != nullptr) {
          // The other devices count on every step, whatever this one finds.
          communicator_->advance();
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

class CpuBackend final : public Backend {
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
  const Target& target() const override { return cpu_target(); }

  std::unique_ptr<Executable> prepare(const Schedule& schedule) override {
    return std::make_unique<CpuExecutable>(schedule);
  }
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
