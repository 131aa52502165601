#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ops/collective.h"
#include "runtime/backend.h"
#include "runtime/timing.h"
#include "surefit/device.h"

namespace surefit {

/// How busy a GPU is with the work of all processes.
struct GpuLoad {
  int busy_percent = 0;  ///< The share of the last moment in which some kernel ran.
  std::uint64_t free_bytes = 0;
  std::uint64_t total_bytes = 0;
};

/// What a GPU's speed follows from. The rates are its peaks, for each second.
struct GpuSpeed {
  double clock = 0;
  double flops = 0;  ///< In float32, without tensor cores.
  double bytes = 0;  ///< To and from its memory.
  /// The multiples of `flops` that float32 GEMMs reach: Surefit's own, and the vendor's.
  double generated_gemm = 0;
  double library_gemm = 0;
};

using Communicators = std::vector<std::unique_ptr<Communicator>>;

/// What Surefit asks about one vendor's GPUs as a whole. A `Backend` is one open device; this finds
/// the devices, opens them and connects them. A GPU goes by its index, as in "gpu:1".
class GpuPlatform {
 public:
  virtual ~GpuPlatform() = default;

  // Finding and opening GPUs.

  /// Whether the machine has a card or a driver. It starts neither.
  virtual bool may_have_gpu() const = 0;
  /// The usable GPUs, or why there is none. It starts the driver, but opens no GPU.
  virtual DeviceList list() const = 0;
  /// Whether the environment restricts the GPUs that this process sees, as a scheduler does.
  virtual bool is_restricted() const = 0;
  /// Of a usable GPU, which it does not open.
  virtual GpuSpeed speed_of(int index) const = 0;
  /// Opens no GPU. Empty if the load is not known.
  virtual std::optional<GpuLoad> load_of(int index) const = 0;
  /// Opens the GPU on first use. Throws DeviceError, naming the cause, if it is not usable.
  virtual Backend& backend(int index) const = 0;

  // These start no driver.

  virtual bool is_open(int index) const = 0;
  virtual bool any_is_open() const = 0;
  virtual std::size_t bytes_in_use(int index) const = 0;
  virtual std::size_t most_bytes_used(int index) const = 0;
  /// The compiler's view of a typical GPU, for estimates that are made before one is opened.
  virtual const Target& typical_target() const = 0;
  /// That of about the fastest GPU there is. A job that would not gain from it needs no driver.
  virtual GpuSpeed best_speed() const = 0;
  /// Whether results can depend on the shared library with this file name.
  virtual bool computes_with(std::string_view library) const = 0;

  // Memory that is shared with another library, through DLPack. The two waits are for deleters, so
  // they leave any error for the next call to find.

  /// Makes the GPU's later work wait for what other libraries have queued on the default stream.
  virtual void follow_default_stream(int index) const = 0;
  virtual void wait_for_own_stream(int index) const noexcept = 0;
  virtual void wait_for_all_streams(int index) const noexcept = 0;

  // Several GPUs. Both calls throw DeviceError, naming the cause, if they cannot connect them.

  /// A communicator for each of these GPUs of one process. Each needs a thread of its own.
  virtual Communicators connect(const std::vector<int>& indices) const = 0;
  /// The communicator of this process's GPU, among processes that have one each. `broadcast` must
  /// give every process the bytes of rank 0.
  virtual std::unique_ptr<Communicator> connect_rank(
      int index, Shard shard, const std::function<void(std::span<std::byte>)>& broadcast) const = 0;

  // Profiling.

  /// Throws DeviceError if the tracing library for this GPU is missing, or another tool holds it.
  virtual std::unique_ptr<ActivityRecorder> record_activity(int index) const = 0;
  /// Gives each recorded kernel its `work`, from the order in which `log` queued the launches.
  /// Returns what went wrong, or an empty text.
  virtual std::string match_activities(std::vector<Activity>& activities, KernelLog& log) const = 0;
};

/// Defined in backend/registry.cpp. A build without a GPU back end has one that lists no GPU.
const GpuPlatform& gpu_platform();

}  // namespace surefit
