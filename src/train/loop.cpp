#include "train/loop.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "core/errors.h"
#include "core/refusal.h"
#include "core/stopwatch.h"
#include "ir/eager_scope.h"
#include "runtime/phase_timer.h"
#include "train/data_parallel.h"
#include "train/epoch_runner.h"
#include "train/placement/batch_advice.h"
#include "train/placement/choice.h"
#include "train/step_cache.h"
#include "train/step_scheduler.h"
#include "verify/verifier.h"

namespace surefit {
namespace {

class Run {
 public:
  Run(const TrainingJob& job, const Placement& placement, std::vector<Hook*> hooks,
      const Instruments& instruments)
      : job_(job),
        hooks_(std::move(hooks)),
        instruments_(instruments.all()),
        shuffle_seed_(job.resume ? job.resume->shuffle_seed : job.shuffle_seed) {
    for (const auto& instrument : instruments_) {
      hooks_.push_back(instrument.get());
      instrument->on_attach(batching(), placement,
                            [this](const Finding& finding) { report(finding); });
    }
    history_.device = placement.device;
    fallback_.may_move = placement.automatic;
    verifies_ = job.checks.on("device-mismatch") && verify::Verifier::covers(placement.device);
    for (const Finding& finding : placement.findings) report(finding);
    {
      const PartScope part(Breakdown::Callbacks);
      for (Hook* hook : hooks_) hook->on_train_begin();
    }

    Phase training = job.training;
    for (const auto& instrument : instruments_) instrument->watch_training(training);
    std::optional<Phase> validation = job.validation;
    for (const auto& instrument : instruments_) {
      if (validation) instrument->watch_validation(*validation);
    }
    const verify::Fallback start_on_cpu{
        .job = fallback_.job,
        .may_move = placement.automatic && placement.device.is_gpu(),
        .move = [this](const Finding& warning) {
          training_.reset();
          note_move(warning);
        }};
    start_on_cpu.attempt([&] {
      EpochRunnerFactory make_runner(history_.device, job.tf32);
      training_ = distributed::make_runner_for_run(make_runner, training, batching());
      if (validation)
        validation_ = distributed::make_runner_for_run(make_runner, *validation, {job.batch_size});
    });
    training_scheduler_.emplace(*training_);
    if (validation_) validation_scheduler_.emplace(*validation_);
    progress_.epoch = job.resume ? job.resume->epoch : job.initial_epoch;
    progress_.epochs = job.epochs;
    history_.steps_per_epoch = training_->steps().value_or(0);
    find_variables();
  }

  History finish() && {
    if (job_.resume) {
      restore(*job_.resume);
    } else {
      checkpoint();
    }
    for (const auto& instrument : instruments_) instrument->on_steps_begin(history_.device);
    while (!stopped_ && progress_.epoch < progress_.epochs) {
      const bool trained = train_epoch();
      if (trained && progress_.steps_done == 0) {
        report_no_data();
        break;
      }
      if (!trained || !validate()) {
        history_.interrupted = true;
        return std::move(history_);
      }
      end_epoch();
    }
    for (const auto& instrument : instruments_) instrument->after_epochs();
    const PartScope part(Breakdown::Callbacks);
    for (Hook* hook : hooks_) hook->on_train_end();
    return std::move(history_);
  }

 private:
  Batching batching() const {
    return {job_.batch_size, shuffle_seed_, job_.steps_per_epoch, job_.initial_epoch};
  }

  /// Those that a checkpoint must hold beside the model's.
  void find_variables() {
    if (!job_.checkpoint && !job_.resume) return;
    variables_.emplace(training_->changed(),
                       job_.stored_elsewhere ? job_.stored_elsewhere() : Variables());
  }

  void follow_retrace() {
    find_variables();
    for (const auto& instrument : instruments_) instrument->on_retrace();
  }

  void report_no_data() {
    report({"data-ran-out", Severity::Warning,
            fmt::format("the training data ran out: it has no batch for epoch {} of {}, so "
                        "training was stopped",
                        progress_.epoch + 1, progress_.epochs),
            "a generator can be read only once; make it loop and set `steps_per_epoch`, or pass a "
            "PyDataset or another object that can be iterated again"});
  }

  bool interrupted() const {
    return training_->anywhere(job_.interrupt != nullptr && job_.interrupt->load());
  }

  /// False if it was interrupted. Like `validate`, it has then left a checkpoint.
  bool train_epoch() {
    if (progress_.steps_done == 0) {
      if (interrupted()) {
        if (unsaved_) checkpoint();
        return false;
      }
      {
        const PartScope part(Breakdown::Callbacks);
        for (Hook* hook : hooks_) hook->on_epoch_begin(progress_.epoch);
      }
      if (refresh(*training_, fallback_)) follow_retrace();
      const PartScope part(Breakdown::Compute);
      const Stopwatch watch;
      fallback_.attempt([&] { training_->begin(progress_.epoch, 0); });
      progress_.seconds += watch.seconds();
    }
    StepScheduler::Actions actions = common_actions();
    actions.hooks = hooks_;
    actions.admit = [this](std::int64_t most) {
      return admit(*training_, training_verifier_, most);
    };
    actions.retraced = [this] { follow_retrace(); };
    actions.prepare = [this] {
      for (const auto& instrument : instruments_)
        instrument->before_chunk(progress_, history_.device);
    };
    actions.admitted = [this] {
      for (const auto& instrument : instruments_) instrument->before_first_step(history_.device);
    };
    actions.inspect = [this] { check(&Instrument::check_chunk); };
    if (job_.checkpoint) {
      actions.pause = [this] {
        if (since_checkpoint_.seconds() < job_.checkpoint_seconds) return;
        check(&Instrument::check_weights);
        checkpoint();
      };
    }
    bool finished = false;
    try {
      finished = training_scheduler_.value().finish(progress_, actions);
    } catch (const IndexError&) {
      for (const auto& instrument : instruments_) instrument->on_index_error();
      throw;
    }
    check(&Instrument::check_weights);
    if (!finished) checkpoint();
    return finished;
  }

  std::int64_t admit(EpochRunner& runner, verify::Verifier& verifier, std::int64_t most) const {
    return verifies_ ? verifier.admit(runner.upcoming(), most) : most;
  }

  [[noreturn]] void stop(const Finding& finding) {
    history_.findings.push_back(finding);
    throw TrainingError(fmt::format("{}; {}", finding.message, finding.fix), std::move(history_));
  }

  void note_move(const Finding& finding) {
    verifies_ = false;
    history_.device = Device::cpu();
    report(finding);
  }

  void move_to_cpu(const Finding& finding) {
    note_move(finding);
    for (const auto& instrument : instruments_) instrument->on_steps_begin(history_.device);
    const PartScope part(Breakdown::Startup);
    training_->move_to_cpu();
    if (validation_) validation_->move_to_cpu();
  }

  bool can_leave_gpu() const {
    return training_->can_leave_gpu() && (!validation_ || validation_->can_leave_gpu());
  }

  bool validate() {
    if (!validation_) return true;
    const PartScope part(Breakdown::Validation);
    // Validation overwrites the running metrics, so a resumed run starts from before it.
    std::optional<RunState> before;
    if (job_.checkpoint && job_.interrupt != nullptr) before = state();
    Progress measured;
    refresh(*validation_, fallback_);
    fallback_.attempt([&] { validation_->begin(progress_.epoch, 0); });
    StepScheduler::Actions actions = common_actions();
    actions.admit = [this](std::int64_t most) {
      return admit(*validation_, validation_verifier_, most);
    };
    if (!validation_scheduler_.value().finish(measured, actions)) {
      if (before) job_.checkpoint(*before);
      return false;
    }
    for (const auto& [name, value] : measured.logs) progress_.logs["val_" + name] = value;
    for (const auto& instrument : instruments_)
      instrument->after_validation(progress_, measured.logs);
    return true;
  }

  StepScheduler::Actions common_actions() {
    return {.interrupt = job_.interrupt,
            .report = [this](const Finding& finding) { report(finding); },
            .fallback = fallback_};
  }

  void end_epoch() {
    std::optional<PartScope> part(Breakdown::Callbacks);
    for (Hook* hook : hooks_) hook->review_epoch(progress_.epoch, progress_.logs);
    for (const auto& [name, value] : progress_.logs) history_.metrics[name].push_back(value);
    history_.epoch_seconds.push_back(progress_.seconds);
    history_.steps_per_epoch = std::max(history_.steps_per_epoch, progress_.steps_done);
    for (Hook* hook : hooks_) hook->on_epoch_end(progress_);
    stopped_ = training_->anywhere(std::ranges::any_of(hooks_, &Hook::wants_stop));
    part.reset();
    ++progress_.epoch;
    progress_.steps_done = 0;
    progress_.seconds = 0;

    // An epoch may take less time than a checkpoint, which waits for the disk.
    constexpr double kMaxShare = 0.05;
    const double pause = std::min(checkpoint_cost_ / kMaxShare, job_.checkpoint_seconds);
    unsaved_ = true;
    if (stopped_ || progress_.epoch >= progress_.epochs || since_checkpoint_.seconds() >= pause) {
      checkpoint();
    }
  }

  void checkpoint() {
    if (!job_.checkpoint) return;
    const PartScope part(Breakdown::Checkpoints);
    const Stopwatch watch;
    job_.checkpoint(state());
    unsaved_ = false;
    checkpoint_cost_ = watch.seconds();
    since_checkpoint_ = {};
  }

  RunState state() const {
    RunState now{.epoch = progress_.epoch,
                 .step = progress_.steps_done,
                 .seconds = progress_.seconds,
                 .stopped = stopped_,
                 .shuffle_seed = shuffle_seed_,
                 .history = history_};
    if (variables_) add_under(now.tensors, "step/", variables_->read());
    for (const Hook* hook : hooks_) add_under(now.tensors, "observer/", hook->state());
    return now;
  }

  void restore(const RunState& saved) {
    const std::int64_t steps = training_->steps().value_or(saved.step);
    if (saved.epoch < 0 || saved.step < 0 || saved.step > steps) {
      fail(
          "cannot resume at step {} of epoch {}: an epoch has {} steps; use the data and the "
          "batch size that the run began with",
          saved.step, saved.epoch + 1, steps);
    }
    if (saved.step > 0) fallback_.attempt([&] { training_->begin(saved.epoch, saved.step); });
    const NamedTensors values = take_under(saved.tensors, "step/");
    if (variables_)
      saved.step_changed ? variables_->write_matching(values) : variables_->write(values);
    const NamedTensors kept = take_under(saved.tensors, "observer/");
    for (Hook* hook : hooks_) hook->restore(kept);
    progress_.steps_done = saved.step;
    progress_.seconds = saved.seconds;
    stopped_ = saved.stopped;
    history_.metrics = saved.history.metrics;
    history_.epoch_seconds = saved.history.epoch_seconds;
  }

  void report(const Finding& finding) {
    history_.findings.push_back(finding);
    for (Hook* hook : hooks_) hook->on_finding(finding);
  }

  /// Stops the run if an instrument answers `question` with a finding.
  void check(std::optional<Finding> (Instrument::*question)(const Progress&)) {
    for (const auto& instrument : instruments_) {
      const std::optional<Finding> finding =
          fallback_.attempt([&] { return std::invoke(question, instrument, progress_); });
      if (finding) stop(*finding);
    }
  }

  const TrainingJob& job_;
  std::vector<Hook*> hooks_;  ///< The caller's, and then the instruments.
  const Instruments::List& instruments_;
  std::optional<std::uint64_t> shuffle_seed_;
  std::unique_ptr<EpochRunner> training_;
  std::unique_ptr<EpochRunner> validation_;
  std::optional<StepScheduler> training_scheduler_;
  std::optional<StepScheduler> validation_scheduler_;
  std::optional<NamedVariables> variables_;
  verify::Verifier training_verifier_;
  verify::Verifier validation_verifier_;
  bool verifies_ = false;
  verify::Fallback fallback_{.job = "training",
                             .can_resume = [this] { return can_leave_gpu(); },
                             .move = [this](const Finding& warning) { move_to_cpu(warning); },
                             .stop = [this](const Finding& error) { stop(error); }};
  Stopwatch since_checkpoint_;
  double checkpoint_cost_ = 0;  ///< The seconds that the last one took.
  bool unsaved_ = false;        ///< Whether an epoch has ended since.
  bool stopped_ = false;

  Progress progress_;
  History history_;
};

History run_with_instruments(const TrainingJob& job, const Placement& placement,
                             const std::vector<Hook*>& hooks) {
  const CompileListener listener = tell_of_compiling(hooks);
  Instruments instruments(job);
  History history;
  try {
    history = Run(job, placement, hooks, instruments).finish();
  } catch (const std::exception&) {
    try {
      instruments.finish(hooks);
    } catch (const std::exception&) {
      // The first error matters more.
    }
    throw;
  }
  for (Finding& finding : instruments.finish(hooks)) history.findings.push_back(std::move(finding));
  return history;
}

History train_here(const TrainingJob& job, const Placement& placement,
                   const std::vector<Hook*>& hooks) {
  if (job.epochs < 0) fail("epochs cannot be negative, got {}", job.epochs);
  if (job.initial_epoch < 0) fail("initial_epoch cannot be negative, got {}", job.initial_epoch);
  if (!(job.checkpoint_seconds >= 0)) {
    fail("checkpoint_seconds cannot be negative, got {}", job.checkpoint_seconds);
  }
  check_batch_size(job.batch_size);
  TrainingJob traced = job;
  traced.training.step_function = traced_once(job.training.step_function);
  try {
    History history = run_with_instruments(traced, placement, hooks);
    if (history.device.is_gpu()) {
      synchronize(history.device);  // Gives the run's memory back.
      if (!history.epoch_seconds.empty()) remember_compiled(workload_of(traced));
    }
    return history;
  } catch (const OutOfMemory& error) {
    explain_out_of_memory(error, traced, error.is_on_gpu() ? placement.device : Device::cpu());
  }
}

}  // namespace

History train(const TrainingJob& job, const Placement& placement, const std::vector<Hook*>& hooks) {
  const EagerScope eager;
  return distributed::run_together(job, placement,
                                   [&](const TrainingJob& own, const Placement& where) {
                                     return train_here(own, where, hooks);
                                   });
}

}  // namespace surefit
