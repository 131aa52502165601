#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

namespace surefit {

class Plan;

/// The most recently used plans, by key. Not safe across threads.
class PlanCache {
 public:
  explicit PlanCache(std::size_t capacity) : capacity_(capacity) {}

  /// Null if there is none.
  std::shared_ptr<Plan> find(const std::string& key) {
    const auto found = by_key_.find(key);
    if (found == by_key_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->second;
  }

  void insert(const std::string& key, std::shared_ptr<Plan> plan) {
    if (by_key_.contains(key)) return;
    entries_.emplace_front(key, std::move(plan));
    by_key_.emplace(entries_.front().first, entries_.begin());
    if (entries_.size() > capacity_) {
      by_key_.erase(entries_.back().first);
      entries_.pop_back();
    }
  }

 private:
  using Entries = std::list<std::pair<std::string, std::shared_ptr<Plan>>>;
  std::size_t capacity_;
  Entries entries_;  // The most recent first.
  std::unordered_map<std::string_view, Entries::iterator> by_key_;
};

}  // namespace surefit
