#include "train/step_graphs.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "ir/trace.h"

namespace surefit {

class StepGraphs {
 public:
  explicit StepGraphs(std::function<void(const Tensors&)> step) : step_(std::move(step)) {}

  void step(const Tensors& batch) {
    if (dispatch().tracer == nullptr) return step_(batch);
    BatchType type(batch.size());
    std::ranges::transform(batch, type.begin(), type_of);
    const std::shared_ptr<const Traced> traced = find(type);
    if (traced == nullptr) throw Untraceable();
    replay(traced->graph, batch);
  }

  struct Traced {
    Graph graph;
    Notes notes;
  };

  std::shared_ptr<const Traced> find(const BatchType& type) {
    if (untraceable_) return nullptr;
    const auto known = std::ranges::find(recent_, type, &Entry::first);
    if (known != recent_.end()) return known->second;
    const auto traced = std::make_shared<Traced>();
    const auto body = [&](const Tensors& batch) {
      const NoteScope notes(traced->notes);
      step_(batch);
      return Tensors{};
    };
    try {
      traced->graph = trace(body, type);
      recent_.emplace_front(type, traced);
    } catch (const Untraceable&) {
      untraceable_ = true;
      return nullptr;
    }
    if (recent_.size() > kKept) recent_.pop_back();
    return recent_.front().second;
  }

  void clear() {
    recent_.clear();
    untraceable_ = false;
  }

  std::shared_ptr<const Graph> largest() const {
    const auto most = std::ranges::max_element(recent_, {}, [](const Entry& entry) {
      return entry.first.empty() ? 0 : entry.first[0].bytes();
    });
    if (most == recent_.end()) return nullptr;
    return {most->second, &most->second->graph};
  }

 private:
  using Entry = std::pair<BatchType, std::shared_ptr<const Traced>>;
  static constexpr std::size_t kKept = 8;

  std::function<void(const Tensors&)> step_;
  std::deque<Entry> recent_;
  bool untraceable_ = false;
};

StepFunction traced_once(StepFunction step_function) {
  if (step_function.graphs != nullptr) return step_function;
  step_function.graphs = std::make_shared<StepGraphs>(std::move(step_function.step));
  step_function.step = [graphs = step_function.graphs](const Tensors& batch) {
    graphs->step(batch);
  };
  return step_function;
}

void forget_traces(const StepFunction& step_function) {
  if (step_function.graphs != nullptr) step_function.graphs->clear();
}

std::shared_ptr<const Graph> step_graph(const StepFunction& step_function, const BatchType& type) {
  const auto traced = step_function.eager ? nullptr : step_function.graphs->find(type);
  return {traced, traced ? &traced->graph : nullptr};
}

std::shared_ptr<const Notes> step_notes(const StepFunction& step_function, const BatchType& type) {
  const auto traced = step_function.eager ? nullptr : step_function.graphs->find(type);
  return {traced, traced ? &traced->notes : nullptr};
}

std::shared_ptr<const Graph> largest_step_graph(const StepFunction& step_function) {
  return step_function.graphs->largest();
}

}  // namespace surefit
