#include "diagnostics/profile/timeline.h"

#include <algorithm>
#include <map>
#include <set>

#include "io/json.h"
#include "io/trace_events.h"
#include "ir/op_def.h"
#include "ir/site.h"
#include "ops/collective.h"

namespace surefit {
namespace {

std::string layer_name(const OpDef* op, const Site* site) {
  if (op == &kAllReduce || op == &kAwait) return "exchanges with other devices";
  if (site == nullptr) return "batches and bookkeeping";
  const Site forward{site->part, site->name, site->kind};
  return to_string(&forward);
}

double cost_of(const Work& work) {
  double cost = 0;
  for (const Work::Share& share : work.shares) cost += share.cost;
  return cost;
}

/// Whether the thread was running training steps at that time.
bool is_training(const std::vector<PartSpan>& spans, std::int64_t time) {
  const auto span = std::ranges::upper_bound(spans, time, {}, &PartSpan::end);
  return span != spans.end() && (span->part == Breakdown::Compute || span->part == Breakdown::Host);
}

std::vector<Breakdown::Layer> layers_of(const std::map<const Work*, double>& seconds) {
  std::map<std::string, Breakdown::Layer> named;
  for (const auto& [work, spent] : seconds) {
    if (work == nullptr) {
      named["unidentified kernels"].forward += spent;
      continue;
    }
    const double rate = spent / cost_of(*work);
    for (const auto& [op, site, cost] : work->shares) {
      Breakdown::Layer& layer = named[layer_name(op, site)];
      (site != nullptr && site->gradient ? layer.backward : layer.forward) += cost * rate;
    }
  }
  std::vector<Breakdown::Layer> layers;
  layers.reserve(named.size());
  for (const auto& [name, layer] : named) layers.push_back({name, layer.forward, layer.backward});
  std::ranges::sort(layers, std::greater(), &Breakdown::Layer::seconds);
  return layers;
}

/// As JSON text.
struct Label {
  std::string name;
  std::string arguments;
};

/// A slice is named after its costliest operation.
Label label_of(const Activity& activity) {
  constexpr std::size_t kLongest = 160;
  const std::string own =
      std::string(activity.name != nullptr ? activity.name : "").substr(0, kLongest);
  if (activity.work == nullptr) return {json_string(own), "{}"};
  const auto& shares = activity.work->shares;
  const Work::Share& most = *std::ranges::max_element(shares, {}, &Work::Share::cost);
  std::set<std::string> others;
  for (const Work::Share& share : shares) {
    if (share.site != most.site && share.site != nullptr) others.insert(to_string(share.site));
  }
  std::string with;
  for (const std::string& other : others) with += (with.empty() ? "" : ", ") + other;
  JsonMembers arguments;
  if (!with.empty()) arguments.emplace_back("with", json_string(with.substr(0, kLongest)));
  if (activity.work->generated == 0 && !own.empty())
    arguments.emplace_back("kernel", json_string(own));
  const std::string name =
      fmt::format("{} in {}", most.op != nullptr ? most.op->name : "copy", to_string(most.site));
  return {json_string(name.substr(0, kLongest)), json_object(arguments)};
}

}  // namespace

void tidy(Timeline& timeline) {
  auto& [spans, activities] = timeline;
  if (spans.empty()) return activities.clear();
  std::int64_t end = spans.back().end;
  if (activities.size() >= KernelLog::kCapacity) {
    activities.resize(KernelLog::kCapacity);
    end = std::min(end, activities.back().end);
  }
  std::erase_if(spans, [&](const PartSpan& span) { return span.start >= end; });
  std::erase_if(activities, [&](const Activity& activity) { return activity.start >= end; });
  if (spans.empty()) return activities.clear();
  spans.back().end = end;

  std::int64_t kernels_end = spans[0].start;
  std::int64_t copies_end = spans[0].start;
  for (Activity& activity : activities) {
    std::int64_t& reached = activity.is_copy ? copies_end : kernels_end;
    activity.start = std::max(activity.start, reached);
    reached = activity.end = std::max(activity.end, activity.start);
  }
}

void refine(Breakdown& breakdown, const Timeline& timeline) {
  double sampled = 0;
  for (const PartSpan& span : timeline.spans) {
    if (span.part == Breakdown::Compute) sampled += static_cast<double>(span.end - span.start);
  }
  std::map<const Work*, double> by_work;
  double kernels = 0;
  double busy = 0;  // With a kernel, a copy or both.
  std::vector<const Activity*> ordered;
  for (const Activity& activity : timeline.activities) {
    if (is_training(timeline.spans, std::midpoint(activity.start, activity.end))) {
      ordered.push_back(&activity);
    }
  }
  std::ranges::sort(ordered, {}, &Activity::start);
  std::int64_t reached = 0;
  for (const Activity* activity : ordered) {
    busy += static_cast<double>(
        std::max<std::int64_t>(activity->end - std::max(activity->start, reached), 0));
    reached = std::max(reached, activity->end);
    if (activity->is_copy) continue;
    by_work[activity->work] += static_cast<double>(activity->end - activity->start);
    kernels += static_cast<double>(activity->end - activity->start);
  }
  if (kernels == 0) return;

  sampled = std::max(sampled, busy);
  const double scale = breakdown.seconds[Breakdown::Compute] / sampled;
  breakdown.seconds[Breakdown::Compute] = kernels * scale;
  breakdown.seconds[Breakdown::Copies] += (busy - kernels) * scale;
  breakdown.seconds[Breakdown::Host] += (sampled - busy) * scale;
  for (auto& [work, spent] : by_work) spent *= scale;
  breakdown.layers = layers_of(by_work);
  breakdown.profiled = true;
}

void write_timeline(const Timeline& timeline, const std::string& path) {
  TraceWriter writer(path);
  const int thread = writer.add_track("training thread");
  const int kernels = writer.add_track("kernels");
  const int copies = writer.add_track("copies");
  const std::int64_t origin = timeline.spans.empty() ? 0 : timeline.spans[0].start;
  for (const PartSpan& span : timeline.spans) {
    const std::string_view name =
        span.part == Breakdown::Compute ? "steps" : Breakdown::kParts[span.part].label;
    writer.add_slice(thread, json_string(name), span.start - origin, span.end - origin);
  }
  std::map<std::pair<const Work*, const char*>, Label> labels;
  for (const Activity& activity : timeline.activities) {
    const auto [known, is_new] = labels.try_emplace({activity.work, activity.name});
    if (is_new) known->second = label_of(activity);
    writer.add_slice(activity.is_copy ? copies : kernels, known->second.name,
                     activity.start - origin, activity.end - origin, known->second.arguments);
  }
  writer.commit();
}

}  // namespace surefit
