#include "keras/checkpoint_facts.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <map>

#include "core/tensor_impl.h"
#include "io/json.h"
#include "io/stream.h"
#include "keras/checkpoint_changes.h"
#include "keras/checkpoint_data.h"
#include "nn/functional.h"
#include "nn/inspect.h"
#include "nn/metric.h"
#include "nn/model.h"
#include "nn/objectives.h"
#include "nn/optimizer.h"

namespace surefit {
namespace {

constexpr const char* kDevice = "device";
constexpr const char* kFirstStep = "optimizer's first step";
constexpr const char* kRate = "optimizer: learning_rate";
constexpr const char* kSpared = "optimizer: weights without decay";
constexpr const char* kModes = ": training arguments";

template <class Value>
std::string text_of(const Value& value) {
  return fmt::format("{}", value);
}

template <class Item>
std::string text_of(const std::vector<Item>& items) {
  std::vector<std::string> texts;
  texts.reserve(items.size());
  for (const Item& item : items) texts.push_back(text_of(item));
  return json_list(texts);
}

/// One fact for the class, and one for each argument that is not None.
void add_description(RunFacts& facts, const std::string& subject, const Description& description) {
  facts[subject] = description.class_name;
  for (const auto& [key, value] : description.config) {
    if (key == "name") continue;
    const std::string fact = fmt::format("{}: {}", subject, key);
    const auto add = [&]<class T>(const T& held) {
      if constexpr (std::is_same_v<T, std::shared_ptr<const Description>>) {
        add_description(facts, fact, *held);
      } else if constexpr (!std::is_same_v<T, std::monostate>) {
        facts[fact] = text_of(held);
      }
    };
    std::visit(add, value);
  }
}

/// Each call and then the outputs, as the places of the members that it reads.
std::string wiring_of(const FunctionalModel& model) {
  const auto positions = [&](const Symbols& symbols) {
    std::string text;
    for (const Symbol& symbol : symbols) {
      const FunctionalModel::Member& member = model.member_of(LayerCall::of(symbol));
      text += fmt::format("{}{}.{}", text.empty() ? "" : " ", &member - model.members().data(),
                          LayerCall::output_of(symbol));
    }
    return "(" + text + ")";
  };
  std::string text;
  for (const FunctionalModel::Member& member : model.members()) {
    for (const LayerCall* call : member.calls) {
      text += call->impl().class_name() + positions(call->operands()) + " ";
    }
  }
  return text + positions(model.outputs());
}

/// Each call that states a mode, by its place among all calls.
std::string modes_of(const FunctionalModel& model) {
  std::vector<std::string> modes;
  std::size_t position = 0;
  for (const FunctionalModel::Member& member : model.members()) {
    for (const LayerCall* call : member.calls) {
      if (call->training) modes.push_back(fmt::format("{}: {}", position, *call->training));
      ++position;
    }
  }
  return json_list(modes);
}

/// The places of the weights that an optimizer with weight decay leaves out.
std::string spared_weights(const Model& model) {
  const OptimizerImpl& optimizer = OptimizerImpl::of(model.setup().optimizer);
  const Variables weights = model.weights();
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    if (optimizer.spares(weights[i])) positions.push_back(i);
  }
  return text_of(positions);
}

void add_model(RunFacts& facts, const Model& model) {
  std::size_t position = 0;
  for (LayerImpl* layer : LayerImpl::of(model).all_layers()) {
    const std::string subject = position == 0 ? "model" : fmt::format("layer {}", position);
    add_description(facts, subject, layer->describe());
    if (const auto* graph = dynamic_cast<const FunctionalModel*>(layer)) {
      facts[subject + ": connections"] = wiring_of(*graph);
      facts[subject + kModes] = modes_of(*graph);
    }
    ++position;
  }
}

void add_setup(RunFacts& facts, const Model& model) {
  const TrainingSetup& setup = model.setup();
  add_description(facts, "optimizer", describe(setup.optimizer));
  facts[kFirstStep] = std::to_string(setup.optimizer.iterations());
  facts[kSpared] = spared_weights(model);
  const Objectives objectives(model, setup);
  for (const Objectives::LossTerm& term : objectives.terms) {
    const std::string subject =
        objectives.terms.size() == 1 ? "loss" : fmt::format("loss of output {}", term.output + 1);
    add_description(facts, subject, describe(term.loss));
    facts[subject + ": weight"] = text_of(term.weight);
  }
  // The history goes by these names, and an output's is its layer's.
  facts["metrics"] = text_of(objectives.log_names());
  for (const Objectives::Measure& measure : objectives.measures) {
    add_description(facts, "metric " + measure.name, MetricImpl::of(measure.metric).description());
  }
}

void add_data(RunFacts& facts, const TrainingJob& job) {
  std::map<const TensorImpl*, std::string> known;
  const auto add = [&](const char* phase, const Phase& part) {
    if (!part.identity.empty()) {
      facts[fmt::format("{} data", phase)] = part.identity;
      return;
    }
    facts[fmt::format("{} rows", phase)] =
        fmt::format("{} from row {}", part.rows.count, part.rows.first);
    std::size_t position = 0;
    for (const Tensor& array : part.rows.arrays) {
      std::string& text = known[&TensorImpl::of(array)];
      if (text.empty()) {
        const Tensor host = transfer(array, Device::cpu());
        text =
            fmt::format("{} with checksum {:08x}", to_string(type_of(host)),
                        crc32_z(0, static_cast<const Bytef*>(host.data()), type_of(host).bytes()));
      }
      facts[fmt::format("{} data, array {}", phase, ++position)] = text;
    }
  };
  add("training", job.training);
  if (job.validation) add("validation", *job.validation);
}

bool is_about_model(const std::string& fact) {
  constexpr std::array kSubjects{"model", "layer ", "optimizer", "loss", "metric"};
  return std::ranges::any_of(kSubjects, [&](const char* start) { return fact.starts_with(start); });
}

/// Whether the fact counts only if both runs have it. Checkpoints of version 0.1.0 have none of
/// these.
bool is_optional(const std::string& fact) {
  return is_checksum(fact) || fact == kSpared || fact.ends_with(kModes);
}

}  // namespace

RunFacts facts_of_run(const Model& model, const FitOptions& options, const TrainingJob& job,
                      Device device) {
  RunFacts facts{{"batch size", std::to_string(job.batch_size)},
                 {"shuffle", options.shuffle ? "true" : "false"},
                 {"tf32", job.tf32 ? "true" : "false"},
                 {"initial epoch", std::to_string(job.initial_epoch)},
                 {kDevice, device.is_gpu() ? "GPU" : "CPU"}};
  if (options.seed) facts["seed of the shuffle"] = std::to_string(*options.seed);
  if (!options.callbacks.empty()) facts["number of callbacks"] = text_of(options.callbacks.size());
  for (const auto& [label, weight] : options.class_weight) {
    facts[fmt::format("weight of class {}", label)] = text_of(weight);
  }
  add_model(facts, model);
  add_setup(facts, model);
  add_data(facts, job);
  return facts;
}

std::string checksum_of_model_facts(const Model& model) {
  RunFacts facts;
  add_model(facts, model);
  add_setup(facts, model);
  facts.erase(kFirstStep);
  facts.erase(kRate);
  const std::string text = json_object({facts.begin(), facts.end()});
  return fmt::format("{:08x}",
                     crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size()));
}

Device device_in(const RunFacts& facts) {
  const auto found = facts.find(kDevice);
  return found != facts.end() && found->second == "GPU" ? Device::gpu() : Device::cpu();
}

void compare_runs(const RunFacts& saved, const RunFacts& present, bool with_model,
                  const std::string& path, std::vector<Finding>& findings) {
  std::map<std::string, std::pair<std::string, std::string>> both;
  for (const auto& [name, value] : saved) both[name].first = value;
  for (const auto& [name, value] : present) both[name].second = value;
  const auto differs = [&](const std::string& name) {
    return both[name].first != both[name].second;
  };

  const bool moved = differs(kDevice);
  // An optimizer that has stepped since comes from the run itself, which may have changed its rate.
  if (differs(kFirstStep)) both.erase(kRate);
  both.erase(kFirstStep);
  std::erase_if(both, [&](const auto& fact) {
    const auto& [name, values] = fact;
    return name == kGivenWeights || is_change(name) || (!with_model && is_about_model(name)) ||
           (is_optional(name) && (values.first.empty() || values.second.empty()));
  });
  const auto devices = both.extract(kDevice).mapped();

  constexpr int kMostShown = 6;
  std::string differences;
  int count = 0;
  const auto shown = [](const std::string& value) {
    return value.empty() ? "none" : printable(value, 100);
  };
  for (const auto& [name, values] : both) {
    if (values.first == values.second || ++count > kMostShown) continue;
    differences += fmt::format("; {}: was {}, is now {}", printable(name), shown(values.first),
                               shown(values.second));
  }
  if (count > 0) {
    fail(
        "{}: cannot resume, as this run differs from the saved one{}{}. Repeat that run's model, "
        "data and options, or start anew in another folder",
        path, differences,
        count > kMostShown ? fmt::format("; and {} more", count - kMostShown) : "");
  }
  if (!moved) return;
  findings.push_back(
      {.id = "resumed-elsewhere",
       .severity = Severity::Warning,
       .message = fmt::format("the run began on a {} and goes on on a {}, so rounding "
                              "will set it apart from an unbroken run",
                              shown(devices.first), shown(devices.second)),
       .fix = "resume on the first device to repeat the run bit for bit"});
}

}  // namespace surefit
