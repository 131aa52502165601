#pragma once

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "backend/cpu/routine.h"
#include "runtime/timing.h"

namespace surefit::cpu {

/// The tasks of a stage, and of those that continue its chains of samples, in one list. They cost
/// one barrier.
class StageTasks {
 public:
  StageTasks(std::span<const Stage> stages, const std::vector<Slot>& slots);

  std::size_t stages() const { return stages_; }
  void run(const Bindings& bindings) const;
  /// Also logs each stage, with its one of `works`. They share the time as their tasks did.
  void run_logged(Bindings bindings, const Work* works, KernelLog& log) const;

 private:
  struct Entry {
    std::unique_ptr<Routine> routine;
    bool is_chain;
  };

  std::size_t stages_;
  std::vector<Entry> routines_;
  std::vector<std::pair<const Entry*, int>> tasks_;
  int threads_ = 1;
};

}  // namespace surefit::cpu
