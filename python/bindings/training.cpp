// The bridge to the training loop, which runs without the GIL and takes it to trace and to report.

#include <nanobind/stl/map.h>

#include "bindings.h"
#include "core/errors.h"
#include "core/tensor_impl.h"
#include "ops/eager_scope.h"
#include "train/inference.h"
#include "train/loop.h"
#include "train/sweep.h"

namespace surefit::python {
namespace {

using Unlocked = nb::call_guard<nb::gil_scoped_release>;

Rows rows_of(nb::handle given, std::int64_t first, std::int64_t count) {
  const Tensors arrays = operands(given);
  if (arrays.empty()) fail("there are no arrays to take batches from");
  std::vector<std::string> names;
  for (std::size_t i = 0; i < arrays.size(); ++i) names.push_back(fmt::format("array {}", i));
  const std::int64_t total = all_rows(arrays, names).count;
  if (count == -1 && first >= 0) count = total - first;
  if (first < 0 || count < 1 || count > total - first)
    fail("cannot take {} rows from row {} on: the arrays have {}", count, first, total);
  return {arrays, first, count};
}

/// The phase's functions borrow those in `held`. They are called only while they are traced.
struct PythonTask {
  nb::object held;
  Phase phase;
};

void make_task(PythonTask* self, nb::handle step, nb::handle reset, nb::handle read,
               const std::vector<std::string>& names, nb::handle arrays, std::int64_t first,
               std::int64_t count) {
  const Task task{.step =
                      [step](const Tensors& batch) {
                        const nb::gil_scoped_acquire gil;
                        step(Tensors(batch));
                      },
                  .reset_metrics =
                      [reset] {
                        const nb::gil_scoped_acquire gil;
                        reset();
                      },
                  .read_metrics =
                      [read] {
                        const nb::gil_scoped_acquire gil;
                        return operands(read());
                      },
                  .metric_names = names};
  new (self) PythonTask{nb::make_tuple(step, reset, read), {task, rows_of(arrays, first, count)}};
}

class PythonObserver final : public Observer {
 public:
  explicit PythonObserver(nb::handle observer) : observer_(observer) {}

  // Even with nothing to show, the pauses are when Ctrl-C is noticed.
  bool wants_progress() const override { return true; }
  bool wants_stop() const override { return stop_; }
  void on_epoch_begin(std::int64_t epoch) override { tell("on_epoch_begin", epoch); }
  void on_progress(const Progress& now) override { tell("on_progress", now.steps_done, now.logs); }
  void on_epoch_end(const Progress& now) override {
    stop_ = tell("on_epoch_end", now.epoch, now.logs);
  }

 private:
  /// Whether the method returned something true.
  template <class... Arguments>
  bool tell(const char* method, const Arguments&... arguments) {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    return static_cast<bool>(nb::bool_(observer_.attr(method)(arguments...)));
  }

  nb::handle observer_;
  bool stop_ = false;
};

std::vector<Finding> run_training(const PythonTask& training, nb::handle listener,
                                  const std::string& device, std::int64_t batch_size,
                                  std::int64_t epochs, std::int64_t initial_epoch,
                                  std::optional<std::uint64_t> shuffle_seed,
                                  const PythonTask* validation, bool tf32) {
  PythonObserver observer(listener);
  const nb::gil_scoped_release unlocked;
  const TrainingJob job{
      .training = training.phase,
      .validation = validation != nullptr ? std::optional(validation->phase) : std::nullopt,
      .epochs = epochs,
      .batch_size = batch_size,
      .shuffle_seed = shuffle_seed,
      .tf32 = tf32,
      .initial_epoch = initial_epoch};
  return train(job, {.device = Device::parse(device)}, {&observer}).findings;
}

void make_sweep(Sweep* self, const PythonTask& task, const std::string& name,
                std::int64_t batch_size, std::optional<std::uint64_t> shuffle_seed, bool tf32) {
  const EagerScope eager;
  const Device device = Device::parse(name);
  Rows rows = task.phase.rows;
  for (Tensor& array : rows.arrays) array = transfer(array, device);
  new (self)
      Sweep(task.phase.task, rows, batch_size, shuffle_seed, {.device = device, .tf32 = tf32});
}

struct PythonPredictor {
  nb::object held;
  Predictor predictor;
};

}  // namespace

void bind_training(nb::module_& m) {
  nb::class_<PythonTask>(m, "Task", collectable<PythonTask>())
      .def("__init__", &make_task, "step"_a, "reset"_a, "read"_a, "names"_a, "arrays"_a,
           "first"_a = 0, "count"_a = -1);
  m.def("train", &run_training, "training"_a, "observer"_a, "device"_a, "batch_size"_a,
        "epochs"_a = 1, "initial_epoch"_a = 0, "shuffle_seed"_a = nb::none(),
        "validation"_a = nb::none(), "tf32"_a = true);

  nb::class_<Sweep>(m, "Sweep")
      .def("__init__", &make_sweep, "task"_a, "device"_a, "batch_size"_a,
           "shuffle_seed"_a = nb::none(), "tf32"_a = true, Unlocked())
      .def_prop_ro("steps", &Sweep::steps)
      .def_prop_ro("steps_done", &Sweep::steps_done)
      .def("skip_epochs", &Sweep::skip_epochs, "count"_a)
      .def("begin", &Sweep::begin, Unlocked())
      .def(
          "run",
          [](Sweep& sweep, std::int64_t count) {
            if (count < 0) fail("cannot run {} steps", count);
            sweep.run(count);
          },
          "count"_a, Unlocked())
      .def("read", &Sweep::read, Unlocked());

  nb::class_<PythonPredictor>(m, "Predictor", collectable<PythonPredictor>())
      .def(
          "__init__",
          [](PythonPredictor* self, const nb::callable& function, const std::string& device) {
            new (self)
                PythonPredictor{function, {borrowed_function(function), Device::parse(device)}};
          },
          "function"_a, "device"_a)
      .def(
          "__call__",
          [](const PythonPredictor& self, nb::handle arrays, std::int64_t batch_size,
             std::int64_t first, std::int64_t count) {
            const Rows rows = rows_of(arrays, first, count);
            const nb::gil_scoped_release unlocked;
            return self.predictor(rows, batch_size);
          },
          "arrays"_a, "batch_size"_a, "first"_a = 0, "count"_a = -1);
}

}  // namespace surefit::python
