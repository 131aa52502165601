#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/plan.h"
#include "surefit/error.h"
#include "verify/buffers.h"

namespace surefit::verify {

/// A device computed something wrongly. The message is a clause that says what.
class Mismatch : public Error {
 public:
  using Error::Error;
};

/// The values of the variables that a plan writes, on the CPU.
struct Snapshot {
  struct Entry {
    int slot;
    Variable variable;
    Tensor value;
  };
  std::vector<Entry> entries;
};

/// Runs a plan for the sake of checking it. Whatever happens, its variables end as they began.
class VerificationRun {
 public:
  VerificationRun(Plan& plan, const Tensors& arguments);
  ~VerificationRun();
  VerificationRun(const VerificationRun&) = delete;
  VerificationRun& operator=(const VerificationRun&) = delete;

  /// Runs one step stage by stage, and compares each kernel's output with reference samples. The
  /// plan's own executable must then give the same result, both when it is launched and when it is
  /// replayed `steps` times. Returns the variables after one step. Throws Mismatch.
  Snapshot check(std::int64_t steps);

  const Snapshot& before() const { return before_; }
  /// Whether the weights' updates were all zero, so that a wrong gradient may not have shown.
  bool was_idle() const { return probed_ && !moved_; }

 private:
  class Course;

  bool is_weight(int slot) const;
  Snapshot snapshot(const std::vector<int>& slots) const;
  void restore(const Snapshot& snapshot);
  void start_over();
  void run_stage(std::size_t stage);
  /// Returns whether the reference says that some weight must come out other than zero.
  bool check_stage(std::size_t stage, const std::vector<const Kernel*>& kernels);
  void probe_updates(std::size_t stage);
  void check_executable(std::int64_t steps, const Snapshot& expected, const char* how);

  Plan& plan_;
  const Schedule& schedule_;
  Plan::Binding binding_;
  Buffers buffers_;
  std::vector<int> written_;  // The slots of variables.
  Snapshot before_;
  std::vector<std::unique_ptr<Executable>> stages_;
  bool probed_ = false;
  bool moved_ = false;
};

/// The Euclidean distance of two tensors on the CPU. Infinite if they differ where one is not
/// finite.
double distance(const Tensor& a, const Tensor& b);

}  // namespace surefit::verify
