#include "train/guards/guards.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <string>
#include <utility>

#include "core/refusal.h"
#include "core/tensor_impl.h"
#include "train/guards/autopsy.h"

namespace surefit {

using namespace guards;

namespace {

/// Before this many steps, a warm-up or accumulated gradients may leave the weights as they were.
constexpr std::int64_t kStepsToMove = 32;
/// A run may leave a plateau. So it is judged at its end, or while it runs after many more steps.
constexpr std::int64_t kStepsToLearn = 50;
constexpr std::int64_t kStepsOfPatience = 3000;
/// More labels than this are searched only once a kernel has met a bad one.
constexpr std::int64_t kLabelsCheckedAhead = 1 << 22;

std::optional<double> logged(const Logs& logs, const char* name) {
  const auto entry = logs.find(name);
  return entry == logs.end() ? std::nullopt : std::optional(entry->second);
}

const char* name_of(double non_finite) { return std::isnan(non_finite) ? "NaN" : "infinite"; }

std::string describe(Moment moment) {
  return fmt::format("step {} of epoch {}", moment.step + 1, moment.epoch + 1);
}

std::string became(double loss, const Variable& spoiled) {
  if (!std::isfinite(loss) || !spoiled.defined())
    return fmt::format("the loss became {}", name_of(loss));
  return fmt::format("the weight \"{}\" became non-finite", spoiled.name());
}

void check_labels_ahead(const Anatomy& step, Tensors arrays) {
  for (Tensor& array : arrays) {
    if (array.size() > kLabelsCheckedAhead) array = {};
  }
  guards::check_labels(step, arrays);
}

}  // namespace

class Guards::Impl {
 public:
  Impl(Phase phase, const Batching& batching, bool tf32, Checks checks, Report report)
      : phase_(std::move(phase)),
        batching_(batching),
        tf32_(tf32),
        checks_(std::move(checks)),
        report_(std::move(report)) {
    const bool reads_data =
        wants({"non-finite", "non-finite-input", "label-out-of-range", "loss-mismatch",
               "unscaled-input", "class-imbalance", "skewed-validation-split", "not-learning"});
    active_ = !phase_.task.eager && (reads_data || wants({"double-softmax", "single-unit-softmax",
                                                          "no-gradient", "slow-dtype"}));
    if (active_ && (phase_.source || phase_.batched))
      tap_ = std::make_shared<Tap>(phase_.source && checks_.on("non-finite"));
  }

  Phase watched() const {
    Phase phase = phase_;
    if (tap_ == nullptr) return phase;
    if (phase.source) {
      phase.source = tapped(phase.source, tap_);
    } else {
      phase.batched = [make = phase_.batched, tap = tap_](const Batching& batching) {
        return tapped(make(batching), tap);
      };
    }
    return phase;
  }

  void step_changed() {
    active_ = active_ || started_after_.has_value();
    rewind_.reset();
    weights_.reset();
    step_.reset();
  }

  void before_steps(const Progress& now, Device device) {
    if (std::exchange(active_, false)) start(device);
    stretch_ = {now.epoch, now.steps_done};
    done_before_stretch_ = done_;
    if (!rewind_) return;
    rewind_->run_on(device);
    rewind_->before_steps(stretch_, done_);
  }

  std::optional<Finding> check_loss(const Progress& now) {
    count_steps(now);
    const double loss = logged(now.logs, "loss").value_or(0);
    if (!std::isfinite(loss) && checks_.on("non-finite")) return stop(now, loss);
    if (tap_ != nullptr && !sample_ && tap_->has_full_sample()) judge_sample();
    return std::nullopt;
  }

  std::optional<Finding> check_weights(const Progress& now) {
    count_steps(now);
    const double loss = logged(now.logs, "loss").value_or(0);
    // A loss that is not finite gets this far only if an observer has chosen to deal with it.
    if (!rewind_ || !std::isfinite(loss) || weights_.value().finite()) return std::nullopt;
    return stop(now, loss);
  }

  void after_validation(const Progress& now, const Validated& validated) {
    validation_loss_ = validated.loss;
    judge_sample();
    if (step_ && sample_ && !std::exchange(split_judged_, true) &&
        checks_.on("skewed-validation-split")) {
      report(judge_split(*step_, *sample_, sample_of(validated.rows)));
    }
    if (std::isfinite(validated.loss) || !wants({"non-finite"})) return;
    if (!std::isfinite(logged(now.logs, "loss").value_or(0))) return;
    report({{"non-finite", Severity::Warning,
             fmt::format("the validation loss is {} in epoch {}, but the training loss is finite{}",
                         name_of(validated.loss), now.epoch + 1, bad_row_in(validated.rows)),
             "check the validation rows for NaN and infinity; if they have none, lower the "
             "learning rate"}});
  }

  void after_epoch(const Progress& now) {
    judge_sample();
    const std::optional<double> loss = logged(now.logs, "loss");
    const std::optional<double> validation_loss = std::exchange(validation_loss_, std::nullopt);
    if (!loss || !std::isfinite(*loss)) return;
    epochs_.push_back({now.epoch + 1, *loss, logged(now.logs, "accuracy"), validation_loss});
    // Weights that have converged may rightly stand still.
    constexpr double kSolved = 1e-3;
    const bool solved = std::abs(*loss) < kSolved || (baseline_ && *loss < baseline_->loss / 2);
    const std::int64_t steps = done_ - started_after_.value_or(0);
    if (step_ && weights_ && steps >= kStepsToMove && !std::exchange(movement_judged_, true) &&
        !solved && !is_explained()) {
      report(weights_->judge_movement(*step_, steps));
    }
    if (done_ >= kStepsOfPatience && epochs_.size() >= 10) judge_progress();
  }

  void after_run() {
    if (done_ >= kStepsToLearn) judge_progress();
    report(judge_fit(epochs_));
  }

  void blame_labels() const {
    if (!step_ || !checks_.on("label-out-of-range")) return;
    if (tap_ == nullptr) return guards::check_labels(*step_, phase_.rows.arrays);
    for (const auto& [moment, batch] : tap_->latest()) {
      if (batch.size() != step_->graph().arguments.size()) continue;
      try {
        guards::check_labels(*step_, batch);
      } catch (const InputError& error) {
        fail_about("the batch for " + describe(moment), error);
      }
    }
  }

 private:
  /// Whether any of these is on and has yet to be reported.
  bool wants(std::initializer_list<const char*> ids) const {
    return std::ranges::any_of(
        ids, [&](const char* id) { return checks_.on(id) && !reported_.contains(id); });
  }

  /// Whether a finding has already said why the model cannot learn.
  bool is_explained() const {
    return reported_.contains("single-unit-softmax") || reported_.contains("loss-mismatch") ||
           reported_.contains("not-learning");
  }

  void report(const Findings& findings) {
    for (const Finding& finding : findings) {
      if (checks_.on(finding.id) && reported_.insert(finding.id).second) report_(finding);
    }
  }

  void count_steps(const Progress& now) {
    if (now.epoch == stretch_.epoch) done_ = done_before_stretch_ + now.steps_done - stretch_.step;
  }

  void start(Device device) {
    started_after_ = done_;
    const std::optional<BatchType> type =
        tap_ != nullptr ? tap_->first_type() : batch_type(phase_.rows, batching_.batch_size);
    if (type) step_ = Anatomy::of(phase_.task, *type);
    if (!step_) return;
    report(judge_graph(*step_));
    if (sample_) baseline_ = baseline_of(*step_, *sample_);
    if (tap_ == nullptr) {
      if (checks_.on("label-out-of-range")) check_labels_ahead(*step_, phase_.rows.arrays);
      judge_sample();
    }
    if (wants({"non-finite", "no-gradient"})) weights_.emplace(*step_);
    if (weights_ && checks_.on("non-finite")) {
      rewind_.emplace(phase_, batching_, CompileOptions{.device = device, .tf32 = tf32_}, *step_,
                      *weights_, tap_);
    }
  }

  void judge_sample() {
    if (!step_ || sample_) return;
    sample_ = tap_ != nullptr ? tap_->take_sample() : sample_of(phase_.rows);
    report(judge_data(*step_, *sample_));
    baseline_ = baseline_of(*step_, *sample_);
  }

  void judge_progress() {
    if (baseline_ && !is_explained()) report(judge_learning(epochs_, *baseline_));
  }

  std::string bad_row_in(const Rows& rows) const {
    for (std::size_t i = 0; i < rows.arrays.size(); ++i) {
      if (rows.arrays[i].size() == 0) continue;
      const Tensor host = transfer(rows.arrays[i], Device::cpu());
      const TensorType row = row_types({host})[0];
      const auto* first = static_cast<const std::byte*>(host.data()) + rows.first * row.bytes();
      const Tensor part = Tensor::wrap({TensorImpl::of(host).buffer, first},
                                       stacked(row, rows.count).shape, row.dtype);
      if (const auto place = first_non_finite(part)) {
        return fmt::format("; validation row {} has a value that is {}",
                           *place / (part.size() / rows.count), name_of_element(part, *place));
      }
    }
    return "";
  }

  Finding stop(const Progress& now, double loss) {
    judge_sample();
    if (!rewind_ || !weights_ || !step_) {
      return {"non-finite", Severity::Error,
              fmt::format("{} in epoch {}, by step {}, so training was stopped. The step is not "
                          "compiled, so the weights could not be taken back",
                          became(loss, {}), now.epoch + 1, now.steps_done),
              "lower the learning rate, scale the inputs, and check the data for NaN and infinity"};
    }
    const std::string symptom = became(loss, weights_->spoiled());
    if (const std::optional<Culprit> culprit = rewind_->find(done_)) return explain(*culprit);
    const std::int64_t kept = rewind_->restore_last();
    report(bad_streamed_input());
    const Autopsy autopsy = suspect(*step_, weights_->growth());
    return {"non-finite", Severity::Error,
            fmt::format("{} in epoch {}, by step {}, so training was stopped. The steps could not "
                        "be repeated to find the first bad one. {}. {}",
                        symptom, now.epoch + 1, now.steps_done, autopsy.cause, kept_from(kept)),
            autopsy.fix};
  }

  Finding explain(const Culprit& culprit) {
    Rewind& rewind = rewind_.value();
    BatchType type;
    for (const Tensor& array : culprit.batch) type.push_back(type_of(array));
    const Autopsy autopsy =
        examine(Anatomy::of(phase_.task, type).value(), culprit, weights_.value().growth());
    if (autopsy.bad_input) report({*autopsy.bad_input});
    // Weights that give a bad loss on good data are no good themselves, though they are finite.
    const bool tainted = !std::isfinite(culprit.loss) && !autopsy.bad_input;
    const std::int64_t kept = tainted ? rewind.go_back_to(culprit.step - 1) : culprit.step;
    const Moment moment = rewind.moment_of(culprit.step);
    return {"non-finite", Severity::Error,
            fmt::format("{} in epoch {}, at step {}, so training was stopped. {}. {}",
                        became(culprit.loss, culprit.spoiled), moment.epoch + 1, moment.step + 1,
                        autopsy.cause, kept_from(kept)),
            autopsy.fix};
  }

  std::string kept_from(std::int64_t steps) const {
    return "The model has the last good weights and optimizer state, from before " +
           describe(rewind_.value().moment_of(steps));
  }

  Findings bad_streamed_input() const {
    if (tap_ == nullptr) return {};
    for (const auto& [moment, batch] : tap_->latest()) {
      for (std::size_t i = 0; i < batch.size(); ++i) {
        const auto place = batch[i].defined() ? first_non_finite(batch[i]) : std::nullopt;
        if (!place) continue;
        return {non_finite_input(
            fmt::format("{} in the batch for {}", step_.value().name_of_array(i), describe(moment)),
            name_of_element(batch[i], *place))};
      }
    }
    return {};
  }

  Phase phase_;
  Batching batching_;
  bool tf32_;
  Checks checks_;
  Report report_;
  std::set<std::string> reported_;
  bool active_ = false;  ///< Whether there is a graph to look at, when the first batch comes.
  std::shared_ptr<Tap> tap_;

  std::optional<Anatomy> step_;
  std::optional<Weights> weights_;
  std::optional<Rewind> rewind_;
  std::optional<DataSample> sample_;
  std::optional<Baseline> baseline_;

  std::int64_t done_ = 0;                      ///< The steps of this run.
  std::optional<std::int64_t> started_after_;  ///< The steps before the present graph's first.
  Moment stretch_{-1, 0};                      ///< Where the last stretch began.
  std::int64_t done_before_stretch_ = 0;
  std::vector<Epoch> epochs_;
  std::optional<double> validation_loss_;
  bool split_judged_ = false;
  bool movement_judged_ = false;
};

Guards::Guards(const Phase& training, const Batching& batching, bool tf32, Checks checks,
               Report report)
    : impl_(
          std::make_unique<Impl>(training, batching, tf32, std::move(checks), std::move(report))) {}
Guards::~Guards() = default;

Phase Guards::watched() const { return impl_->watched(); }
void Guards::step_changed() { impl_->step_changed(); }
void Guards::before_steps(const Progress& now, Device device) { impl_->before_steps(now, device); }
std::optional<Finding> Guards::check_loss(const Progress& now) { return impl_->check_loss(now); }
std::optional<Finding> Guards::check_weights(const Progress& now) {
  return impl_->check_weights(now);
}
void Guards::after_validation(const Progress& now, const Validated& validated) {
  impl_->after_validation(now, validated);
}
void Guards::after_epoch(const Progress& now) { impl_->after_epoch(now); }
void Guards::after_run() { impl_->after_run(); }
void Guards::blame_labels() const { impl_->blame_labels(); }

void check_labels(const Phase& phase, std::int64_t batch_size) {
  if (phase.source || phase.batched) return;
  if (const auto step = Anatomy::of(phase.task, batch_type(phase.rows, batch_size)))
    check_labels_ahead(*step, phase.rows.arrays);
}

}  // namespace surefit
