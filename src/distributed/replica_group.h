#pragma once

// The devices that take each step of one run together. docs/parallel.md says what a user sees.

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "ops/collective.h"
#include "runtime/plan.h"

namespace surefit {
struct VariableImpl;
}

namespace surefit::distributed {

/// This process's devices. Replica 0 is the run's own device, and holds the variables that the host
/// sees. The others exist only with "gpu:all". Each keeps copies, and is driven by a thread of its
/// own.
class ReplicaGroup {
 public:
  struct Replica {
    Device device;
    Communicator* communicator;
  };

  explicit ReplicaGroup(std::vector<Replica> replicas) : replicas_(std::move(replicas)) {}

  const std::vector<Replica>& replicas() const { return replicas_; }
  /// Calls `work(replica)` for all replicas at once. A failure, other than an index out of range,
  /// could leave the others waiting within a step. So it aborts this group's communicators, or ends
  /// all ranks.
  void on_each(const std::function<void(std::size_t replica)>& work);
  bool is_broken() const { return broken_; }

  /// Copies `first`, the plan of replica 0, for another replica's device.
  std::unique_ptr<Plan> copy_of(const Plan& first, std::size_t replica);

  /// Whether the plan uses a variable that something other than the group's steps has written.
  bool is_stale(const Plan& plan) const;
  /// Gives every device rank 0's value of each variable that is stale on any rank.
  void refresh(const Plan& plan);
  /// Records that every replica has run its copy of the plan, so that their variables are still
  /// equal.
  void note_run(const Plan& plan);

 private:
  struct Copies {
    Variables by_replica;
    /// The version of replica 0's variable when all copies were last equal.
    std::uint64_t version = 0;
    bool is_known = false;
  };

  Copies& copies_of(const Variable& variable);
  bool is_stale(const Variable& variable) const;

  std::vector<Replica> replicas_;
  std::atomic<bool> broken_{false};
  std::map<const VariableImpl*, Copies> variables_;
  /// Each constant of replica 0 and its copy, by the replica that has the copy and the constant's
  /// address.
  std::map<std::pair<std::size_t, const void*>, std::pair<Tensor, Tensor>> constants_;
};

}  // namespace surefit::distributed
