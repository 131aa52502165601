// The module itself, with its errors and devices.

#include "bindings.h"
#include "data.h"
#include "placing.h"
#include "surefit/history.h"
#include "train/placement.h"

namespace surefit::python {
namespace {

thread_local std::optional<Device> scope_device;

void bind_errors(nb::module_& m) {
  // The translator that is registered last is tried first.
  const nb::exception<Error> error(m, "Error", PyExc_RuntimeError);
  const nb::exception<InputError> input(m, "InputError",
                                        nb::make_tuple(error, nb::handle(PyExc_ValueError)));
  const nb::exception<TracedValueError> traced(m, "TracedValueError",
                                               nb::make_tuple(error, nb::handle(PyExc_TypeError)));
  const nb::exception<DeviceError> device(m, "DeviceError", error);
  const nb::exception<TrainingError> training(m, "TrainingError", error);
}

void bind_devices(nb::module_& m) {
  nb::class_<Finding>(m, "Finding")
      .def_ro("id", &Finding::id)
      .def_prop_ro("severity", [](const Finding& f) { return std::string(to_string(f.severity)); })
      .def_ro("message", &Finding::message)
      .def_ro("fix", &Finding::fix);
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
      .def_ro("reason", &Placement::reason)
      .def_ro("findings", &Placement::findings);

  m.def("list_devices", [] { return list_devices().usable; });
  m.def("gpu_problem", [] { return list_devices().gpu_problem; });
  m.def(
      "place",
      [](const std::string& request) {
        if (request.empty() && scope_device) return Placement{*scope_device, "set by a scope", {}};
        return place(request);
      },
      "request"_a = "");
  m.def(
      "synchronize", [](const std::string& device) { synchronize(Device::parse(device)); },
      "device"_a, nb::call_guard<nb::gil_scoped_release>());
  m.def("scope_device",
        [] { return scope_device ? DeviceName(to_string(*scope_device)) : DeviceName(); });
  m.def(
      "set_scope_device",
      [](const DeviceName& name) {
        scope_device = name ? std::optional(Device::parse(*name)) : std::nullopt;
      },
      "device"_a.none());
}

}  // namespace

std::optional<Device> chosen_device(const DeviceName& name) {
  return name ? Device::parse(*name) : scope_device;
}

}  // namespace surefit::python

NB_MODULE(_engine, m) {
  using namespace surefit::python;
  // Keras keeps tensors in globals that Python does not free at exit.
  nb::set_leak_warnings(false);
  m.attr("__version__") = SUREFIT_VERSION;
  bind_errors(m);
  bind_devices(m);
  bind_tensors(m);
  bind_dlpack(m);
  bind_operations(m);
  bind_tracing(m);
  bind_data(m);
  bind_report(m);
  bind_training(m);
  bind_placing(m);
}
