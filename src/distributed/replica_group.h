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

/// This process's devices. The first is the run's own, and holds the variables that the host sees.
/// The others, which only "gpu:all" has, keep copies, and a thread of their own drives each.
class ReplicaGroup {
 public:
  struct Replica {
    Device device;
    Communicator* communicator;
  };

  explicit ReplicaGroup(std::vector<Replica> replicas) : replicas_(std::move(replicas)) {}

  const std::vector<Replica>& replicas() const { return replicas_; }
  /// Calls `work(replica)` for all at once. A failure, other than an index out of range, may leave
  /// the others waiting within a step. So it breaks this group's communicators, or ends all ranks.
  void on_each(const std::function<void(std::size_t replica)>& work);
  bool is_broken() const { return broken_; }

  /// The plan for another replica than the first, whose plan `first` is.
  std::unique_ptr<Plan> copy_of(const Plan& first, std::size_t replica);

  /// Whether the plan uses a variable that something other than the group's steps has written.
  bool is_stale(const Plan& plan) const;
  /// Gives every device rank 0's value of each variable that is stale on any rank.
  void refresh(const Plan& plan);
  /// Every replica has run its plan.
  void note_run(const Plan& plan);

 private:
  struct Copies {
    Variables by_replica;
    std::uint64_t version = 0;  ///< Of the first, when all were last equal.
    bool is_known = false;
  };

  Copies& copies_of(const Variable& variable);
  bool is_stale(const Variable& variable) const;

  std::vector<Replica> replicas_;
  std::atomic<bool> broken_{false};
  std::map<const VariableImpl*, Copies> variables_;
  /// By the replica and the address, the first replica's constants with their copies.
  std::map<std::pair<std::size_t, const void*>, std::pair<Tensor, Tensor>> constants_;
};

}  // namespace surefit::distributed
