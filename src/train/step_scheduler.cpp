#include "train/step_scheduler.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "core/stopwatch.h"
#include "ir/eager_scope.h"
#include "runtime/phase_timer.h"
#include "train/instrument.h"

namespace surefit {
namespace {

constexpr double kChunkSeconds = 0.125;
constexpr std::chrono::milliseconds kPatience{25};

/// The steps for the next chunk. Powers of two keep the number of distinct GPU graphs small.
/// Steps that share a fixed cost may take longer, since a chunk could otherwise stay too short ever
/// to share it.
std::int64_t adapted(std::int64_t steps, double seconds, std::int64_t sharing) {
  constexpr double kMaxGrowth = 16;
  constexpr double kLongestSeconds = 1;
  const auto fitting = [&](double time) {
    return static_cast<double>(steps) * std::min(time / seconds, kMaxGrowth);
  };
  const double wanted = std::max(fitting(kChunkSeconds),
                                 std::min(fitting(kLongestSeconds), static_cast<double>(sharing)));
  return static_cast<std::int64_t>(
      std::bit_floor(static_cast<std::uint64_t>(std::max(wanted, 1.0))));
}

}  // namespace

class StepScheduler::Epoch {
 public:
  Epoch(StepScheduler& scheduler, Progress& progress, const Actions& actions)
      : runner_(scheduler.runner_),
        chunk_(scheduler.chunk_),
        now_(progress),
        actions_(actions),
        paced_(actions.pause || actions.interrupt != nullptr ||
               std::ranges::any_of(actions.hooks, &Hook::wants_progress)) {
    for (Hook* hook : actions.hooks) {
      if (const std::int64_t size = hook->group_size(); size > 0) {
        groups_.push_back({hook, size});
      }
    }
    now_.steps = runner_.steps().value_or(0);
    now_.logs.clear();
  }
  ~Epoch() { runner_.abandon(); }
  Epoch(const Epoch&) = delete;
  Epoch& operator=(const Epoch&) = delete;

  bool finish() {
    while (true) {
      const std::int64_t before = now_.steps_done;
      const bool over = run_chunk();
      const bool last = over || (now_.steps_done > before && now_.steps_done == now_.steps);
      pass_on_findings();
      close_groups(last);
      if (now_.steps_done > 0 && runner_.anywhere(is_cut())) return true;
      if (actions_.inspect) actions_.inspect();
      if (over) return true;
      if (last) continue;  // The data has yet to confirm its end, or to give its error.

      if (groups_.empty() || since_progress_.seconds() >= kChunkSeconds) {
        const PartScope part(Breakdown::Callbacks);
        for (Hook* hook : actions_.hooks) hook->on_progress(now_);
        since_progress_ = {};
      }
      if (runner_.anywhere(actions_.interrupt != nullptr && actions_.interrupt->load()))
        return false;
      if (actions_.pause) actions_.pause();
    }
  }

 private:
  struct Group {
    Hook* hook;
    std::int64_t size;
    bool open = false;
  };

  template <class Work>
  std::invoke_result_t<Work> attempt(const Work& work) const {
    return actions_.fallback.attempt(work);
  }

  bool is_cut() const {
    return std::ranges::none_of(groups_, &Group::open) &&
           std::ranges::any_of(actions_.hooks, &Hook::cuts_epoch_short);
  }

  std::int64_t steps_allowed() const {
    std::int64_t most = paced_ ? chunk_ : std::numeric_limits<std::int64_t>::max();
    for (const Group& group : groups_) {
      most = std::min(most, group.size - now_.steps_done % group.size);
    }
    if (now_.steps_done < now_.steps) most = std::min(most, now_.steps - now_.steps_done);
    return is_cut() ? 1 : most;
  }

  /// Runs some steps and reads the metrics. True if the data has ended.
  bool run_chunk() {
    const Stopwatch watch;
    const std::int64_t most = runner_.agreed(steps_allowed());
    std::int64_t count = 0;
    EpochRunner::Input input = EpochRunner::Input::Ready;
    bool has_news = false;
    do {
      input = attempt([&] { return runner_.await(kPatience); });
      const std::int64_t steps =
          input == EpochRunner::Input::Ready ? run_steps(most - count, count == 0) : 0;
      count += steps;
      has_news = tell_of_wait(input == EpochRunner::Input::Late, steps);
    } while (input != EpochRunner::Input::Over && count < most &&
             !runner_.anywhere(has_news || (paced_ && watch.seconds() >= kChunkSeconds)));

    now_.steps_done += count;
    if (count > 0 || (now_.steps_done > 0 && now_.logs.empty())) {
      const PartScope part(Breakdown::Compute);
      now_.logs = attempt([&] { return runner_.read(); });
    }
    now_.seconds += watch.seconds();
    now_.seconds_starved = runner_.seconds_starved();
    // A chunk that something else ended says little about the pace.
    if (count == chunk_) chunk_ = adapted(count, watch.seconds(), runner_.steps_that_share_work());
    return input == EpochRunner::Input::Over;
  }

  /// True if an instrument has left a finding.
  bool tell_of_wait(bool was_late, std::int64_t steps) {
    bool has_news = false;
    for (const auto& instrument : Instruments::current()) {
      if (std::optional<Finding> finding = instrument->after_wait(was_late, steps)) {
        runner_.note(std::move(*finding));
        has_news = true;
      }
    }
    return has_news;
  }

  std::int64_t run_steps(std::int64_t most, bool is_first) {
    for (Group& group : groups_) {
      if (std::exchange(group.open, true)) continue;
      const PartScope part(Breakdown::Callbacks);
      group.hook->on_group_begin(now_.steps_done);
    }
    if (is_first && refresh(runner_, actions_.fallback) && actions_.retraced) actions_.retraced();
    if (is_first && actions_.prepare) attempt(actions_.prepare);
    if (actions_.admit) most = attempt([&] { return actions_.admit(most); });
    if (is_first && actions_.admitted) attempt(actions_.admitted);
    const PartScope part(Breakdown::Compute);
    const std::int64_t steps = attempt([&] { return runner_.run(most); });
    end_compile_wait();
    return steps;
  }

  void close_groups(bool last) {
    for (Group& group : groups_) {
      if (!last && now_.steps_done % group.size != 0) continue;
      const PartScope part(Breakdown::Callbacks);
      if (std::exchange(group.open, false)) group.hook->on_group_end(now_);
    }
  }

  void pass_on_findings() {
    for (const Finding& finding : runner_.take_findings()) {
      if (actions_.report) {
        actions_.report(finding);
      } else {
        for (Hook* hook : actions_.hooks) hook->on_finding(finding);
      }
    }
  }

  EpochRunner& runner_;
  std::int64_t& chunk_;
  Progress& now_;
  const Actions& actions_;
  bool paced_;
  std::vector<Group> groups_;
  Stopwatch since_progress_;
};

bool StepScheduler::finish(Progress& progress, const Actions& actions) {
  return Epoch(*this, progress, actions).finish();
}

bool refresh(EpochRunner& runner, const verify::Fallback& fallback) {
  // Only a step that has changed is compiled, and so can be refused. The move compiles it anew.
  bool was_refused = false;
  return fallback.attempt([&] { return std::exchange(was_refused, true) || runner.refresh(); });
}

CompileListener tell_of_compiling(const std::vector<Hook*>& hooks) {
  return CompileListener([&hooks](const CompileProgress& progress) {
    for (Hook* hook : hooks) hook->on_compiling(progress);
  });
}

Logs StepScheduler::measure(const std::vector<Hook*>& hooks, verify::Policy policy) {
  const CompileListener listener = tell_of_compiling(hooks);
  const auto admit = [&](std::int64_t most) {
    return policy.is_on ? verifier_.admit(runner_.upcoming(), most) : most;
  };
  const verify::Fallback fallback{.job = "evaluation",
                                  .may_move = policy.may_move,
                                  .can_resume = [this] { return runner_.can_leave_gpu(); },
                                  .move =
                                      [&](const Finding& warning) {
                                        policy.is_on = false;
                                        runner_.note(warning);
                                        runner_.move_to_cpu();
                                      }};
  const EagerScope eager;
  Progress progress{.epochs = 1};
  refresh(runner_, fallback);
  fallback.attempt([&] { runner_.begin(0, 0); });
  finish(progress, {.hooks = hooks, .admit = admit, .fallback = fallback});
  for (Hook* hook : hooks) hook->on_epoch_end(progress);
  return progress.logs;
}

}  // namespace surefit
