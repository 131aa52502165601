#include "backend/cuda/nccl.h"

#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <future>
#include <thread>

#include "backend/cuda/gpu.h"
#include "core/errors.h"
#include "core/os/process.h"

namespace surefit::cuda {
namespace {

// The little of nccl.h that is used, so that a build needs no NCCL. Its enumerations are ints.
// NOLINTBEGIN(*-identifier-naming)
struct NcclId {
  std::array<std::byte, 128> bytes{};
};
using NcclHandle = void*;
enum NcclType : int {
  kNcclUint8 = 1,
  kNcclInt32 = 2,
  kNcclInt64 = 4,
  kNcclFloat = 7,
  kNcclDouble = 8
};
enum NcclOp : int { kNcclSum = 0, kNcclProd = 1, kNcclMax = 2, kNcclMin = 3 };

struct Nccl {
  explicit Nccl(const Toolkit& toolkit)
      : library("NCCL, which connects GPUs,", {"libnccl.so.2"}, toolkit.remedy()) {}

  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(library.symbol(name));
  }

  Library library;
#define SUREFIT_IMPORT_NCCL(name, ...) \
  std::add_pointer_t<__VA_ARGS__> name = find<__VA_ARGS__>(#name)
  SUREFIT_IMPORT_NCCL(ncclGetErrorString, const char*(int));
  SUREFIT_IMPORT_NCCL(ncclGetLastError, const char*(NcclHandle));
  SUREFIT_IMPORT_NCCL(ncclGetUniqueId, int(NcclId*));
  SUREFIT_IMPORT_NCCL(ncclCommInitRank, int(NcclHandle*, int, NcclId, int));
  SUREFIT_IMPORT_NCCL(ncclCommGetAsyncError, int(NcclHandle, int*));
  SUREFIT_IMPORT_NCCL(ncclCommAbort, int(NcclHandle));
  SUREFIT_IMPORT_NCCL(ncclAllReduce,
                      int(const void*, void*, std::size_t, int, int, NcclHandle, CUstream));
  SUREFIT_IMPORT_NCCL(ncclBroadcast,
                      int(const void*, void*, std::size_t, int, int, NcclHandle, CUstream));
#undef SUREFIT_IMPORT_NCCL

  void check(int result, std::string_view doing) const {
    if (result == 0) return;
    fail<DeviceError>("{} failed: {}. {}", doing, ncclGetErrorString(result),
                      ncclGetLastError(nullptr));
  }
};
// NOLINTEND(*-identifier-naming)

/// One serves every card. If it is missing, the remedy is that for `gpu`.
const Nccl& nccl_for(const Gpu& gpu) {
  static const Nccl* const instance = [&] {
    // In a graph NCCL would try to map our buffers into other processes, which a pool's cannot be.
    os::set_variable_if_unset("NCCL_GRAPH_REGISTER", "0");
    return new Nccl(gpu.toolkit());
  }();
  return *instance;
}

/// What the driver is asked for only when there are several cards.
struct PeerCalls {
  const Library& library = driver().library;
  SUREFIT_IMPORT(cuStreamCreateWithPriority);
  SUREFIT_IMPORT(cuDeviceCanAccessPeer);
  SUREFIT_IMPORT(cuMemPoolSetAccess);
};

/// Where the threads of a process's cards wait for each other, before and after each call of NCCL.
/// Loading a kernel or allocating memory can wait for a card, with a lock of the driver's held. If
/// that card were in an all-reduce which another thread has yet to launch, neither would go on.
class Meeting {
 public:
  explicit Meeting(std::size_t threads) : threads_(threads) {}

  void attend() {
    std::unique_lock lock(mutex_);
    const std::size_t complete_at = (arrivals_++ / threads_ + 1) * threads_;
    changed_.notify_all();
    changed_.wait(lock, [&] { return !failure_.empty() || arrivals_ >= complete_at; });
    if (!failure_.empty()) throw DeviceError(failure_);
  }

  /// Ends all waiting, for good. The first cause is the one that is told.
  void cancel(const std::string& cause) {
    const std::lock_guard lock(mutex_);
    if (failure_.empty()) failure_ = cause;
    changed_.notify_all();
  }

  /// Empty unless it has been cancelled.
  std::string failure() {
    const std::lock_guard lock(mutex_);
    return failure_;
  }

 private:
  std::size_t threads_;
  std::size_t arrivals_ = 0;
  std::string failure_;
  std::mutex mutex_;
  std::condition_variable changed_;
};

/// When a link breaks, NCCL's kernels wait for ever, and only asking shows it. This asks until any
/// card of the meeting fails. The abort then frees the kernels at once, with wrong sums, though it
/// returns only when no graph refers to them any more.
void watch(const Nccl& nccl, NcclHandle handle, const std::shared_ptr<Meeting>& meeting) {
  constexpr int kInProgress = 7;
  while (meeting->failure().empty()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    int state = 0;
    if (const int result = nccl.ncclCommGetAsyncError(handle, &state); result != 0) state = result;
    if (state == 0 || state == kInProgress) continue;
    meeting->cancel(fmt::format(
        "the link between the GPUs broke: {}. {} The weights of the last steps are wrong; resume "
        "from a checkpoint, with NCCL_DEBUG=WARN to learn more",
        nccl.ncclGetErrorString(state), nccl.ncclGetLastError(handle)));
  }
  nccl.ncclCommAbort(handle);
}

/// Collectives run on a stream of their own, which forks from the card's and joins it again. In a
/// capture, that makes them a branch of the graph.
class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(Gpu& gpu, Shard shard, std::shared_ptr<Meeting> meeting)
      : Communicator(shard), gpu_(gpu), meeting_(std::move(meeting)) {
    const Driver& api = driver();
    const std::string_view doing = "making a stream for NCCL";
    const auto held = gpu_.lock();
    // Above the card's own, or a collective would queue for multiprocessors behind long kernels.
    api.check(PeerCalls().cuStreamCreateWithPriority(&stream_, CU_STREAM_NON_BLOCKING, -1), doing);
    api.check(api.cuEventCreate(&forked_, CU_EVENT_DISABLE_TIMING), doing);
    api.check(api.cuEventCreate(&joined_, CU_EVENT_DISABLE_TIMING), doing);
  }

  /// Returns once all ranks have called it.
  void connect(const NcclId& id) {
    const auto held = gpu_.lock();
    nccl_.check(nccl_.ncclCommInitRank(&handle_, shard().size, id, shard().rank),
                "connecting the GPUs with NCCL");
    std::thread(watch, std::cref(nccl_), handle_, meeting_).detach();
  }

  void start(const void* part, void* total, const TensorType& type, ScalarOp op) override {
    const NcclType dtype = type.dtype == DType::Float32   ? kNcclFloat
                           : type.dtype == DType::Float64 ? kNcclDouble
                           : type.dtype == DType::Int32   ? kNcclInt32
                                                          : kNcclInt64;
    const NcclOp how = op == ScalarOp::Add        ? kNcclSum
                       : op == ScalarOp::Multiply ? kNcclProd
                       : op == ScalarOp::Maximum  ? kNcclMax
                                                  : kNcclMin;
    launch([&] {
      return nccl_.ncclAllReduce(part, total, type.size(), dtype, how, handle_, stream_);
    });
  }

  void wait() override { order(stream_, joined_, gpu_.stream()); }

  void broadcast(void* bytes, std::size_t count) override {
    launch(
        [&] { return nccl_.ncclBroadcast(bytes, bytes, count, kNcclUint8, 0, handle_, stream_); });
    wait();
  }

  void check() const override {
    if (const std::string failure = meeting_->failure(); !failure.empty())
      throw DeviceError(failure);
  }

  void give_up() noexcept override { meeting_->cancel("another GPU has failed"); }

 private:
  template <class Call>
  void launch(const Call& call) {
    const auto held = gpu_.lock();
    order(gpu_.stream(), forked_, stream_);
    meeting_->attend();
    nccl_.check(call(), "an exchange between the GPUs");
    meeting_->attend();
  }

  void order(CUstream first, CUevent event, CUstream then) {
    const Driver& api = driver();
    const auto held = gpu_.lock();
    api.check(api.cuEventRecord(event, first), "ordering an exchange between the GPUs");
    api.check(api.cuStreamWaitEvent(then, event, 0), "ordering an exchange between the GPUs");
  }

  Gpu& gpu_;
  const Nccl& nccl_ = nccl_for(gpu_);
  std::shared_ptr<Meeting> meeting_;
  CUstream stream_ = nullptr;
  CUevent forked_ = nullptr;
  CUevent joined_ = nullptr;
  NcclHandle handle_ = nullptr;
};

/// Within a process NCCL may write straight into a peer's buffers, and a pool is closed to peers
/// until it is opened to each.
void open_pool(int card, int peer) {
  const Driver& api = driver();
  const PeerCalls calls;
  const std::string doing = fmt::format("letting gpu:{} reach the memory of gpu:{}", peer, card);
  Gpu& gpu = opened_gpu(card);
  const auto held = gpu.lock();
  CUdevice owner = 0;
  CUdevice visitor = 0;
  int reaches = 0;
  api.check(api.cuDeviceGet(&owner, card), doing);
  api.check(api.cuDeviceGet(&visitor, peer), doing);
  api.check(calls.cuDeviceCanAccessPeer(&reaches, visitor, owner), doing);
  if (reaches == 0 || gpu.pool() == nullptr) return;
  CUmemAccessDesc access{};
  access.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  access.location.id = peer;
  access.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
  api.check(calls.cuMemPoolSetAccess(gpu.pool(), &access, 1), doing);
}

NcclId new_id(Gpu& gpu) {
  NcclId id;
  const auto held = gpu.lock();
  const Nccl& nccl = nccl_for(gpu);
  nccl.check(nccl.ncclGetUniqueId(&id), "starting NCCL");
  return id;
}

}  // namespace

Communicators connect_cards(const std::vector<int>& cards) {
  const NcclId id = new_id(opened_gpu(cards[0]));
  const auto meeting = std::make_shared<Meeting>(cards.size());
  std::vector<std::unique_ptr<NcclCommunicator>> communicators;
  for (const int card : cards) {
    const Shard shard{static_cast<int>(communicators.size()), static_cast<int>(cards.size())};
    communicators.push_back(std::make_unique<NcclCommunicator>(opened_gpu(card), shard, meeting));
    for (const int peer : cards) {
      if (peer != card) open_pool(card, peer);
    }
  }
  std::vector<std::future<void>> connecting;
  connecting.reserve(communicators.size());
  for (const auto& communicator : communicators)
    connecting.push_back(std::async(std::launch::async, [&] { communicator->connect(id); }));
  for (std::future<void>& each : connecting) each.get();
  return {std::make_move_iterator(communicators.begin()),
          std::make_move_iterator(communicators.end())};
}

std::unique_ptr<Communicator> connect_card(
    int card, Shard shard, const std::function<void(std::span<std::byte>)>& broadcast) {
  Gpu& gpu = opened_gpu(card);
  // Whatever can fail on one rank alone comes before the others start to wait.
  auto communicator = std::make_unique<NcclCommunicator>(gpu, shard, std::make_shared<Meeting>(1));
  NcclId id = shard.rank == 0 ? new_id(gpu) : NcclId();
  broadcast(id.bytes);
  communicator->connect(id);
  return communicator;
}

}  // namespace surefit::cuda
