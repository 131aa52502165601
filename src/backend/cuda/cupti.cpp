#include <cupti_activity.h>
#include <cupti_version.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <mutex>
#include <set>
#include <utility>

#include "backend/cuda/activity.h"
#include "backend/cuda/driver.h"
#include "backend/cuda/gpu.h"
#include "core/errors.h"

namespace surefit::cuda {
namespace {

// Those of CUDA 12.0. Later versions have only added members at the end.
using KernelRecord = CUpti_ActivityKernel9;
using CopyRecord = CUpti_ActivityMemcpy5;
using FillRecord = CUpti_ActivityMemset4;
#if CUPTI_API_VERSION >= 130000
static_assert(offsetof(KernelRecord, start) == offsetof(CUpti_ActivityKernel10, start) &&
              offsetof(KernelRecord, gridX) == offsetof(CUpti_ActivityKernel10, gridX) &&
              offsetof(KernelRecord, name) == offsetof(CUpti_ActivityKernel10, name) &&
              offsetof(CopyRecord, start) == offsetof(CUpti_ActivityMemcpy6, start));
#endif

constexpr CUpti_ActivityKind kKinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                         CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET};
constexpr std::size_t kBufferBytes = std::size_t{4} << 20;
// The profiler stops at the first pause after the log is full, which may be a while later.
constexpr std::size_t kMostRecords = 4 * KernelLog::kCapacity;

struct Cupti {
  explicit Cupti(const Toolkit& toolkit)
      : library("CUPTI", toolkit.library_names("libcupti"), toolkit.remedy()) {}

  Library library;
  SUREFIT_IMPORT(cuptiSubscribe);
  SUREFIT_IMPORT(cuptiUnsubscribe);
  SUREFIT_IMPORT(cuptiGetResultString);
  SUREFIT_IMPORT(cuptiGetTimestamp);
  SUREFIT_IMPORT(cuptiActivityRegisterCallbacks);
  SUREFIT_IMPORT(cuptiActivityEnable);
  SUREFIT_IMPORT(cuptiActivityDisable);
  SUREFIT_IMPORT(cuptiActivityFlushAll);
  SUREFIT_IMPORT(cuptiActivityGetNextRecord);

  // Buffers come back on a thread of CUPTI's.
  std::mutex mutex;
  std::vector<Activity> records;
  std::set<std::string, std::less<> > names;

  void check(CUptiResult result) const {
    if (result == CUPTI_SUCCESS) return;
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
      fail<DeviceError>("another profiler or debugger holds CUPTI");
    }
    const char* text = "an unknown error";
    cuptiGetResultString(result, &text);
    fail<DeviceError>("CUPTI reports {}", text);
  }
};

/// For CUPTI's callbacks, which bring no pointer of ours. It is never destroyed, as CUPTI may hand
/// back a buffer while the process ends.
std::atomic<Cupti*> opened = nullptr;

/// A process can have only one CUPTI, so it is the one that suits the first card to be profiled.
Cupti& open_cupti(const Toolkit& toolkit) {
  static auto* const instance = new Cupti(toolkit);
  opened = instance;
  return *instance;
}

template <class Record>
Activity activity_of(const Record& record, const char* name, bool is_copy) {
  return {.start = static_cast<std::int64_t>(record.start),
          .end = static_cast<std::int64_t>(record.end),
          .name = name,
          .is_copy = is_copy};
}

void keep(Cupti& api, const CUpti_Activity& record) {
  if (record.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) {
    const auto& kernel = reinterpret_cast<const KernelRecord&>(record);
    const std::string_view name = kernel.name != nullptr ? kernel.name : "kernel";
    auto known = api.names.find(name);
    if (known == api.names.end()) known = api.names.emplace(name).first;
    api.records.push_back(activity_of(kernel, known->c_str(), false));
    api.records.back().blocks = kernel.gridX;
  } else if (record.kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
    const auto& copy = reinterpret_cast<const CopyRecord&>(record);
    const char* name = copy.copyKind == CUPTI_ACTIVITY_MEMCPY_KIND_HTOD   ? "copy to the GPU"
                       : copy.copyKind == CUPTI_ACTIVITY_MEMCPY_KIND_DTOH ? "copy from the GPU"
                                                                          : "copy on the GPU";
    api.records.push_back(activity_of(copy, name, true));
  } else if (record.kind == CUPTI_ACTIVITY_KIND_MEMSET) {
    api.records.push_back(activity_of(reinterpret_cast<const FillRecord&>(record), "fill", true));
  }
}

void CUPTIAPI lend_buffer(std::uint8_t** buffer, std::size_t* bytes, std::size_t* most_records) {
  *buffer = static_cast<std::uint8_t*>(std::calloc(kBufferBytes, 1));  // Aligned to 8, as it must.
  *bytes = *buffer != nullptr ? kBufferBytes : 0;
  *most_records = 0;  // As many as fit.
}

void CUPTIAPI take_buffer(CUcontext /*context*/, std::uint32_t /*stream*/, std::uint8_t* buffer,
                          std::size_t /*bytes*/, std::size_t used) {
  Cupti& api = *opened;
  const std::lock_guard lock(api.mutex);
  CUpti_Activity* record = nullptr;
  while (used > 0 && api.records.size() < kMostRecords &&
         api.cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS) {
    keep(api, *record);
  }
  std::free(buffer);
}

void CUPTIAPI ignore_call(void* /*user*/, CUpti_CallbackDomain /*domain*/, CUpti_CallbackId /*id*/,
                          const void* /*data*/) {}

class Recorder final : public ActivityRecorder {
 public:
  /// Subscribing is how CUPTI's clients keep out of each other's way.
  explicit Recorder(Cupti& api) : api_(api) {
    api_.check(api_.cuptiSubscribe(&subscriber_, ignore_call, nullptr));
  }
  ~Recorder() override {
    disable();
    api_.cuptiUnsubscribe(subscriber_);
  }
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  void start() {
    api_.check(api_.cuptiActivityRegisterCallbacks(lend_buffer, take_buffer));
    take_records();
    enabled_ = true;
    for (const CUpti_ActivityKind kind : kKinds) api_.check(api_.cuptiActivityEnable(kind));
    std::uint64_t stamp = 0;
    api_.check(api_.cuptiGetTimestamp(&stamp));
    started_ = nanoseconds_now();
    offset_ = started_ - static_cast<std::int64_t>(stamp);
  }

  std::vector<Activity> stop() override {
    api_.check(disable());
    std::vector<Activity> records = take_records();
    if (records.empty()) fail<DeviceError>("CUPTI gave no records");
    constexpr std::int64_t kSlack = 1'000'000'000;
    const std::int64_t now = nanoseconds_now();
    for (Activity& record : records) {
      record.start += offset_;
      record.end += offset_;
      if (record.start < started_ - kSlack || record.end < record.start ||
          record.end > now + kSlack) {
        fail<DeviceError>("CUPTI gave \"{}\" a time outside the run", record.name);
      }
    }
    std::ranges::stable_sort(records, {}, &Activity::start);
    return records;
  }

 private:
  CUptiResult disable() {
    if (!std::exchange(enabled_, false)) return CUPTI_SUCCESS;
    api_.cuptiActivityFlushAll(0);
    for (const CUpti_ActivityKind kind : kKinds) api_.cuptiActivityDisable(kind);
    return api_.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  }

  std::vector<Activity> take_records() {
    const std::lock_guard lock(api_.mutex);
    return std::exchange(api_.records, {});
  }

  Cupti& api_;
  CUpti_SubscriberHandle subscriber_ = nullptr;
  bool enabled_ = false;
  std::int64_t started_ = 0;
  std::int64_t offset_ = 0;  ///< From CUPTI's clock to the steady one.
};

}  // namespace

std::unique_ptr<ActivityRecorder> record_activity(int index) {
  auto recorder = std::make_unique<Recorder>(open_cupti(opened_gpu(index).toolkit()));
  recorder->start();
  return recorder;
}

}  // namespace surefit::cuda
