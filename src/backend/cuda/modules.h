#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "backend/cuda/codegen/generate.h"
#include "backend/cuda/command.h"
#include "backend/cuda/compiler.h"
#include "backend/cuda/gpu.h"
#include "runtime/kernel_cache.h"

namespace surefit::cuda {

class Module;

class KernelLaunch final : public Command {
 public:
  KernelLaunch(Gpu& gpu, std::shared_ptr<Module> module, const Launch& launch);

  void enqueue(std::span<void* const> addresses, bool may_overlap) const override {
    enqueue_step(addresses, may_overlap, 0);
  }
  /// `step` goes to a kernel that runs once for each time step. Others do not take it.
  void enqueue_step(std::span<void* const> addresses, bool may_overlap, std::int64_t step) const;
  std::int64_t generated_launches() const override { return 1; }

 private:
  Gpu& gpu_;
  std::shared_ptr<Module> module_;
  unsigned blocks_;
  std::vector<int> slots_;
  mutable std::vector<void*> parameters_;  // Guarded by the card's lock.
};

/// Gets generated kernels onto a card: from those already there, from disk, or from the compiler.
class Modules {
 public:
  Modules(Gpu& gpu, const Compiler& compiler) : gpu_(gpu), compiler_(compiler) {}

  /// A command for each launch of generated code, and null for the others.
  std::vector<std::unique_ptr<KernelLaunch>> load(const std::vector<Launch>& launches);

 private:
  std::string binary_for(const std::string& source);

  Gpu& gpu_;
  const Compiler& compiler_;
  KernelCache cache_{KernelCache::default_folder()};
  std::once_flag trimmed_, warned_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<Module>> loaded_;  // By source.
  std::size_t tidy_at_ = 64;
};

}  // namespace surefit::cuda
