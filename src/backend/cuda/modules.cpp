#include "backend/cuda/modules.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "core/os/memory.h"
#include "core/out_of_memory.h"
#include "runtime/compile_progress.h"

namespace surefit::cuda {

/// A program on a card.
class Module {
 public:
  Module(Gpu& gpu, Binary binary) : gpu_(gpu), binary_(std::move(binary)) {}

  ~Module() {
    if (module_ == nullptr) return;
    const auto held = gpu_.lock();
    gpu_.wait();
    gpu_.api().cuModuleUnload(module_);
  }

  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  const Binary& binary() const { return binary_; }

  CUfunction function(const KernelCode& code) {
    const char* image = binary_.get().data();
    const Driver& api = driver();
    const auto held = gpu_.lock();
    const auto check = [&](CUresult result) {
      // Code takes the card's memory too.
      if (result == CUDA_ERROR_OUT_OF_MEMORY)
        throw OutOfMemory("the GPU has no room for a kernel", OutOfMemory::kGpu);
      api.check(result, "loading a kernel");
    };
    if (module_ == nullptr) check(api.cuModuleLoadData(&module_, image));
    CUfunction found = nullptr;
    check(api.cuModuleGetFunction(&found, module_, code.name().c_str()));
    if (code.dynamic_shared_bytes > 0) {
      const Library& library = api.library;
      SUREFIT_IMPORT(cuFuncSetAttribute);
      check(cuFuncSetAttribute(found, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                               code.dynamic_shared_bytes));
    }
    return found;
  }

 private:
  Gpu& gpu_;
  Binary binary_;
  CUmodule module_ = nullptr;
};

namespace {

constexpr std::size_t kMostGenericKernels = 4096;

bool is_pending(const Binary& binary, std::chrono::milliseconds patience = {}) {
  return binary.wait_for(patience) == std::future_status::timeout;
}

}  // namespace

KernelLaunch::KernelLaunch(Gpu& gpu, std::shared_ptr<LoadedKernel> kernel, const Launch& launch)
    : gpu_(gpu),
      kernel_(std::move(kernel)),
      blocks_(static_cast<unsigned>(launch.blocks)),
      slots_(launch.slots),
      numbers_(launch.numbers),
      parameters_(slots_.size() + numbers_.size() + 2) {
  if (launch.workspace_bytes > 0) workspace_ = gpu.group_workspace(launch.workspace_bytes);
  for (std::size_t i = 0; i < numbers_.size(); ++i) parameters_[slots_.size() + i] = &numbers_[i];
}

void KernelLaunch::enqueue_step(std::span<void* const> addresses, bool may_overlap,
                                std::int64_t step) const {
  void* index_failed = gpu_.index_failed();
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    parameters_[i] = const_cast<void**>(&addresses[slots_[i]]);
  }
  parameters_[parameters_.size() - 2] = &index_failed;
  void* workspace = workspace_.get();
  CUlaunchAttribute attribute{};
  if (workspace != nullptr) {
    // The driver then starts it only when all its blocks can be resident, whatever else is running.
    parameters_.back() = &workspace;
    attribute.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
    attribute.value.cooperative = 1;
  } else {
    parameters_.back() = &step;
    attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attribute.value.programmaticStreamSerializationAllowed = 1;
  }
  const bool applies = workspace != nullptr || (may_overlap && gpu_.target().architecture() >= 90);
  const auto shared_bytes = static_cast<unsigned>(kernel_->code.dynamic_shared_bytes);
  const CUlaunchConfig config{
      blocks_,          1, 1, kBlockThreads, 1, 1, shared_bytes, gpu_.stream(), &attribute,
      applies ? 1U : 0U};
  driver().check(driver().cuLaunchKernelEx(&config, kernel_->function, parameters_.data(), nullptr),
                 "launching a kernel");
}

std::shared_ptr<LoadedKernel> Modules::request(KernelCode code, bool is_generic) {
  const std::lock_guard lock(mutex_);
  if (known_.size() >= tidy_at_) {
    std::erase_if(known_, [](const auto& entry) { return entry.second.expired(); });
    tidy_at_ = 2 * known_.size() + 64;
  }
  std::weak_ptr<LoadedKernel>& entry = known_[code.key()];
  if (std::shared_ptr<LoadedKernel> kernel = entry.lock()) return kernel;
  auto kernel = std::make_shared<LoadedKernel>(LoadedKernel{std::move(code)});
  requested_.push_back(entry = kernel);
  if (is_generic) generic_.push_back(kernel);
  if (generic_.size() > kMostGenericKernels) generic_.pop_front();
  return kernel;
}

void Modules::start() {
  const std::lock_guard lock(mutex_);
  LoadedKernels kernels;
  std::vector<const KernelCode*> codes;
  for (const std::weak_ptr<LoadedKernel>& entry : requested_) {
    if (std::shared_ptr<LoadedKernel> kernel = entry.lock())
      codes.push_back(&kernels.emplace_back(std::move(kernel))->code);
  }
  std::erase_if(compiling_, [](const Binary& binary) { return !is_pending(binary); });
  for (const auto& [binary, held] : binaries_.find(codes)) {
    const auto module = std::make_shared<Module>(gpu_, compiling_.emplace_back(binary));
    for (const std::size_t position : held) kernels[position]->module = module;
  }
  requested_.clear();
}

void Modules::await(const LoadedKernels& kernels) {
  const CompileScope scope;
  start();
  bool has_waited = false;
  const auto is_compiled = [](const auto& kernel) { return !is_pending(kernel->module->binary()); };
  for (const std::shared_ptr<LoadedKernel>& kernel : kernels) {
    while (is_pending(kernel->module->binary(), std::chrono::milliseconds(100))) {
      has_waited = true;
      report_compiling(
          {"Compiling kernels", std::ranges::count_if(kernels, is_compiled), std::ssize(kernels)});
    }
    const std::lock_guard lock(mutex_);
    if (kernel->function == nullptr) kernel->function = kernel->module->function(kernel->code);
  }
  // Each of the compiler's threads leaves tens of megabytes behind.
  if (has_waited) os::release_freed_memory();
}

void Modules::finish() {
  std::unique_lock lock(mutex_);
  const std::vector<Binary> compiling = compiling_;
  lock.unlock();
  for (const Binary& binary : compiling) binary.wait();
}

}  // namespace surefit::cuda
