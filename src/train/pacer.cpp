#include "train/pacer.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "core/stopwatch.h"
#include "diagnostics/profile/profiler.h"
#include "ir/eager_scope.h"

namespace surefit {
namespace {

constexpr double kStretchSeconds = 0.125;
constexpr std::chrono::milliseconds kPatience{25};

/// The steps for the next stretch. Powers of two keep the number of distinct GPU graphs small.
std::int64_t adapted(std::int64_t steps, double seconds) {
  constexpr double kMaxGrowth = 16;
  const double wanted =
      static_cast<double>(steps) * std::min(kStretchSeconds / seconds, kMaxGrowth);
  return static_cast<std::int64_t>(
      std::bit_floor(static_cast<std::uint64_t>(std::max(wanted, 1.0))));
}

}  // namespace

class Pacer::Epoch {
 public:
  Epoch(Pacer& pacer, Progress& progress, const Hooks& hooks)
      : sweep_(pacer.sweep_),
        stretch_(pacer.stretch_),
        now_(progress),
        hooks_(hooks),
        paced_(hooks.pause || hooks.interrupt != nullptr ||
               std::ranges::any_of(hooks.observers, &Observer::wants_progress)) {
    for (Observer* observer : hooks.observers) {
      if (const std::int64_t size = observer->group_size(); size > 0) {
        groups_.push_back({observer, size});
      }
    }
    now_.steps = sweep_.steps().value_or(0);
    now_.logs.clear();
  }
  ~Epoch() { sweep_.abandon(); }
  Epoch(const Epoch&) = delete;
  Epoch& operator=(const Epoch&) = delete;

  bool finish() {
    while (true) {
      const std::int64_t before = now_.steps_done;
      const bool over = run_stretch();
      const bool last = over || (now_.steps_done > before && now_.steps_done == now_.steps);
      pass_on_findings();
      close_groups(last);
      if (now_.steps_done > 0 && sweep_.anywhere(is_cut())) return true;
      if (hooks_.inspect) hooks_.inspect();
      if (over) return true;
      if (last) continue;  // The data has yet to confirm its end, or to give its error.

      if (groups_.empty() || since_progress_.seconds() >= kStretchSeconds) {
        const PartScope part(Breakdown::Callbacks);
        for (Observer* observer : hooks_.observers) observer->on_progress(now_);
        since_progress_ = {};
      }
      if (sweep_.anywhere(hooks_.interrupt != nullptr && hooks_.interrupt->load())) return false;
      if (hooks_.pause) hooks_.pause();
    }
  }

 private:
  struct Group {
    Observer* observer;
    std::int64_t size;
    bool open = false;
  };

  bool is_cut() const {
    return std::ranges::none_of(groups_, &Group::open) &&
           std::ranges::any_of(hooks_.observers, &Observer::cuts_epoch_short);
  }

  std::int64_t steps_allowed() const {
    std::int64_t most = paced_ ? stretch_ : std::numeric_limits<std::int64_t>::max();
    for (const Group& group : groups_) {
      most = std::min(most, group.size - now_.steps_done % group.size);
    }
    if (now_.steps_done < now_.steps) most = std::min(most, now_.steps - now_.steps_done);
    return is_cut() ? 1 : most;
  }

  /// Runs some steps and reads the metrics. True if the data has ended.
  bool run_stretch() {
    const Stopwatch watch;
    const std::int64_t most = sweep_.agreed(steps_allowed());
    std::int64_t count = 0;
    Sweep::Input input = Sweep::Input::Ready;
    bool has_news = false;
    do {
      input = sweep_.await(kPatience);
      const std::int64_t steps =
          input == Sweep::Input::Ready ? run_steps(most - count, count == 0) : 0;
      count += steps;
      has_news = profile_wait(sweep_, input == Sweep::Input::Late, steps);
    } while (input != Sweep::Input::Over && count < most &&
             !sweep_.anywhere(has_news || (paced_ && watch.seconds() >= kStretchSeconds)));

    now_.steps_done += count;
    if (count > 0 || (now_.steps_done > 0 && now_.logs.empty())) {
      const PartScope part(Breakdown::Compute);
      now_.logs = sweep_.read();
    }
    now_.seconds += watch.seconds();
    now_.seconds_starved = sweep_.seconds_starved();
    // A stretch that something else ended says little about the pace.
    if (count == stretch_) stretch_ = adapted(count, watch.seconds());
    return input == Sweep::Input::Over;
  }

  std::int64_t run_steps(std::int64_t most, bool is_first) {
    for (Group& group : groups_) {
      if (std::exchange(group.open, true)) continue;
      const PartScope part(Breakdown::Callbacks);
      group.observer->on_group_begin(now_.steps_done);
    }
    if (is_first && sweep_.refresh() && hooks_.retraced) hooks_.retraced();
    if (is_first && hooks_.prepare) hooks_.prepare();
    if (hooks_.admit) most = hooks_.admit(most);
    const PartScope part(Breakdown::Compute);
    return sweep_.run(most);
  }

  void close_groups(bool last) {
    for (Group& group : groups_) {
      if (!last && now_.steps_done % group.size != 0) continue;
      const PartScope part(Breakdown::Callbacks);
      if (std::exchange(group.open, false)) group.observer->on_group_end(now_);
    }
  }

  void pass_on_findings() {
    for (const Finding& finding : sweep_.take_findings()) {
      if (hooks_.report) {
        hooks_.report(finding);
      } else {
        for (Observer* observer : hooks_.observers) observer->on_finding(finding);
      }
    }
  }

  Sweep& sweep_;
  std::int64_t& stretch_;
  Progress& now_;
  const Hooks& hooks_;
  bool paced_;
  std::vector<Group> groups_;
  Stopwatch since_progress_;
};

bool Pacer::finish(Progress& progress, const Hooks& hooks) {
  return Epoch(*this, progress, hooks).finish();
}

Logs Pacer::measure(const std::vector<Observer*>& observers) {
  const EagerScope eager;
  Progress progress{.epochs = 1};
  sweep_.refresh();
  sweep_.begin(0, 0);
  finish(progress, {.observers = observers});
  for (Observer* observer : observers) observer->on_epoch_end(progress);
  return progress.logs;
}

}  // namespace surefit
