#include "scoring.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "commands.h"
#include "data/dataset.h"
#include "keras/model_fit.h"
#include "nn/inspect.h"
#include "nn/loss.h"
#include "nn/objectives.h"
#include "running.h"

namespace surefit::cli {
namespace {

bool is_threshold_metric(const std::string& name) {
  return name == "precision" || name == "recall" || name == "auc";
}

bool is_class_metric(const std::string& name) {
  return is_threshold_metric(name) || name == "f1" || name == "balanced_accuracy";
}

std::string score_text(const Logs& logs, bool in_full) {
  constexpr std::array<std::pair<const char*, const char*>, 6> kNames{
      {{"accuracy", "accuracy"},
       {"balanced_accuracy", "balanced accuracy"},
       {"auc", "AUC"},
       {"r2", "R²"},
       {"mae", "MAE"},
       {"rmse", "RMSE"}}};
  std::vector<std::string> parts;
  for (const auto& [key, name] : kNames) {
    const auto found = logs.find(key);
    if (found == logs.end() || (!in_full && is_class_metric(key))) continue;
    const bool has_no_spread = found->first == "r2" && std::isnan(found->second);
    if (!has_no_spread) parts.push_back(fmt::format("{} {}", name, amount_text(found->second)));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

JsonMembers logs_json(const Logs& logs) {
  JsonMembers members;
  for (const auto& [name, value] : logs) members.emplace_back(name, json_number(value));
  return members;
}

JsonMembers label_json(const Score::Label& label) {
  JsonMembers members = logs_json(label.model);
  if (!label.name.empty()) members.emplace_back("label", json_string(label.name));
  members.emplace_back("baseline", json_object(logs_json(label.baseline)));
  std::vector<std::string> classes;
  for (const ClassScore& each : label.classes) {
    classes.push_back(json_object({{"class", json_string(each.name)},
                                   {"samples", std::to_string(each.samples)},
                                   {"precision", json_number(each.precision)},
                                   {"recall", json_number(each.recall)},
                                   {"f1", json_number(each.f1)}}));
  }
  if (!classes.empty()) members.emplace_back("classes", json_list(classes));
  return members;
}

std::string score_json(const Score& score, const std::string& set) {
  JsonMembers members{{"set", json_string(set)}, {"samples", std::to_string(score.samples)}};
  if (score.labels.size() == 1) {
    for (auto& member : label_json(score.labels[0])) members.push_back(std::move(member));
    return json_object(members);
  }
  std::vector<std::string> labels;
  for (const Score::Label& label : score.labels) labels.push_back(json_object(label_json(label)));
  members.emplace_back("labels", json_list(labels));
  return json_object(members);
}

void print_label(const Score::Label& label, const std::string& samples, bool by_class,
                 Report& report) {
  const bool in_full = by_class || is_imbalanced(label.classes);
  for (const ClassScore& each : label.classes) {
    if (!in_full) break;
    report.print(fmt::format("Class {}: precision {:.4g}, recall {:.4g}, F1 {:.4g}; {} sample{}",
                             printable(each.name), each.precision, each.recall, each.f1,
                             each.samples, each.samples == 1 ? "" : "s"));
  }
  report.print(
      fmt::format("Score{} on {}: {}",
                  label.name.empty() ? "" : fmt::format(" for \"{}\"", printable(label.name)),
                  samples, score_text(label.model, in_full)));
  const std::string constant =
      label.model.contains("accuracy")
          ? fmt::format("the commonest class ({})", printable(label.constant))
          : fmt::format("the mean ({})", label.constant);
  report.print(
      fmt::format("Baseline, always {}: {}", constant, score_text(label.baseline, in_full)));
}

}  // namespace

bool needs_one_output(const std::vector<std::string>& metrics) {
  return std::ranges::any_of(metrics, is_threshold_metric);
}

void add_metrics(Model& model, const std::vector<std::string>& metrics, const Dataset& data) {
  if (metrics.empty()) return;
  const Samples samples = DatasetImpl::of(data).probe();
  const Shape outputs = output_shape(model, samples.x.shape());
  OutputSetup output = output_setups(model.setup(), 1)[0];
  const LabelRange range = LossImpl::of(output.loss).range;
  const bool has_classes = range != LabelRange::Any || !data.class_names().empty();
  const bool are_flags = range == LabelRange::UnitInterval;
  for (const std::string& name : metrics) {
    const bool for_classes = is_class_metric(name) || name.find("acc") != std::string::npos;
    const bool only_scored = name == "r2" || name == "rmse";
    const bool for_amounts = only_scored || name == "mae" || name == "mse";
    if (has_classes ? for_amounts && (only_scored || !are_flags) : for_classes) {
      fail<UsageError>("--metrics: {} is for {}, but the labels are {}", name,
                       has_classes ? "amounts" : "classes", has_classes ? "classes" : "amounts");
    }
    if (name == "auc" && !are_flags && outputs.back() > 2)
      fail<UsageError>("--metrics: auc is for two classes, but there are {}", outputs.back());
    if (only_scored || (is_class_metric(name) && !(are_flags && is_threshold_metric(name))) ||
        std::ranges::count(output.metrics, name, &Metric::name) > 0) {
      continue;
    }
    try {
      output.metrics.emplace_back(name);
    } catch (const InputError& error) {
      fail<UsageError>("--metrics: {}; or balanced_accuracy, f1, r2 or rmse", error.what());
    }
  }
  model.compile({.optimizer = model.setup().optimizer, .outputs = {output}});
  about("--metrics", [&] { check_data(model, samples.x, samples.y); });
}

std::optional<Score> report_score(const Scored& scored, const std::vector<std::string>& metrics,
                                  std::int64_t batch_size, Report& report) {
  ScoreOptions options{
      .inference = {.batch_size = batch_size,
                    .disabled_checks = {"scale-mismatch", "shared-rows"},
                    .on_finding = [&](const Finding& finding) { report.show(finding); }},
      .by_class = std::ranges::any_of(metrics, is_class_metric)};
  if (const auto known = scored.logs.find("accuracy"); known != scored.logs.end())
    options.accuracy = known->second;
  std::optional<Score> score = score_of(scored.model, scored.data, options);
  if (!score) return std::nullopt;
  report.set("score", score_json(*score, scored.set));
  const std::string samples =
      fmt::format("{} {} sample{}", score->samples, scored.set, score->samples == 1 ? "" : "s");
  for (const Score::Label& label : score->labels)
    print_label(label, samples, options.by_class, report);
  return score;
}

}  // namespace surefit::cli
