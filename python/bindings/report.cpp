// A run's records, for a model that lives in Python, and the event files of `tf.summary`.

#include "bindings.h"
#include "diagnostics/report/recorder.h"
#include "io/event_file.h"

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

void bind_event_file(nb::module_& m) {
  using Text = const std::string&;
  nb::class_<EventFile>(m, "EventFile", "A new file of TensorBoard's events in a folder.")
      .def(
          "__init__",
          [](EventFile* self, Text folder, Text suffix) {
            new (self) EventFile(folder, std::nullopt, suffix);
          },
          "folder"_a, "suffix"_a)
      .def("add_scalar", [](EventFile& self, Text tag, std::int64_t step, double value,
                            Text description) { self.add_scalar(tag, step, value, description); })
      .def("add_histogram",
           [](EventFile& self, Text tag, std::int64_t step, const Tensor& values, int buckets,
              Text description) {
             self.add_histogram(tag, step, readable(values).to_vector<float>(), buckets,
                                description);
           })
      .def("add_plugin_data",
           [](EventFile& self, Text tag, std::int64_t step, Text plugin, Text content,
              const std::vector<std::int64_t>& shape, const std::vector<nb::bytes>& values,
              Text description) {
             PluginData data{plugin, content, shape, {}};
             for (const nb::bytes& value : values)
               data.values.emplace_back(value.c_str(), value.size());
             self.add_plugin_data(tag, step, data, description);
           })
      .def("flush", &EventFile::flush);
}

}  // namespace

void bind_report(nb::module_& m) {
  bind_event_file(m);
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
  nb::class_<Regression>(m, "Regression", "How a model's amounts compare with the actual ones.")
      .def(nb::init<>())
      .def_static("suits_loss", &Regression::suits_loss, "name"_a)
      .def_rw("data", &Regression::data)
      .def_prop_ro("full", &Regression::full)
      .def("add", [](Regression& self, nb::handle labels, nb::handle predictions) {
        return self.add(operand(labels), operand(predictions));
      });
  nb::class_<RunRecorder>(
      m, "RunRecorder",
      "Writes TensorBoard's events and report.html. It does not keep `model` alive.")
      .def("__init__", &make_recorder, "folder"_a, "model"_a)
      .def("use_logs", &use_logs, "logs"_a,
           "For the epoch that is ending. What is not a number is left out.")
      .def("add_findings", &RunRecorder::add_findings, "findings"_a)
      .def("note_failure", &note_failure, "message"_a, "interrupted"_a)
      .def("note_setting",
           [](RunRecorder& self, const std::string& label, const std::string& value) {
             self.record().settings.emplace_back(label, value);
           })
      .def("note_predictions",
           [](RunRecorder& self, const Regression& regression) {
             self.record().regression = regression;
           })
      .def("note_predictions",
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
