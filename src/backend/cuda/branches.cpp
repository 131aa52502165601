#include "backend/cuda/branches.h"

#include <algorithm>
#include <utility>

namespace surefit::cuda {
namespace {

class Branches final : public Command {
 public:
  Branches(Gpu& gpu, Commands commands) : gpu_(gpu), commands_(std::move(commands)) {
    bool takes_next = true;
    for (const auto& command : commands_) {
      is_aside_.push_back(command->can_run_aside() && std::exchange(takes_next, !takes_next));
      if (is_aside_.back()) command->prepare_aside();
      launches_ += command->launches();
    }
  }

  void enqueue(std::span<void* const> addresses, bool /*may_overlap*/) const override {
    const bool forks = gpu_.fork();
    for (std::size_t i = 0; i < commands_.size(); ++i) {
      if (forks && is_aside_[i]) {
        commands_[i]->enqueue_aside(addresses);
      } else {
        commands_[i]->enqueue(addresses, false);
      }
    }
    if (forks) gpu_.join();
  }

  std::int64_t launches() const override { return launches_; }

 private:
  Gpu& gpu_;
  Commands commands_;
  std::vector<bool> is_aside_;
  std::int64_t launches_ = 0;
};

}  // namespace

Commands in_branches(Gpu& gpu, Commands stage) {
  if (stage.size() < 2 || std::ranges::none_of(stage, &Command::can_run_aside)) return stage;
  Commands joined;
  joined.push_back(std::make_unique<Branches>(gpu, std::move(stage)));
  return joined;
}

}  // namespace surefit::cuda
