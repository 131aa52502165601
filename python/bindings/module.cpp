// The module itself, with its errors and devices.

#include <filesystem>

#include "bindings.h"
#include "core/ranks.h"
#include "core/refusal.h"
#include "core/terminal.h"
#include "data.h"
#include "distributed/agreement.h"
#include "guarding.h"
#include "placing.h"
#include "surefit/history.h"
#include "train/placement/placement.h"
#include "verify/fallback.h"

namespace surefit::python {
namespace {

thread_local std::optional<Device> scope_device;
thread_local bool scope_has_every_gpu = false;

/// Raises an error of the class `kind`, with any `findings` as its attribute. A traceback prints
/// the message, so that is escaped.
void raise_with(nb::handle kind, const char* message, const std::vector<Finding>& findings = {}) {
  const nb::object error = kind(escape_controls(message));
  if (!findings.empty()) error.attr("findings") = nb::cast(findings);
  PyErr_SetObject(kind.ptr(), error.ptr());
}

void bind_errors(nb::module_& m) {
  // The translator that is registered last is tried first.
  const nb::exception<Error> error(m, "Error", PyExc_RuntimeError);
  const nb::exception<InputError> input(m, "InputError",
                                        nb::make_tuple(error, nb::handle(PyExc_ValueError)));
  const nb::exception<TracedValueError> traced(m, "TracedValueError",
                                               nb::make_tuple(error, nb::handle(PyExc_TypeError)));
  const nb::exception<DeviceError> device(m, "DeviceError", error);
  const nb::exception<OutOfMemory> memory(m, "OutOfMemoryError", device);
  const nb::exception<TrainingError> training(m, "TrainingError", error);
  error.attr("findings") = nb::tuple();
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* module) {
        const nb::handle engine(static_cast<PyObject*>(module));
        try {
          std::rethrow_exception(thrown);
        } catch (const TrainingError& stop) {
          raise_with(nb::getattr(engine, "TrainingError"), stop.what(), stop.history().findings);
        } catch (const Refusal& refusal) {
          raise_with(nb::getattr(engine, "InputError"), refusal.what(),
                     {{refusal.id(), Severity::Error, refusal.what(), refusal.fix()}});
        } catch (const InputError& failure) {
          raise_with(nb::getattr(engine, "InputError"), failure.what());
        } catch (const TracedValueError& failure) {
          raise_with(nb::getattr(engine, "TracedValueError"), failure.what());
        } catch (const OutOfMemory& failure) {
          raise_with(nb::getattr(engine, "OutOfMemoryError"), failure.what());
        } catch (const DeviceError& failure) {
          raise_with(nb::getattr(engine, "DeviceError"), failure.what());
        } catch (const Error& failure) {
          raise_with(nb::getattr(engine, "Error"), failure.what());
        } catch (const std::filesystem::filesystem_error& failure) {
          raise_with(PyExc_RuntimeError, failure.what());
        }
      },
      m.ptr());
}

void bind_devices(nb::module_& m) {
  nb::class_<Finding>(m, "Finding")
      .def(
          "__init__",
          [](Finding* self, const std::string& id, const std::string& message,
             const std::string& fix) {
            new (self) Finding{id, Severity::Warning, message, fix};
          },
          "id"_a, "message"_a, "fix"_a, "A warning.")
      .def_ro("id", &Finding::id)
      .def_prop_ro("tells_of_move", &verify::tells_of_move,
                   "Whether a job has left a GPU for the CPU.")
      .def_prop_ro("severity", [](const Finding& f) { return std::string(to_string(f.severity)); })
      .def_prop_ro("message", [](const Finding& f) { return escape_controls(f.message); })
      .def_prop_ro("fix", [](const Finding& f) { return escape_controls(f.fix); })
      .def("__repr__",
           [](const Finding& f) {
             return fmt::format("<{} [{}]: {}>", to_string(f.severity), f.id,
                                escape_controls(f.message));
           })
      // Histories and errors hold findings, and are copied and sent between processes.
      .def("__getstate__",
           [](const Finding& f) {
             return nb::make_tuple(f.id, static_cast<int>(f.severity), escape_controls(f.message),
                                   escape_controls(f.fix));
           })
      .def("__setstate__", [](Finding* self, const nb::tuple& state) {
        const auto text = [&](int i) { return nb::cast<std::string>(state[i]); };
        new (self)
            Finding{text(0), static_cast<Severity>(nb::cast<int>(state[1])), text(2), text(3)};
      });
  nb::class_<DeviceInfo>(m, "DeviceInfo")
      .def_prop_ro("device", [](const DeviceInfo& info) { return to_string(info.device); })
      .def_ro("name", &DeviceInfo::name)
      .def_ro("detail", &DeviceInfo::detail)
      .def_ro("memory_bytes", &DeviceInfo::memory_bytes)
      .def("__repr__", [](const DeviceInfo& info) {
        return "<" + to_string(info.device) + ": " + info.name + ", " + info.detail + ">";
      });
  nb::class_<Placement>(m, "Placement")
      .def_prop_ro("device", [](const Placement& placement) { return to_string(placement.device); })
      .def_ro("every_gpu", &Placement::every_gpu)
      .def_ro("reason", &Placement::reason)
      .def_ro("findings", &Placement::findings);

  m.def("list_devices", [] { return list_devices().usable; });
  m.def(
      "gpu_problem", [] { return list_devices().gpu_problem; },
      "Why no GPU is usable. Empty if one is.");
  m.def(
      "place",
      [](const std::string& request) {
        if (request.empty() && scope_device) return Placement{*scope_device, "set by a scope", {}};
        return place(request);
      },
      "request"_a = "",
      "Opens \"auto\", \"cpu\" or \"gpu[:N]\". By default: the scope's, SUREFIT_DEVICE, then "
      "\"auto\".");
  m.def(
      "synchronize", [](const std::string& device) { synchronize(Device::parse(device)); },
      "device"_a, nb::call_guard<WithoutGil>());
  m.def("scope_device",
        [] { return scope_device ? DeviceName(to_string(*scope_device)) : DeviceName(); });
  m.def("scope_has_every_gpu", [] { return scope_has_every_gpu; });
  m.def(
      "set_scope_device",
      [](const DeviceName& name, bool every_gpu) {
        scope_device = name ? std::optional(Device::parse(*name)) : std::nullopt;
        scope_has_every_gpu = every_gpu;
      },
      "device"_a.none(), "every_gpu"_a = false,
      "For this thread. `surefit.device` is the context manager over it.");
  m.def(
      "rank", [] { return ranks().world.rank; }, "Among the processes that mpirun started.");
  m.def("rank_count", [] { return ranks().world.size; });
  m.def("from_first_rank", &distributed::from_first_rank, "value"_a, nb::call_guard<WithoutGil>(),
        "Rank 0's value. Every rank must call it.");
}

}  // namespace

bool names_every_gpu() {
  return scope_device ? scope_has_every_gpu : !is_automatic("") && place("").every_gpu;
}

std::optional<Device> chosen_device(const DeviceName& name) {
  return name ? Device::parse(*name) : scope_device;
}

}  // namespace surefit::python

NB_MODULE(_engine, m) {
  using namespace surefit::python;
  // Keras keeps tensors in globals that Python does not free at exit.
  nb::set_leak_warnings(false);
  m.doc() =
      "The C++ engine. Operations mean what include/surefit/ops.h and window_ops.h say.\n\n"
      "An operand, annotated as `object`, is a Tensor, a Variable, a Python number (whose dtype "
      "gives way to a tensor's), or anything else that `surefit.tensor` takes. Dtypes and devices "
      "are strings. Where a device is None, it is that of the enclosing `surefit.device` scope, "
      "and failing that the CPU.";
  m.attr("__version__") = SUREFIT_VERSION;
  watch_exit();
  bind_errors(m);
  bind_devices(m);
  bind_types(m);
  bind_tensors(m);
  bind_dlpack(m);
  bind_operations(m);
  bind_tracing(m);
  bind_control(m);
  bind_data(m);
  bind_predicting(m);
  bind_export(m);
  bind_pipeline_graphs(m);
  bind_pipeline_readers(m);
  bind_report(m);
  bind_slots(m);
  bind_guarding(m);
  bind_training(m);
  bind_placing(m);
}
