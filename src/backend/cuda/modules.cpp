#include "backend/cuda/modules.h"

#include <fmt/core.h>

#include <cstdio>

#include <map>

#include "core/terminal.h"
#include "core/thread_pool.h"

namespace surefit::cuda {

class Module {
 public:
  Module(Gpu& gpu, const std::string& binary) : gpu_(gpu) {
    const Driver& api = driver();
    const auto held = gpu.lock();
    api.check(api.cuModuleLoadData(&module_, binary.data()), "loading a kernel");
    api.check(api.cuModuleGetFunction(&function_, module_, kKernelName), "loading a kernel");
  }

  ~Module() {
    const auto held = gpu_.lock();
    gpu_.wait();
    gpu_.api().cuModuleUnload(module_);
  }

  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  CUfunction function() const { return function_; }

 private:
  Gpu& gpu_;
  CUmodule module_ = nullptr;
  CUfunction function_ = nullptr;
};

namespace {

constexpr std::uintmax_t kCacheBytes = std::uintmax_t{512} << 20;

}  // namespace

KernelLaunch::KernelLaunch(Gpu& gpu, std::shared_ptr<Module> module, const Launch& launch)
    : gpu_(gpu),
      module_(std::move(module)),
      blocks_(static_cast<unsigned>(launch.blocks)),
      slots_(launch.slots),
      parameters_(slots_.size() + 2) {}

void KernelLaunch::enqueue_step(std::span<void* const> addresses, bool may_overlap,
                                std::int64_t step) const {
  void* index_failed = gpu_.index_failed();
  for (std::size_t i = 0; i < slots_.size(); ++i) {
    parameters_[i] = const_cast<void**>(&addresses[slots_[i]]);
  }
  parameters_[slots_.size()] = &index_failed;
  parameters_.back() = &step;
  CUlaunchAttribute overlap{};
  overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const bool overlaps = may_overlap && gpu_.target().architecture() >= 90;
  const CUlaunchConfig config{
      blocks_, 1, 1, kBlockThreads, 1, 1, 0, gpu_.stream(), &overlap, overlaps ? 1U : 0U};
  driver().check(
      driver().cuLaunchKernelEx(&config, module_->function(), parameters_.data(), nullptr),
      "launching a kernel");
}

std::string Modules::binary_for(const std::string& source) {
  const int architecture = gpu_.target().architecture();
  const std::string key = compiler_.settings(architecture) + source;
  if (std::optional<std::string> cached = cache_.find(key)) return std::move(*cached);
  std::string binary = compiler_.compile(source, architecture);
  std::call_once(trimmed_, [&] { cache_.trim(kCacheBytes); });
  if (!cache_.store(key, binary)) {
    std::call_once(warned_, [&] {
      print_note(fmt::format(
          "surefit: cannot write the kernel cache \"{}\", so every run compiles its kernels again. "
          "Set SUREFIT_CACHE_DIR to a writable folder.",
          cache_.folder().string()));
    });
  }
  return binary;
}

std::vector<std::unique_ptr<KernelLaunch>> Modules::load(const std::vector<Launch>& launches) {
  const std::lock_guard lock(mutex_);
  std::map<std::string_view, std::shared_ptr<Module>> modules;
  std::vector<const std::string*> missing;
  for (const Launch& launch : launches) {
    if (launch.source.empty() || modules.contains(launch.source)) continue;
    if ((modules[launch.source] = loaded_[launch.source].lock()) == nullptr)
      missing.push_back(&launch.source);
  }
  std::vector<std::string> binaries(missing.size());
  parallel_for(static_cast<int>(missing.size()), thread_count(),
               [&](int i) { binaries[i] = binary_for(*missing[i]); });
  for (std::size_t i = 0; i < missing.size(); ++i) {
    loaded_[*missing[i]] = modules[*missing[i]] = std::make_shared<Module>(gpu_, binaries[i]);
  }
  if (loaded_.size() >= tidy_at_) {
    std::erase_if(loaded_, [](const auto& entry) { return entry.second.expired(); });
    tidy_at_ = 2 * loaded_.size() + 64;
  }

  std::vector<std::unique_ptr<KernelLaunch>> commands;
  commands.reserve(launches.size());
  for (const Launch& launch : launches) {
    commands.push_back(launch.source.empty()
                           ? nullptr
                           : std::make_unique<KernelLaunch>(gpu_, modules[launch.source], launch));
  }
  return commands;
}

}  // namespace surefit::cuda
