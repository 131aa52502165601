// The bridge to the training loop, which runs without the GIL and takes it to trace and to report.

#include <nanobind/stl/map.h>

#include "bindings.h"
#include "core/errors.h"
#include "core/refusal.h"
#include "data.h"
#include "data/prefetcher.h"
#include "data/row_source.h"
#include "diagnostics/report/recorder.h"
#include "guarding.h"
#include "ir/eager_scope.h"
#include "placing.h"
#include "python_source.h"
#include "train/data_parallel.h"
#include "train/dataset_phase.h"
#include "train/inference.h"
#include "train/loop.h"
#include "train/pacer.h"
#include "train/step_graphs.h"

namespace surefit::python {
namespace {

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

void make_rows(BatchedRows* self, nb::handle given, std::int64_t batch_size,
               std::optional<std::uint64_t> shuffle_seed, std::optional<std::int64_t> steps) {
  const Tensors arrays = operands(given);
  if (arrays.empty()) fail("there are no arrays to take batches from");
  std::vector<std::string> names;
  for (std::size_t i = 0; i < arrays.size(); ++i) names.push_back(fmt::format("array {}", i));
  new (self) BatchedRows{all_rows(arrays, names), {batch_size, shuffle_seed, steps}};
}

/// `task` must outlive every call of the result's functions.
Task borrowed_task(nb::handle task) {
  const auto reset = [task] {
    const WithGil gil;
    task.attr("reset")();
  };
  const bool resets = !nb::getattr(task, "reset", nb::none()).is_none();
  return {.step =
              [task](const Tensors& batch) {
                const WithGil gil;
                if (task.attr("step")(Tensors(batch)).is(Py_False)) throw Untraceable();
              },
          .reset_metrics = resets ? std::function<void()>(reset) : nullptr,
          .read_metrics =
              [task] {
                const WithGil gil;
                NamedTensors metrics;
                const auto read = nb::cast<nb::dict>(task.attr("read")());
                for (const auto [name, value] : read)
                  metrics[nb::str(name).c_str()] = operand(value);
                return metrics;
              },
          .eager = nb::cast<bool>(task.attr("eager")),
          .version =
              [task] {
                const WithGil gil;
                return nb::cast<std::uint64_t>(task.attr("version")());
              }};
}

struct Work {
  Phase phase;
  Batching batching{};
  std::vector<Finding> findings{};
};

enum class Passes { One, Many };

/// `data` is Rows or a source. Both arguments must outlive the result.
Work borrowed_work(nb::handle task, nb::handle data, Passes passes) {
  if (!nb::isinstance<BatchedRows>(data)) return {{borrowed_task(task), {}, borrowed_source(data)}};
  const auto& [rows, batching, dataset, edits] = nb::cast<const BatchedRows&>(data);
  Work work{{borrowed_task(task), rows}, batching};
  work.phase.rows_version = [count = &edits] { return *count; };
  if (!dataset) return work;
  const WithoutGil unlocked;
  if (passes == Passes::One) {
    work.phase.source = DatasetImpl::of(*dataset).source(batching);
  } else {
    work.phase = phase_of(work.phase.task, DatasetImpl::of(*dataset), check_signals, work.findings);
  }
  return work;
}

class PythonObserver final : public Observer {
 public:
  explicit PythonObserver(nb::handle observer)
      : observer_(observer), group_size_(nb::cast<std::int64_t>(observer.attr("group_size"))) {}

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

 private:
  template <class Argument>
  void tell(const char* method, Argument argument) {
    const WithGil gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    observer_.attr(method)(std::move(argument));
    stop_ = nb::cast<bool>(observer_.attr("stopped"));
  }

  nb::handle observer_;
  std::int64_t group_size_;
  bool stop_ = false;
};

/// Through Python, so that a notebook shows it.
void print(const std::string& text) {
  const WithGil gil;
  nb::print(text.c_str(), nb::str(""));
}

struct Validator {
  nb::object held;
  std::unique_ptr<Sweep> sweep;
  HeldOut data;
  Pacer pacer{*sweep};
};

/// Takes what the listener's `validated` holds, if it has that: a Validator and its loss.
std::optional<Validated> take_validated(nb::handle listener) {
  const WithGil gil;
  const nb::object held = nb::getattr(listener, "validated", nb::none());
  if (held.is_none()) return std::nullopt;
  listener.attr("validated") = nb::none();
  return Validated{nb::cast<const Validator&>(held[0]).data, nb::cast<double>(held[1])};
}

void run_training(nb::handle task, nb::handle data, nb::handle listener, nb::handle device,
                  std::int64_t epochs, std::int64_t initial_epoch,
                  const std::vector<std::string>& disabled_checks, RunRecorder* recorder,
                  bool profile, bool tf32) {
  const ProfileOptions profiling{profile, recorder ? recorder->record().folder : "", print};
  const auto [phase, batching, findings] = borrowed_work(task, data, Passes::Many);
  TrainingJob job{.training = phase,
                  .epochs = epochs,
                  .batch_size = batching.batch_size,
                  .shuffle_seed = batching.shuffle_seed,
                  .steps_per_epoch = batching.steps_per_epoch,
                  .tf32 = tf32,
                  .initial_epoch = initial_epoch,
                  .checks = Checks(disabled_checks),
                  .guarding = guard_context(listener),
                  .validated_elsewhere = [listener] { return take_validated(listener); },
                  .profile = profiling};
  PythonObserver observer(listener);
  const bool is_named = nb::isinstance<nb::str>(device);
  Placement placement;
  if (is_named) placement.device = Device::parse(nb::cast<std::string>(device));
  placement.every_gpu = placement.device.is_gpu() && names_every_gpu();
  const WithoutGil unlocked;
  job.training.task = traced_once(job.training.task);
  if (!is_named) placement = place_job(job, device);
  placement.findings.insert(placement.findings.end(), findings.begin(), findings.end());
  recorder ? recorder->train(job, placement, {&observer}) : train(job, placement, {&observer});
}

void make_validator(Validator* self, nb::handle task, nb::handle data, const std::string& device,
                    bool tf32) {
  const PartScope part(Breakdown::Validation);
  Work work = borrowed_work(task, data, Passes::Many);
  work.phase.task = traced_once(work.phase.task);
  const HeldOut held_out(work.phase);
  std::unique_ptr<Sweep> sweep;
  {
    const WithoutGil unlocked;
    const EagerScope eager;
    SweepMaker make(Device::parse(device), tf32);
    sweep = parallel::sweep_of_run(make, work.phase, work.batching);
    for (const Finding& finding : work.findings) sweep->note(finding);
    try {
      check_labels(work.phase, work.batching.batch_size);
    } catch (const Refusal& error) {
      fail_about("the validation data", error);
    }
  }
  new (self) Validator{nb::make_tuple(task, data), std::move(sweep), held_out};
}

void validate(Validator& self, nb::handle listener) {
  PythonObserver observer(listener);
  const WithoutGil unlocked;
  const PartScope part(Breakdown::Validation);
  self.pacer.measure({&observer});
}

struct PythonEvaluator {
  nb::object held;
  Evaluator evaluator;
};

void make_evaluator(PythonEvaluator* self, const nb::object& task, const std::string& device) {
  new (self) PythonEvaluator{task, {borrowed_task(task), Device::parse(device)}};
}

/// Judges data that the engine has, before the pass over it.
void guard_ahead(const BatchedRows& data, nb::handle listener) {
  PassGuards guards = pass_guards(listener);
  data.dataset ? guards.see(DatasetImpl::of(*data.dataset)) : guards.see(data.rows);
  for (const Finding& finding : guards.findings()) listener.attr("on_finding")(Finding(finding));
}

void evaluate(const PythonEvaluator& self, nb::handle data, nb::handle listener) {
  Work work = borrowed_work(self.held, data, Passes::One);
  PassGuards guards = pass_guards(listener);
  if (nb::isinstance<BatchedRows>(data)) {
    guard_ahead(nb::cast<const BatchedRows&>(data), listener);
  } else {
    work.phase.source = guards.watched(work.phase.source);
  }
  PythonObserver observer(listener);
  const WithoutGil unlocked;
  self.evaluator(source_of(work.phase, work.batching), {&observer}, work.phase.rows_version);
  for (const Finding& finding : guards.findings()) observer.on_finding(finding);
}

struct PythonPredictor {
  nb::object held;
  Predictor predictor;
};

void make_predictor(PythonPredictor* self, const nb::callable& function,
                    const std::string& device) {
  new (self) PythonPredictor{function, {borrowed_function(function), Device::parse(device)}};
}

Tensors predict(const PythonPredictor& self, const BatchedRows& data, nb::handle listener) {
  PythonObserver observer(listener);
  guard_ahead(data, listener);
  Rows rows = data.rows;
  if (data.dataset) rows.count = data.dataset->size();
  const std::int64_t size = data.batching.batch_size;
  rows.count = std::min(rows.count, data.batching.span_of(0, rows.count).count * size);
  const WithoutGil unlocked;
  if (!data.dataset) return self.predictor(rows, size, &observer);
  const std::shared_ptr<Prefetcher> batches = DatasetImpl::of(*data.dataset).prefetcher(0);
  const auto take = [&](std::int64_t, std::int64_t) {
    return Tensors{batches->next(check_signals).at(0)};
  };
  return self.predictor(take, rows.count, size, &observer);
}

}  // namespace

void bind_training(nb::module_& m) {
  bind_sources(m);
  nb::class_<BatchedRows>(m, "Rows")
      .def("__init__", &make_rows, "arrays"_a, "batch_size"_a, "shuffle_seed"_a = nb::none(),
           "steps"_a = nb::none())
      .def("note_edit", [](BatchedRows& self) { ++self.edits; })
      .def_static("of_dataset", &rows_of_dataset, "data"_a, "steps"_a.none());
  nb::class_<Progress>(m, "Progress")
      .def_ro("epoch", &Progress::epoch)
      .def_ro("steps_done", &Progress::steps_done)
      .def_ro("seconds", &Progress::seconds)
      .def_ro("seconds_starved", &Progress::seconds_starved)
      .def_ro("logs", &Progress::logs);
  m.def("train", &run_training, "task"_a, "data"_a, "observer"_a, "device"_a, "epochs"_a = 1,
        "initial_epoch"_a = 0, "disabled_checks"_a = std::vector<std::string>(),
        "recorder"_a = nb::none(), "profile"_a = false, "tf32"_a = true);
  nb::class_<Validator>(m, "Validator", collectable<Validator>())
      .def("__init__", &make_validator, "task"_a, "data"_a, "device"_a, "tf32"_a = true)
      .def("__call__", &validate, "observer"_a);
  nb::class_<PythonEvaluator>(m, "Evaluator", collectable<PythonEvaluator>())
      .def("__init__", &make_evaluator, "task"_a, "device"_a)
      .def("__call__", &evaluate, "data"_a, "observer"_a);
  nb::class_<PythonPredictor>(m, "Predictor", collectable<PythonPredictor>())
      .def("__init__", &make_predictor, "function"_a, "device"_a)
      .def("__call__", &predict, "rows"_a, "observer"_a);
}

}  // namespace surefit::python
