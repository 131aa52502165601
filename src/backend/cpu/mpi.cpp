#include "backend/cpu/mpi.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "core/errors.h"
#include "core/os/shared_library.h"
#include "core/terminal.h"

namespace surefit::mpi {
namespace {

/// In Open MPI every handle is a pointer, and the predefined ones are the addresses of symbols.
using Handle = void*;

constexpr int kThreadSerialized = 2;
constexpr std::int64_t kLongestMessage = 1 << 30;  // Counts are ints.
constexpr const char* kOpenMpiRemedy =
    "Install Open MPI 3 or later on every machine (on Debian, the package openmpi-bin) and have "
    "its "
    "libraries in LD_LIBRARY_PATH, or set SUREFIT_PARALLEL=never for separate runs";

const void* in_place() { return reinterpret_cast<const void*>(1); }  // NOLINT(*-int-to-ptr)

os::SharedLibrary load_open_mpi() {
  // Its plug-ins look for its symbols in the global scope.
  const os::SharedLibrary library("libmpi.so.40", os::SharedLibrary::Mode::Global);
  if (!library.is_open()) {
    fail<DeviceError>(
        "mpirun started this program, but Open MPI's library cannot be loaded ({}). {}",
        os::last_loader_error(), kOpenMpiRemedy);
  }
  return library;
}

struct OpenMpi {
  template <class T = void>
  T* find(const char* name) const {
    // A program that links MPI holds the predefined objects itself.
    void* address = os::global_symbol(name);
    if (address == nullptr) address = library.symbol(name);
    if (address == nullptr)
      fail<DeviceError>("libmpi.so.40 is not Open MPI's: it has no {}. {}", name, kOpenMpiRemedy);
    return reinterpret_cast<T*>(address);
  }
  template <class... Arguments>
  struct Function {
    Function(const OpenMpi* api, const char* name) : call(api->find<int(Arguments...)>(name)) {}
    /// A call that fails ends the job with Open MPI's own message.
    void operator()(Arguments... arguments) const { call(arguments...); }
    int (*call)(Arguments...);
  };

  os::SharedLibrary library = load_open_mpi();
  Handle world = find("ompi_mpi_comm_world");
  Function<int*> initialized{this, "MPI_Initialized"};
  Function<int*> finalized{this, "MPI_Finalized"};
  Function<int*, char***, int, int*> init_thread{this, "MPI_Init_thread"};
  Function<> finalize{this, "MPI_Finalize"};
  Function<Handle, int> abort{this, "MPI_Abort"};
  Function<Handle, Handle*> comm_dup{this, "MPI_Comm_dup"};
  Function<Handle, int*> comm_size{this, "MPI_Comm_size"};
  Function<const void*, void*, int, Handle, Handle, Handle, Handle*> iallreduce{this,
                                                                                "MPI_Iallreduce"};
  Function<void*, int, Handle, int, Handle, Handle*> ibcast{this, "MPI_Ibcast"};
  Function<int, Handle*, int*, void*> testall{this, "MPI_Testall"};
  Handle byte = find("ompi_mpi_byte");
  Handle int32 = find("ompi_mpi_int32_t");
  Handle int64 = find("ompi_mpi_int64_t");
  Handle float32 = find("ompi_mpi_float");
  Handle float64 = find("ompi_mpi_double");
  Handle sum = find("ompi_mpi_op_sum");
  Handle product = find("ompi_mpi_op_prod");
  Handle max = find("ompi_mpi_op_max");
  Handle min = find("ompi_mpi_op_min");
};

/// A communicator of our own, and what is under way on it.
class Channel final : public Communicator {
 public:
  explicit Channel(const OpenMpi& api) : Communicator(ranks().world), api_(api) {
    api.comm_dup(api.world, &communicator_);
  }

  void start(const void* part, void* total, const TensorType& type, ScalarOp op) override {
    Handle dtype = type.dtype == DType::Float32   ? api_.float32
                   : type.dtype == DType::Float64 ? api_.float64
                   : type.dtype == DType::Int32   ? api_.int32
                                                  : api_.int64;
    Handle how = op == ScalarOp::Add        ? api_.sum
                 : op == ScalarOp::Multiply ? api_.product
                 : op == ScalarOp::Maximum  ? api_.max
                                            : api_.min;
    for (std::int64_t done = 0; done < type.size(); done += kLongestMessage) {
      const std::size_t offset = done * size_of(type.dtype);
      api_.iallreduce(part == total ? in_place() : static_cast<const std::byte*>(part) + offset,
                      static_cast<std::byte*>(total) + offset,
                      static_cast<int>(std::min(type.size() - done, kLongestMessage)), dtype, how,
                      communicator_, &requests_.emplace_back());
    }
  }

  void advance() override {
    if (requests_.empty()) return;
    int done = 0;
    api_.testall(static_cast<int>(requests_.size()), requests_.data(), &done, nullptr);
    if (done != 0) requests_.clear();
  }

  // MPI's own wait would keep the core from a rank that shares it.
  void wait() override {
    for (advance(); !requests_.empty(); advance()) std::this_thread::yield();
  }

  /// For waits that may be long, such as for a rank that writes a checkpoint.
  bool doze(double seconds) {
    constexpr double kAlertSeconds = 0.005;
    const auto start = std::chrono::steady_clock::now();
    for (advance(); !requests_.empty(); advance()) {
      const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
      if (waited.count() > seconds) return false;
      if (waited.count() < kAlertSeconds) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(std::chrono::microseconds(200));
      }
    }
    return true;
  }

  void broadcast(void* bytes, std::size_t count) override { send_from(0, bytes, count); }

  void send_from(int rank, void* bytes, std::size_t count) {
    for (std::size_t done = 0; done < count; done += kLongestMessage) {
      api_.ibcast(static_cast<std::byte*>(bytes) + done,
                  static_cast<int>(std::min<std::size_t>(count - done, kLongestMessage)), api_.byte,
                  rank, communicator_, &requests_.emplace_back());
    }
    wait();
  }

 private:
  const OpenMpi& api_;
  Handle communicator_ = nullptr;
  std::vector<Handle> requests_;
};

struct MpiSession {
  /// The program may have begun MPI itself, and then ends it too.
  static bool begin(const OpenMpi& api) {
    int answer = 0;
    api.finalized(&answer);
    if (answer != 0)
      fail<DeviceError>("the ranks cannot train together: the program has ended MPI");
    api.initialized(&answer);
    const bool is_ours = answer == 0;
    if (is_ours) api.init_thread(nullptr, nullptr, kThreadSerialized, &answer);
    api.comm_size(api.world, &answer);
    if (answer != ranks().world.size) {
      fail<DeviceError>(
          "mpirun started {} ranks, but Open MPI's library sees {}; the two must be of one "
          "installation",
          ranks().world.size, answer);
    }
    return is_ours;
  }

  OpenMpi api;
  bool is_ours = begin(api);
  Channel steps{api};
  Channel decisions{api};
};

MpiSession* mpi_session = nullptr;  // Never destroyed: plans point to its communicator.

}  // namespace

void start() {
  if (mpi_session == nullptr) mpi_session = new MpiSession;
  if (!is_running()) fail<DeviceError>("the ranks cannot train together: MPI has been ended");
}

bool is_running() {
  int ended = 1;
  if (mpi_session != nullptr) mpi_session->api.finalized(&ended);
  return ended == 0;
}

void finish() {
  if (is_running() && mpi_session->is_ours) mpi_session->api.finalize();
}

void abort(const std::string& message) {
  print_note(fmt::format("rank {} ends the job: {}", ranks().world.rank, message));
  std::fflush(nullptr);
  if (is_running()) mpi_session->api.abort(mpi_session->api.world, 1);
  std::_Exit(1);
}

Communicator& communicator() { return mpi_session->steps; }

bool take_least(std::span<std::int64_t> values, double seconds) {
  Channel& channel = mpi_session->decisions;
  channel.start(values.data(), values.data(), {{std::ssize(values)}, DType::Int64},
                ScalarOp::Minimum);
  return channel.doze(seconds);
}

void broadcast(std::span<std::byte> bytes, int from) {
  mpi_session->decisions.send_from(from, bytes.data(), bytes.size());
}

}  // namespace surefit::mpi
