// The part of CUPTI's activity interface that the profiler uses.

#include <cupti_activity.h>

#include <cstring>
#include <vector>

#include "emulator.h"

namespace {

union Record {
  CUpti_ActivityKernel9 kernel;
  CUpti_ActivityMemcpy5 copy;
};

std::vector<Record> pending;
CUpti_BuffersCallbackRequestFunc request = nullptr;
CUpti_BuffersCallbackCompleteFunc complete = nullptr;
bool subscribed = false;

void listen(const char* name, unsigned blocks, std::uint64_t start) {
  Record& record = pending.emplace_back();
  if (name != nullptr) {
    record.kernel.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
    record.kernel.name = name;
    record.kernel.gridX = static_cast<std::int32_t>(blocks);
    record.kernel.start = start;
    record.kernel.end = emulator::timestamp();
  } else {
    record.copy.kind = CUPTI_ACTIVITY_KIND_MEMCPY;
    record.copy.start = start;
    record.copy.end = emulator::timestamp();
  }
}

}  // namespace

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle*, CUpti_CallbackFunc, void*) {
  if (subscribed) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  subscribed = true;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) {
  subscribed = false;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult, const char** text) {
  *text = "an emulated error";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(std::uint64_t* stamp) {
  *stamp = emulator::timestamp();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc requested,
                                           CUpti_BuffersCallbackCompleteFunc completed) {
  request = requested;
  complete = completed;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind) {
  emulator::listener = listen;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind) {
  emulator::listener = nullptr;
  return CUPTI_SUCCESS;
}

// The last record first, since CUPTI promises no order.
CUptiResult cuptiActivityFlushAll(std::uint32_t) {
  if (request == nullptr) return CUPTI_ERROR_INVALID_OPERATION;
  while (!pending.empty()) {
    std::uint8_t* buffer = nullptr;
    std::size_t bytes = 0;
    std::size_t most = 0;
    request(&buffer, &bytes, &most);
    if (bytes < sizeof(Record)) return CUPTI_ERROR_OUT_OF_MEMORY;
    std::size_t used = 0;
    for (; !pending.empty() && used + sizeof(Record) <= bytes; used += sizeof(Record)) {
      std::memcpy(buffer + used, &pending.back(), sizeof(Record));
      pending.pop_back();
    }
    complete(nullptr, 0, buffer, bytes, used);
  }
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(std::uint8_t* buffer, std::size_t used,
                                       CUpti_Activity** record) {
  auto* next =
      *record == nullptr ? buffer : reinterpret_cast<std::uint8_t*>(*record) + sizeof(Record);
  if (next >= buffer + used) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}
