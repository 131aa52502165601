// The bridge to the training loop, which runs without the GIL and takes it to trace and to report.

#include <nanobind/stl/map.h>

#include "bindings.h"
#include "core/errors.h"
#include "core/refusal.h"
#include "data.h"
#include "data/prefetcher.h"
#include "diagnostics/diagnostics.h"
#include "diagnostics/report/recorder.h"
#include "guarding.h"
#include "ir/eager_scope.h"
#include "placing.h"
#include "python_source.h"
#include "train/data_parallel.h"
#include "train/dataset_phase.h"
#include "train/inference.h"
#include "train/loop.h"
#include "train/step_cache.h"
#include "train/step_scheduler.h"

namespace surefit::python {
namespace {

using StepFunctionObject = Annotated<"surefit._protocols.StepFunction">;
using HookObject = Annotated<"surefit._protocols.Hook">;
using DataObject = Annotated<"Rows | surefit._protocols.Source">;
using DeviceOrPlacer = Annotated<"str | surefit._protocols.Placer">;

struct BatchedRows {
  Rows rows;
  Batching batching;
  std::optional<Dataset> dataset{};  ///< Instead of `rows`.
  std::uint64_t edits = 0;           ///< How often Python has written to the rows.
};

BatchedRows rows_of_dataset(const Dataset& dataset, std::optional<std::int64_t> steps) {
  const DatasetImpl& data = DatasetImpl::of(dataset);
  return {{}, {data.batch_size.value_or(Batching().batch_size), data.shuffle_seed, steps}, dataset};
}

void make_rows(BatchedRows* self, Operands given, std::int64_t batch_size,
               std::optional<std::uint64_t> shuffle_seed, std::optional<std::int64_t> steps) {
  const Tensors arrays = operands(given);
  if (arrays.empty()) fail("there are no arrays to take batches from");
  std::vector<std::string> names;
  for (std::size_t i = 0; i < arrays.size(); ++i) names.push_back(fmt::format("array {}", i));
  new (self) BatchedRows{all_rows(arrays, names), {batch_size, shuffle_seed, steps}};
}

/// `step_function` must outlive every call of the result's functions.
StepFunction borrowed_step_function(nb::handle step_function) {
  const auto reset = [step_function] {
    const WithGil gil;
    step_function.attr("reset")();
  };
  const bool resets = !nb::getattr(step_function, "reset", nb::none()).is_none();
  return {.step =
              [step_function](const Tensors& batch) {
                const WithGil gil;
                if (call_with_tensors(step_function.attr("step"), batch).is(Py_False))
                  throw Untraceable();
              },
          .reset_metrics = resets ? std::function<void()>(reset) : nullptr,
          .read_metrics =
              [step_function] {
                const WithGil gil;
                NamedTensors metrics;
                const auto read = nb::cast<nb::dict>(step_function.attr("read")());
                for (const auto [name, value] : read)
                  metrics[nb::str(name).c_str()] = operand(value);
                return metrics;
              },
          .eager = nb::cast<bool>(step_function.attr("eager")),
          .version =
              [step_function] {
                const WithGil gil;
                return nb::cast<std::uint64_t>(step_function.attr("version")());
              }};
}

struct Work {
  Phase phase;
  Batching batching{};
  std::vector<Finding> findings{};
};

enum class Passes { One, Many };

/// `data` is Rows or a source. Both arguments must outlive the result.
Work borrowed_work(nb::handle step_function, nb::handle data, Passes passes) {
  if (!nb::isinstance<BatchedRows>(data))
    return {{borrowed_step_function(step_function), {}, borrowed_source(data)}};
  const auto& [rows, batching, dataset, edits] = nb::cast<const BatchedRows&>(data);
  Work work{{borrowed_step_function(step_function), rows}, batching};
  work.phase.rows_version = [count = &edits] { return *count; };
  if (!dataset) return work;
  const WithoutGil unlocked;
  if (passes == Passes::One) {
    work.phase.source = DatasetImpl::of(*dataset).source(batching);
  } else {
    work.phase =
        phase_of(work.phase.step_function, DatasetImpl::of(*dataset), check_signals, work.findings);
  }
  return work;
}

class PythonHook final : public Hook {
 public:
  explicit PythonHook(nb::handle hook)
      : hook_(hook), group_size_(nb::cast<std::int64_t>(hook.attr("group_size"))) {}

  // Even with nothing to show, the pauses are when Ctrl-C is noticed.
  bool wants_progress() const override { return true; }
  std::int64_t group_size() const override { return group_size_; }
  bool wants_stop() const override { return stop_; }
  bool cuts_epoch_short() const override { return stop_; }
  void on_epoch_begin(std::int64_t epoch) override { tell("on_epoch_begin", epoch); }
  void on_group_begin(std::int64_t step) override { tell("on_group_begin", step); }
  void on_group_end(const Progress& now) override { tell("on_group_end", Progress(now)); }
  void on_progress(const Progress& now) override { tell("on_progress", Progress(now)); }
  void on_epoch_end(const Progress& now) override { tell("on_epoch_end", Progress(now)); }
  void on_finding(const Finding& finding) override { tell("on_finding", Finding(finding)); }
  void on_compiling(const CompileProgress& now) override {
    tell("on_compiling", fmt::format("{}: {}/{}", now.doing, now.done, now.total));
  }

 private:
  template <class Argument>
  void tell(const char* method, Argument argument) {
    const WithGil gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    hook_.attr(method)(std::move(argument));
    stop_ = nb::cast<bool>(hook_.attr("stopped"));
  }

  nb::handle hook_;
  std::int64_t group_size_;
  bool stop_ = false;
};

/// Through Python, so that a notebook shows it.
void print(const std::string& text) {
  const WithGil gil;
  nb::print(text.c_str(), nb::str(""));
}

struct KeptSteps {
  std::shared_ptr<StepCache> cache = make_step_cache();
};

std::shared_ptr<StepCache> cache_in(const KeptSteps* kept) {
  return kept != nullptr ? kept->cache : nullptr;
}

struct Validator {
  nb::object held;
  std::unique_ptr<EpochRunner> runner;
  HeldOut data;
  StepScheduler scheduler{*runner};
};

/// Takes what the listener's `validated` holds, if it has that: a Validator and its loss.
std::optional<Validated> take_validated(nb::handle listener) {
  const WithGil gil;
  const nb::object held = nb::getattr(listener, "validated", nb::none());
  if (held.is_none()) return std::nullopt;
  listener.attr("validated") = nb::none();
  return Validated{nb::cast<const Validator&>(held[0]).data, nb::cast<double>(held[1])};
}

void run_training(StepFunctionObject step_function, DataObject data, HookObject listener,
                  DeviceOrPlacer device, std::int64_t epochs, std::int64_t initial_epoch,
                  const std::vector<std::string>& disabled_checks, RunRecorder* recorder,
                  bool profile, bool tf32, const KeptSteps* kept) {
  const ProfileOptions profiling{profile, recorder ? recorder->record().folder : "", print};
  const auto [phase, batching, findings] = borrowed_work(step_function, data, Passes::Many);
  TrainingJob job{.training = phase,
                  .epochs = epochs,
                  .batch_size = batching.batch_size,
                  .shuffle_seed = batching.shuffle_seed,
                  .steps_per_epoch = batching.steps_per_epoch,
                  .tf32 = tf32,
                  .initial_epoch = initial_epoch,
                  .checks = Checks(disabled_checks)};
  GuardContext guarding = guard_context(listener);
  guarding.validated_elsewhere = [listener] { return take_validated(listener); };
  add_diagnostics(job, std::move(guarding), profiling);
  PythonHook hook(listener);
  const bool is_named = nb::isinstance<nb::str>(device);
  Placement placement;
  if (is_named) placement.device = Device::parse(nb::cast<std::string>(device));
  placement.every_gpu = placement.device.is_gpu() && names_every_gpu();
  const WithoutGil unlocked;
  job.training.step_function = traced_once(job.training.step_function, cache_in(kept));
  if (!is_named) placement = place_job(job, device);
  placement.findings.insert(placement.findings.end(), findings.begin(), findings.end());
  recorder ? recorder->train(job, placement, {&hook}) : train(job, placement, {&hook});
}

void make_validator(Validator* self, StepFunctionObject step_function, DataObject data,
                    const std::string& device, bool tf32, const KeptSteps* kept) {
  const PartScope part(Breakdown::Validation);
  Work work = borrowed_work(step_function, data, Passes::Many);
  work.phase.step_function = traced_once(work.phase.step_function, cache_in(kept));
  const HeldOut held_out(work.phase);
  const bool may_move = verification_policy().may_move;
  std::unique_ptr<EpochRunner> runner;
  {
    const WithoutGil unlocked;
    const EagerScope eager;
    Device chosen = Device::parse(device);
    const verify::Fallback start_on_cpu{.job = "validation",
                                        .may_move = may_move && !has_other_ranks(),
                                        .move = [&](const Finding& warning) {
                                          chosen = Device::cpu();
                                          work.findings.push_back(warning);
                                        }};
    runner = start_on_cpu.attempt([&] {
      EpochRunnerFactory make(chosen, tf32);
      return distributed::make_runner_for_run(make, work.phase, work.batching);
    });
    for (const Finding& finding : work.findings) runner->note(finding);
    try {
      check_labels(work.phase, work.batching.batch_size);
    } catch (const Refusal& error) {
      fail_about("the validation data", error);
    }
  }
  new (self) Validator{nb::make_tuple(step_function, data), std::move(runner), held_out};
}

void validate(Validator& self, HookObject listener) {
  PythonHook hook(listener);
  const verify::Policy policy = verification_policy();
  const WithoutGil unlocked;
  const PartScope part(Breakdown::Validation);
  self.scheduler.measure({&hook}, policy);
}

struct PythonEvaluator {
  nb::object held;
  Evaluator evaluator;
};

void make_evaluator(PythonEvaluator* self, StepFunctionObject step_function,
                    const std::string& device) {
  new (self) PythonEvaluator{nb::borrow(step_function),
                             {borrowed_step_function(step_function), Device::parse(device)}};
}

/// Judges data that the engine has, before the pass over it.
void guard_ahead(const BatchedRows& data, nb::handle listener) {
  PassGuards guards = pass_guards(listener);
  data.dataset ? guards.see(DatasetImpl::of(*data.dataset)) : guards.see(data.rows);
  for (const Finding& finding : guards.findings()) listener.attr("on_finding")(Finding(finding));
}

void evaluate(const PythonEvaluator& self, DataObject data, HookObject listener) {
  Work work = borrowed_work(self.held, data, Passes::One);
  PassGuards guards = pass_guards(listener);
  if (nb::isinstance<BatchedRows>(data)) {
    guard_ahead(nb::cast<const BatchedRows&>(data), listener);
  } else {
    work.phase.source = guards.watched(work.phase.source);
  }
  PythonHook hook(listener);
  const verify::Policy policy = verification_policy();
  const WithoutGil unlocked;
  self.evaluator(source_of(work.phase, work.batching), policy, {&hook}, work.phase.rows_version);
  for (const Finding& finding : guards.findings()) hook.on_finding(finding);
}

struct PythonPredictor {
  nb::object held;
  Predictor predictor;
};

void make_predictor(PythonPredictor* self, const TensorFunction& function,
                    const std::string& device) {
  new (self) PythonPredictor{function, {borrowed_function(function), Device::parse(device)}};
}

Tensors predict(const PythonPredictor& self, const BatchedRows& data, HookObject listener) {
  PythonHook hook(listener);
  guard_ahead(data, listener);
  Rows rows = data.rows;
  if (data.dataset) rows.count = data.dataset->size();
  const std::int64_t size = data.batching.batch_size;
  rows.count = std::min(rows.count, data.batching.span_of(0, rows.count).count * size);
  const verify::Policy policy = verification_policy();
  const WithoutGil unlocked;
  if (!data.dataset) return self.predictor(rows, size, policy, &hook);
  const std::shared_ptr<Prefetcher> batches = DatasetImpl::of(*data.dataset).prefetcher(0);
  const auto take = [&](std::int64_t, std::int64_t) {
    return Tensors{batches->next(check_signals).at(0)};
  };
  return self.predictor(take, rows.count, size, policy, &hook);
}

}  // namespace

void bind_training(nb::module_& m) {
  bind_sources(m);
  nb::class_<BatchedRows>(m, "Rows",
                          "Arrays that share their first axis, and how to batch them.\n\nThey are "
                          "not copied if they are on the device: make them with `surefit.tensor(x, "
                          "copy=False)`. `steps` is Keras's `steps_per_epoch`.")
      .def("__init__", &make_rows, "arrays"_a, "batch_size"_a, "shuffle_seed"_a = nb::none(),
           "steps"_a = nb::none())
      .def(
          "note_edit", [](BatchedRows& self) { ++self.edits; },
          "Says, between two steps, that the memory of the arrays has been written to.")
      .def_static(
          "of_dataset", &rows_of_dataset, "data"_a, "steps"_a.none(),
          "With its own batches and order. `train` and a Validator decode it once if it fits.");
  nb::class_<Progress>(m, "Progress")
      .def_ro("epoch", &Progress::epoch)
      .def_ro("steps_done", &Progress::steps_done)
      .def_ro("seconds", &Progress::seconds)
      .def_ro("seconds_starved", &Progress::seconds_starved)
      .def_ro("logs", &Progress::logs);
  nb::class_<KeptSteps>(m, "StepCache",
                        "What was compiled of one step function, for its next run. It serves one "
                        "run at a time.")
      .def(nb::init<>())
      .def(
          "doubt", [](const KeptSteps& self) { doubt_traces(*self.cache); },
          "Has the next run trace one batch again, and compile anew if its graph has changed.");

  m.def("train", &run_training, "step_function"_a, "data"_a, "hook"_a, "device"_a, "epochs"_a = 1,
        "initial_epoch"_a = 0, "disabled_checks"_a = std::vector<std::string>(),
        "recorder"_a = nb::none(), "profile"_a = false, "tf32"_a = true, "cache"_a = nb::none(),
        "The engine's training loop. Raises TrainingError when the metric \"loss\" is not finite.");
  nb::class_<Validator>(
      m, "Validator", collectable<Validator>(),
      "Runs one epoch of the same data at each call. Rows stay on the device if they fit.")
      .def("__init__", &make_validator, "step_function"_a, "data"_a, "device"_a, "tf32"_a = true,
           "cache"_a = nb::none())
      .def("__call__", &validate, "hook"_a);
  nb::class_<PythonEvaluator>(
      m, "Evaluator", collectable<PythonEvaluator>(),
      "Runs one epoch of any data, which it streams. It keeps the compiled steps.")
      .def("__init__", &make_evaluator, "step_function"_a, "device"_a)
      .def("__call__", &evaluate, "data"_a, "hook"_a);
  nb::class_<PythonPredictor>(
      m, "Predictor", collectable<PythonPredictor>(),
      "Runs `function` on each batch of any rows, and joins the results on the CPU.")
      .def("__init__", &make_predictor, "function"_a, "device"_a)
      .def("__call__", &predict, "rows"_a, "hook"_a, "The hook hears of no epoch or group.");
}

}  // namespace surefit::python
