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

namespace surefit::parallel {

/// This process's devices. The first is the run's own, and holds the variables that the host sees.
/// The others, which only "gpu:all" has, keep copies, and a thread of their own drives each.
class Team {
 public:
  struct Member {
    Device device;
    Link* link;
  };

  explicit Team(std::vector<Member> members) : members_(std::move(members)) {}

  const std::vector<Member>& members() const { return members_; }
  /// Calls `work(member)` for all at once. A failure, other than an index out of range, may leave
  /// the others waiting within a step. So it breaks this team's links, or ends all ranks.
  void on_each(const std::function<void(std::size_t member)>& work);
  bool is_broken() const { return broken_; }

  /// The plan for another member than the first, whose plan `first` is.
  std::unique_ptr<Plan> copy_of(const Plan& first, std::size_t member);

  /// Whether the plan uses a variable that something other than the team's steps has written.
  bool is_stale(const Plan& plan) const;
  /// Gives every device rank 0's value of each variable that is stale on any rank.
  void refresh(const Plan& plan);
  /// Every member has run its plan.
  void note_run(const Plan& plan);

 private:
  struct Copies {
    Variables by_member;
    std::uint64_t version = 0;  ///< Of the first, when all were last equal.
    bool is_known = false;
  };

  Copies& copies_of(const Variable& variable);
  bool is_stale(const Variable& variable) const;

  std::vector<Member> members_;
  std::atomic<bool> broken_{false};
  std::map<const VariableImpl*, Copies> variables_;
  /// By the member and the address, the first member's constants with their copies.
  std::map<std::pair<std::size_t, const void*>, std::pair<Tensor, Tensor>> constants_;
};

}  // namespace surefit::parallel
