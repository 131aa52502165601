#include "keras/model_score.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>

#include "data/dataset.h"
#include "keras/model_samples.h"
#include "nn/inspect.h"
#include "nn/loss.h"
#include "nn/objectives.h"

namespace surefit {
namespace {

using Floats = std::vector<float>;

/// More labels than this, without names, are scored together.
constexpr std::int64_t kMostLabelsApart = 8;

/// The chance that a positive sample scores above a negative one, with ties counted as half.
double area_under_roc(std::vector<std::pair<float, bool>> scored) {
  if (std::ranges::any_of(scored, [](const auto& each) { return std::isnan(each.first); }))
    return NAN;
  std::ranges::sort(scored);
  double negatives = 0;
  double area = 0;
  for (auto tie = scored.begin(); tie != scored.end();) {
    const float value = tie->first;
    double tied_negatives = 0;
    double tied_positives = 0;
    for (; tie != scored.end() && tie->first == value; ++tie)
      ++(tie->second ? tied_positives : tied_negatives);
    area += tied_positives * (negatives + tied_negatives / 2);
    negatives += tied_negatives;
  }
  return area / (negatives * (static_cast<double>(scored.size()) - negatives));
}

class ClassTally {
 public:
  explicit ClassTally(std::int64_t classes)
      : labelled_(classes), answered_(classes), hits_(classes) {}

  void add_label(std::int64_t label) { ++labelled_.at(label); }
  /// Among two classes, a higher `rank` speaks for the second.
  void add_answer(std::int64_t label, std::int64_t answer, float rank, bool is_ranked) {
    ++answered_.at(answer);
    hits_[answer] += label == answer ? 1 : 0;
    if (is_ranked && labelled_.size() == 2) ranked_.emplace_back(rank, label == 1);
  }

  std::vector<ClassScore> classes(const std::vector<std::string>& names) const {
    const auto share = [](double part, double whole) { return whole > 0 ? part / whole : 0; };
    std::vector<ClassScore> all;
    for (std::size_t i = 0; i < labelled_.size(); ++i) {
      all.push_back({i < names.size() ? names[i] : std::to_string(i),
                     static_cast<std::int64_t>(labelled_[i]), share(hits_[i], answered_[i]),
                     share(hits_[i], labelled_[i]),
                     share(2 * hits_[i], labelled_[i] + answered_[i])});
    }
    return all;
  }

  /// Without `accuracy`, the answers must have been added.
  Score::Label score(std::string name, const std::vector<std::string>& names,
                     std::optional<double> accuracy) const {
    std::vector<ClassScore> all = classes(names);
    const double count = std::reduce(labelled_.begin(), labelled_.end());
    const ClassScore& commonest = *std::ranges::max_element(all, {}, &ClassScore::samples);
    Score::Label label{
        std::move(name),
        {{"accuracy", accuracy.value_or(std::reduce(hits_.begin(), hits_.end()) / count)}},
        {{"accuracy", static_cast<double>(commonest.samples) / count}},
        commonest.name};
    if (accuracy) return label;
    std::erase_if(all, [](const ClassScore& each) { return each.samples == 0; });
    const auto present = static_cast<double>(all.size());
    for (const ClassScore& each : all) label.model["balanced_accuracy"] += each.recall / present;
    label.baseline["balanced_accuracy"] = 1 / present;
    if (!ranked_.empty() && all.size() == 2) {
      label.model["auc"] = area_under_roc(ranked_);
      label.baseline["auc"] = 0.5;
    }
    label.classes = std::move(all);
    return label;
  }

 private:
  std::vector<double> labelled_, answered_, hits_;
  std::vector<std::pair<float, bool>> ranked_;
};

/// Sums of the errors of a model, and of the mean.
struct AmountTally {
  void add(double label, double answer, double mean) {
    ++count;
    means += mean;
    absolute += std::abs(answer - label);
    squared += (answer - label) * (answer - label);
    mean_absolute += std::abs(mean - label);
    mean_squared += (mean - label) * (mean - label);
  }
  Score::Label score(std::string name) const {
    const auto logs = [&](double sum, double sum_of_squares) {
      return Logs{{"r2", mean_squared > 0 ? 1 - sum_of_squares / mean_squared : NAN},
                  {"mae", sum / count},
                  {"rmse", std::sqrt(sum_of_squares / count)}};
    };
    return {std::move(name), logs(absolute, squared), logs(mean_absolute, mean_squared),
            amount_text(means / count)};
  }

  double count = 0, means = 0, absolute = 0, squared = 0, mean_absolute = 0, mean_squared = 0;
};

class Scoring {
 public:
  Scoring(const Model& model, const Dataset& data, const ScoreOptions& options)
      : model_(model),
        data_(data),
        options_(options),
        loss_(Objectives(model, model.setup()).terms[0].loss),
        outputs_(output_shape(model, stacked(DatasetImpl::of(data).types[0], 1).shape)),
        width_(element_count(outputs_)),
        label_width_(element_count(DatasetImpl::of(data).types.at(1).shape)) {}

  std::optional<Score> score() const {
    const LabelRange range = LossImpl::of(loss_).range;
    const bool is_flat = outputs_.size() <= 2;
    if (range == LabelRange::ClassNumbers || range == LabelRange::NonNegative)
      return is_flat ? std::optional(of_classes()) : std::nullopt;
    if (width_ != label_width_) return std::nullopt;
    bool are_flags = range == LabelRange::UnitInterval || !model_.class_names().empty();
    std::vector<double> means(outputs_.size() > 1 ? outputs_.back() : 1);
    const std::int64_t count = data_.size() * width_ / std::ssize(means);
    visit(false, [&](std::span<const float> labels, std::span<const float> /*outputs*/) {
      for (std::size_t i = 0; i < labels.size(); ++i) {
        are_flags = are_flags && (labels[i] == 0 || labels[i] == 1);
        means[i % means.size()] += labels[i];
      }
    });
    for (double& mean : means) mean /= static_cast<double>(count);
    if (!are_flags) return of_amounts(means);
    if (!is_flat) return std::nullopt;
    return width_ == 1 ? of_classes() : of_flags();
  }

 private:
  /// Calls `action` with each sample's labels and, if it `predicts`, its outputs.
  template <class Action>
  void visit(bool predicts, const Action& action) const {
    constexpr std::int64_t kValuesInAPart = 1 << 22;
    const std::int64_t batch = options_.inference.batch_size;
    const std::int64_t most = std::max<std::int64_t>(kValuesInAPart / width_ / batch, 1) * batch;
    for (std::int64_t first = 0; first < data_.size(); first += most) {
      std::vector<std::int32_t> samples(std::min(most, data_.size() - first));
      std::iota(samples.begin(), samples.end(), static_cast<std::int32_t>(first));
      const Dataset part = subset_of(data_, std::move(samples));
      const Floats labels = labels_of(part);
      const Floats outputs =
          predicts ? model_.predict(part, options_.inference).template to_vector<float>()
                   : Floats();
      const std::int64_t width = predicts ? width_ : 0;
      for (std::int64_t i = 0; i < part.size(); ++i) {
        action(std::span(labels).subspan(i * label_width_, label_width_),
               std::span(outputs).subspan(i * width, width));
      }
    }
  }

  float threshold() const { return LossImpl::of(loss_).takes_logits() ? 0 : 0.5; }

  /// One for each label that is scored apart.
  std::vector<std::string> label_names(std::int64_t labels) const {
    std::vector<std::string> names;
    if (const SharedEncoding& encoding = data_.encoding(); encoding && !encoding->label.empty()) {
      names = encoding->more_labels;
      names.insert(names.begin(), encoding->label);
    }
    if (std::ssize(names) == labels) return names;
    if (labels == 1 || labels > kMostLabelsApart) return {""};
    names.clear();
    for (std::int64_t i = 0; i < labels; ++i) names.push_back(fmt::format("output_{}", i));
    return names;
  }

  Score of_classes() const {
    const auto largest = [](std::span<const float> row) {
      return std::ranges::max_element(row) - row.begin();
    };
    const auto class_of = [&](std::span<const float> labels) {
      return labels.size() > 1 ? largest(labels) : static_cast<std::int64_t>(labels[0]);
    };
    const std::vector<std::string> names = data_.class_names();
    ClassTally tally(std::max<std::int64_t>(width_, 2));
    visit(false, [&](auto labels, auto /*outputs*/) { tally.add_label(class_of(labels)); });
    if (options_.accuracy && !options_.by_class && !is_imbalanced(tally.classes(names)))
      return {data_.size(), {tally.score(label_names(1)[0], names, options_.accuracy)}};
    visit(true, [&](std::span<const float> labels, std::span<const float> outputs) {
      if (width_ == 1)
        return tally.add_answer(class_of(labels), outputs[0] > threshold() ? 1 : 0, outputs[0],
                                true);
      tally.add_answer(class_of(labels), largest(outputs), outputs[1] - outputs[0], true);
    });
    return {data_.size(), {tally.score(label_names(1)[0], names, std::nullopt)}};
  }

  Score of_flags() const {
    const std::vector<std::string> names = label_names(width_);
    std::vector tallies(names.size(), ClassTally(2));
    visit(true, [&](std::span<const float> labels, std::span<const float> outputs) {
      for (std::size_t i = 0; i < labels.size(); ++i) {
        ClassTally& tally = tallies[i % tallies.size()];
        const auto label = static_cast<std::int64_t>(labels[i]);
        tally.add_label(label);
        tally.add_answer(label, outputs[i] > threshold() ? 1 : 0, outputs[i], names.size() > 1);
      }
    });
    Score score{data_.size(), {}};
    for (std::size_t i = 0; i < names.size(); ++i)
      score.labels.push_back(tallies[i].score(names[i], {"no", "yes"}, std::nullopt));
    return score;
  }

  Score of_amounts(const std::vector<double>& means) const {
    const std::vector<std::string> names = label_names(std::ssize(means));
    const bool are_logits = LossImpl::of(loss_).takes_logits();
    std::vector<AmountTally> tallies(names.size());
    visit(true, [&](std::span<const float> labels, std::span<const float> outputs) {
      for (std::size_t i = 0; i < labels.size(); ++i) {
        const double answer = are_logits ? 1 / (1 + std::exp(-outputs[i])) : outputs[i];
        tallies[i % tallies.size()].add(labels[i], answer, means[i % means.size()]);
      }
    });
    Score score{data_.size(), {}};
    for (std::size_t i = 0; i < names.size(); ++i)
      score.labels.push_back(tallies[i].score(names[i]));
    return score;
  }

  const Model& model_;
  const Dataset& data_;
  const ScoreOptions& options_;
  Loss loss_;
  Shape outputs_;  ///< Of a batch of one sample.
  std::int64_t width_;
  std::int64_t label_width_;
};

}  // namespace

std::optional<Score> score_of(const Model& model, const Dataset& data,
                              const ScoreOptions& options) {
  return Scoring(model, data, options).score();
}

bool is_imbalanced(const std::vector<ClassScore>& classes) {
  constexpr std::size_t kFewClasses = 20;  // Among more, a long tail is normal.
  constexpr std::int64_t kRatio = 3;
  std::vector<std::int64_t> counts;
  for (const ClassScore& each : classes) {
    if (each.samples > 0) counts.push_back(each.samples);
  }
  return !counts.empty() && counts.size() <= kFewClasses &&
         std::ranges::max(counts) >= kRatio * std::ranges::min(counts);
}

std::string amount_text(double amount) {
  const bool is_long = std::abs(amount) >= 1e3 && std::abs(amount) < 1e12;
  return is_long ? fmt::format("{:.0f}", amount) : fmt::format("{:.4g}", amount);
}

}  // namespace surefit
