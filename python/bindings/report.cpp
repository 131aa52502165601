// A run's records, for a model that lives in Python.

#include "bindings.h"
#include "diagnostics/report/recorder.h"

namespace surefit::python {
namespace {

/// The recorder must not outlive `model`.
void make_recorder(RunRecorder* self, const std::string& folder,
                   Annotated<"surefit._protocols.RecordedModel"> model) {
  const auto weights = [model] {
    const WithGil gil;
    NamedTensors named;
    const auto given = nb::cast<nb::dict>(model.attr("weights")());
    for (const auto [name, value] : given) named[nb::str(name).c_str()] = operand(value);
    return named;
  };
  const auto learning_rate = [model] {
    const WithGil gil;
    return nb::cast<double>(model.attr("learning_rate")());
  };
  new (self)
      RunRecorder(folder, {nb::cast<std::string>(model.attr("name")), weights, learning_rate});
}

void use_logs(RunRecorder& self, const nb::dict& given) {
  Logs logs;
  for (const auto [name, value] : given) {
    if (double number = 0; nb::try_cast(value, number)) logs[nb::str(name).c_str()] = number;
  }
  self.use_logs(std::move(logs));
}

void note_failure(RunRecorder& self, const std::string& message, bool interrupted) {
  RunRecord& record = self.record();
  record.outcome = interrupted ? RunRecord::Outcome::Interrupted : RunRecord::Outcome::Failed;
  const bool explained =
      !record.findings.empty() && record.findings.back().severity == Severity::Error;
  if (!interrupted && !explained) record.failure = message;
}

}  // namespace

void bind_report(nb::module_& m) {
  nb::class_<Confusion>(m, "Confusion", "How often a classifier took each class for each other.")
      .def(nb::init<>())
      .def_ro_static("MOST_HELD_OUT", &Confusion::kMostHeldOut)
      .def_ro_static("MOST_TRAINED", &Confusion::kMostTrained)
      .def_rw("data", &Confusion::data)
      .def_rw("names", &Confusion::names)
      .def_rw("threshold", &Confusion::threshold)
      .def_prop_ro("full", &Confusion::full)
      .def(
          "add",
          [](Confusion& self, nb::handle labels, nb::handle scores) {
            return self.add(operand(labels), operand(scores));
          },
          "False if the batch is not of one class for each row of scores.");
  nb::class_<RunRecorder>(
      m, "RunRecorder",
      "Writes TensorBoard's events and report.html. It does not keep `model` alive.")
      .def("__init__", &make_recorder, "folder"_a, "model"_a)
      .def("use_logs", &use_logs, "logs"_a,
           "For the epoch that is ending. What is not a number is left out.")
      .def("add_findings", &RunRecorder::add_findings, "findings"_a)
      .def("note_failure", &note_failure, "message"_a, "interrupted"_a)
      .def("note_confusion",
           [](RunRecorder& self, const Confusion& confusion) {
             self.record().confusion = confusion;
           })
      .def("note_no_confusion",
           [](RunRecorder& self, const std::string& cause) {
             self.record().findings.push_back(no_confusion(cause));
           })
      .def(
          "finish",
          [](RunRecorder& self, std::int64_t parameters) {
            self.record().parameters = parameters;
            return self.finish();
          },
          "Returns what could not be written.");
}

}  // namespace surefit::python
