#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "backend/cuda/binaries.h"
#include "backend/cuda/codegen/generate.h"
#include "backend/cuda/command.h"
#include "backend/cuda/gpu.h"

namespace surefit::cuda {

class Module;

/// A generated kernel, on its way onto a card.
struct LoadedKernel {
  KernelCode code;
  std::shared_ptr<Module> module{};  ///< Null until its binary is being found.
  CUfunction function = nullptr;     ///< Null until `Modules::await`.
};
using LoadedKernels = std::vector<std::shared_ptr<LoadedKernel>>;

class KernelLaunch final : public Command {
 public:
  KernelLaunch(Gpu& gpu, std::shared_ptr<LoadedKernel> kernel, const Launch& launch);

  void enqueue(std::span<void* const> addresses, bool may_overlap) const override {
    enqueue_step(addresses, may_overlap, 0);
  }
  /// `step` goes to a kernel that runs once for each time step. Others do not take it.
  void enqueue_step(std::span<void* const> addresses, bool may_overlap, std::int64_t step) const;
  std::int64_t generated_launches() const override { return 1; }
  bool may_be_overlapped() const override { return workspace_ == nullptr; }

 private:
  Gpu& gpu_;
  std::shared_ptr<LoadedKernel> kernel_;
  unsigned blocks_;
  std::vector<int> slots_;
  std::vector<std::int64_t> numbers_;
  Buffer workspace_;                       // Of a cooperative launch.
  mutable std::vector<void*> parameters_;  // Guarded by the card's lock.
};

/// Gets generated kernels onto a card: from those already there, from disk, or from the compiler.
/// Requests are collected until `start`, since kernels compile much faster together.
class Modules {
 public:
  Modules(Gpu& gpu, const Compiler& compiler) : gpu_(gpu), binaries_(compiler) {}

  /// A generic kernel stays on the card for other plans, and any other for as long as it is held.
  std::shared_ptr<LoadedKernel> request(KernelCode code, bool is_generic);
  void start();
  /// Makes the kernels ready to launch. Throws DeviceError if one does not compile.
  void await(const LoadedKernels& kernels);
  /// Waits until the compiler is idle.
  void finish();

 private:
  Gpu& gpu_;
  Binaries binaries_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<LoadedKernel>> known_;  // By key.
  std::size_t tidy_at_ = 64;
  std::deque<std::shared_ptr<LoadedKernel>> generic_;  // The oldest first.
  std::vector<std::weak_ptr<LoadedKernel>> requested_;
  std::vector<Binary> compiling_;
};

}  // namespace surefit::cuda
