// The driver's device, stream, event, graph and module calls. All streams share one queue.

#include <dlfcn.h>
#include <elf.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "emulator.h"

using Work = std::vector<std::function<void()>>;

struct CUctx_st {
  std::recursive_mutex mutex;
  Work queue;
};
struct CUgraph_st {
  Work nodes;
};
struct CUgraphExec_st {
  std::shared_ptr<const Work> nodes;
};
struct CUevent_st {
  std::shared_ptr<std::atomic<bool>> reached = std::make_shared<std::atomic<bool>>(true);
  int queries = 0;
  CUstream captured_from = nullptr;
};
struct CUstream_st {
  std::unique_ptr<CUgraph_st> capture;
  CUstream origin = nullptr;  // The stream whose capture this one has forked from.
  int forks = 0;              // The streams that have yet to join this one's capture.
};

namespace {

constexpr std::size_t kQueueLimit = 256;

// Never destroyed, since the program's static objects may call the driver as it exits.
CUctx_st& context() {
  static auto* instance = new CUctx_st;
  return *instance;
}

thread_local CUcontext current_context = nullptr;

int multiprocessors() { return emulator::setting("SUREFIT_EMULATED_MULTIPROCESSORS", 132); }

template <class T>
CUresult answer(T* result, std::type_identity_t<T> value) {
  *result = value;
  return CUDA_SUCCESS;
}

}  // namespace

namespace emulator {

bool has_context() { return current_context != nullptr; }

bool is_capturing(CUstream stream) {
  const std::scoped_lock lock(context().mutex);
  return stream != nullptr && (stream->capture != nullptr || stream->origin != nullptr);
}

void drain() {
  const std::scoped_lock lock(context().mutex);
  for (const auto& work : std::exchange(context().queue, {})) work();
}

std::atomic<bool> runs_at_once{false};

void (*listener)(const char* name, unsigned blocks, std::uint64_t start) = nullptr;

std::uint64_t timestamp() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::function<void()> timed(const char* name, unsigned blocks, std::function<void()> work) {
  return [name, blocks, work = std::move(work)] {
    const std::uint64_t start = timestamp();
    work();
    if (listener != nullptr) listener(name, blocks, start);
  };
}

CUresult enqueue(CUstream stream, std::function<void()> work) {
  if (!has_context()) return CUDA_ERROR_INVALID_CONTEXT;
  if (runs_at_once && !is_capturing(stream)) {
    drain();
    work();
    return CUDA_SUCCESS;
  }
  const std::scoped_lock lock(context().mutex);
  if (context().queue.size() >= kQueueLimit) drain();
  if (stream != nullptr && stream->origin != nullptr) stream = stream->origin;
  (is_capturing(stream) ? stream->capture->nodes : context().queue).push_back(std::move(work));
  return CUDA_SUCCESS;
}

}  // namespace emulator

using namespace emulator;  // NOLINT(google-build-using-namespace)

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return answer(version, CUDA_VERSION); }

CUresult cuGetErrorName(CUresult error, const char** name) {
#define NAME(code) \
  case code: return answer(name, #code)
  switch (error) {
    NAME(CUDA_SUCCESS);
    NAME(CUDA_ERROR_INVALID_VALUE);
    NAME(CUDA_ERROR_OUT_OF_MEMORY);
    NAME(CUDA_ERROR_INVALID_DEVICE);
    NAME(CUDA_ERROR_INVALID_IMAGE);
    NAME(CUDA_ERROR_INVALID_CONTEXT);
    NAME(CUDA_ERROR_ILLEGAL_STATE);
    NAME(CUDA_ERROR_NOT_FOUND);
    NAME(CUDA_ERROR_NOT_SUPPORTED);
    NAME(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    default: return answer(name, "CUDA_ERROR_UNKNOWN");
  }
#undef NAME
}
CUresult cuGetErrorString(CUresult error, const char** text) { return cuGetErrorName(error, text); }

CUresult cuDeviceGetCount(int* count) { return answer(count, static_cast<int>(cards().size())); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return ordinal < std::ssize(cards()) ? answer(device, ordinal) : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuDeviceGetPCIBusId(char* address, int size, CUdevice device) {
  std::snprintf(address, size, "0000:%02x:00.0", device);
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  std::snprintf(name, size, "Emulated GPU");
  return CUDA_SUCCESS;
}
CUresult cuDeviceTotalMem(std::size_t* bytes, CUdevice) { return answer(bytes, device_bytes()); }

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return answer(value, cards().at(device) == 'k' ? 3 : 9);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return answer(value, 0);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return answer(value, multiprocessors());
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH:
      return answer(value, setting("SUREFIT_EMULATED_COOPERATION", 1));
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
      return answer(value, setting("SUREFIT_EMULATED_KILOHERTZ", 1980000));
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return answer(value, 2619000);
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return answer(value, 5120);
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: return answer(value, 1);
    default: return CUDA_ERROR_NOT_SUPPORTED;
  }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* result, CUdevice) {
  return answer(result, &context());
}
CUresult cuCtxSetCurrent(CUcontext chosen) { return answer(&current_context, chosen); }

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  return has_context() ? answer(stream, new CUstream_st) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int) {
  return cuStreamCreate(stream, flags);
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice, CUdevice) { return answer(can, 1); }
CUresult cuMemPoolSetAccess(CUmemoryPool, const CUmemAccessDesc*, std::size_t) {
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  if (is_capturing(stream)) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  drain();
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  return has_context() ? cuStreamSynchronize(nullptr) : CUDA_ERROR_INVALID_CONTEXT;
}

// With one queue, whatever an event stands for is ahead of what waits for it.

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) {
  const std::scoped_lock lock(context().mutex);
  CUstream from = event->captured_from;
  if (from == nullptr)
    return is_capturing(stream) ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
  if (from->origin == stream) {
    from->origin = nullptr;
    --stream->forks;
  } else if (!is_capturing(stream)) {
    stream->origin = from;
    ++from->forks;
  }
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned) {
  return has_context() ? answer(event, new CUevent_st) : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  *event = {std::make_shared<std::atomic<bool>>(false)};
  if (is_capturing(stream)) return answer(&event->captured_from, stream);
  return enqueue(stream, [reached = event->reached] { *reached = true; });
}

// Queued work runs only when it is waited for, and asking again and again is a way of waiting.
CUresult cuEventQuery(CUevent event) {
  if (++event->queries > 3) cuEventSynchronize(event);
  return *event->reached ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
  const std::scoped_lock lock(context().mutex);
  Work& queue = context().queue;
  while (!*event->reached) {
    queue.front()();
    queue.erase(queue.begin());
  }
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  const std::scoped_lock lock(context().mutex);
  if (stream == nullptr || is_capturing(stream)) return CUDA_ERROR_ILLEGAL_STATE;
  stream->capture = std::make_unique<CUgraph_st>();
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  const std::scoped_lock lock(context().mutex);
  if (stream->forks > 0) return CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
  return is_capturing(stream) ? answer(graph, stream->capture.release()) : CUDA_ERROR_ILLEGAL_STATE;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* result, CUgraph graph, unsigned long long) {
  return answer(result, new CUgraphExec_st{std::make_shared<const Work>(graph->nodes)});
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  return enqueue(stream, [nodes = graph->nodes] {
    for (const auto& node : *nodes) node();
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec graph) {
  delete graph;
  return CUDA_SUCCESS;
}

// A module is a shared library. Its section table comes last, which gives the image's size.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  if (!has_context()) return CUDA_ERROR_INVALID_CONTEXT;
  if (std::strncmp(static_cast<const char*>(image), ELFMAG, SELFMAG) != 0) {
    return CUDA_ERROR_INVALID_IMAGE;
  }
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  const auto size = static_cast<ssize_t>(header.e_shoff + sizeof(Elf64_Shdr) * header.e_shnum);
  std::string path = std::filesystem::temp_directory_path() / "surefit-module-XXXXXX";
  const int file = mkstemp(path.data());
  if (file < 0 || write(file, image, size) != size) die("cannot write a temporary file");
  close(file);
  *module = static_cast<CUmodule>(dlopen(path.c_str(), RTLD_NOW));
  unlink(path.c_str());
  if (*module != nullptr) return CUDA_SUCCESS;
  std::fprintf(stderr, "CUDA emulator: %s\n", dlerror());
  return CUDA_ERROR_INVALID_IMAGE;
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  auto* kernel = static_cast<Kernel*>(dlsym(module, ("emulated_" + std::string(name)).c_str()));
  if (kernel == nullptr) return CUDA_ERROR_NOT_FOUND;
  return answer(function, reinterpret_cast<CUfunction>(kernel));
}

CUresult cuModuleUnload(CUmodule module) {
  drain();
  return dlclose(module) == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) { return CUDA_SUCCESS; }

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters,
                          void** extra) {
  auto* kernel = reinterpret_cast<Kernel*>(function);
  const unsigned blocks = config->gridDimX;
  const unsigned threads = config->blockDimX;
  if (blocks == 0 || threads == 0 || threads > kMaxThreads) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (config->gridDimY * config->gridDimZ * config->blockDimY * config->blockDimZ != 1 ||
      extra != nullptr) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  const bool is_cooperative =
      std::ranges::any_of(std::span(config->attrs, config->numAttrs), [](const auto& attribute) {
        return attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && attribute.value.cooperative != 0;
      });
  if (is_cooperative && setting("SUREFIT_EMULATED_COOPERATION", 1) == 0)
    return CUDA_ERROR_NOT_SUPPORTED;
  if (is_cooperative && std::cmp_greater(blocks, multiprocessors()))
    return CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE;
  std::vector<void*> pointers(kernel->parameter_count);
  for (std::size_t i = 0; i < pointers.size(); ++i) {
    std::memcpy(&pointers[i], parameters[i], sizeof(void*));
  }
  return enqueue(config->hStream, timed("surefit_kernel", blocks, [=] {
                   const std::scoped_lock lock(context().mutex);
                   run_grid(*kernel, blocks, threads, pointers.data(), is_cooperative);
                 }));
}
