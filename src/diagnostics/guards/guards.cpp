#include "diagnostics/guards/guards.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "core/refusal.h"
#include "core/tensor_impl.h"
#include "diagnostics/guards/nan_diagnosis.h"
#include "diagnostics/guards/review.h"

namespace surefit {

using namespace guards;

namespace {

/// More labels than this are searched only once a kernel has met a bad one.
constexpr std::int64_t kLabelsCheckedAhead = 1 << 22;

std::optional<double> logged(const Logs& logs, const char* name) {
  const auto entry = logs.find(name);
  return entry == logs.end() ? std::nullopt : std::optional(entry->second);
}

std::optional<double> logged_accuracy(const Logs& logs) {
  for (const char* name :
       {"accuracy", "acc", "sparse_categorical_accuracy", "categorical_accuracy"}) {
    if (const std::optional<double> value = logged(logs, name)) return value;
  }
  return std::nullopt;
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

Finding shuffled_state(const std::string& layer) {
  return {"stateful-shuffled", Severity::Warning,
          fmt::format("the stateful layer \"{}\" carries its state from each batch into the next, "
                      "but the data is shuffled, so that state belongs to other rows",
                      layer),
          "give fit shuffle=False, or make the layer not stateful"};
}

void check_labels_ahead(const GraphAnalysis& step, Tensors arrays) {
  for (Tensor& array : arrays) {
    if (array.size() > kLabelsCheckedAhead) array = {};
  }
  guards::check_labels(step, arrays);
}

}  // namespace

class Guards::Impl {
 public:
  Impl(Phase phase, const Batching& batching, bool tf32, Checks checks, GuardContext context,
       Report report)
      : phase_(std::move(phase)),
        batching_(batching),
        tf32_(tf32),
        context_(std::move(context)),
        log_(std::move(checks), std::move(report)),
        active_(log_.checks().any_on()) {
    if (!active_ || !(phase_.source || phase_.batched)) return;
    const bool rolls_back = phase_.source && log_.wants({"non-finite"});
    recorder_ =
        std::make_shared<BatchRecorder>(phase_.step_function.eager ? BatchRecorder::Latest::None
                                        : rolls_back               ? BatchRecorder::Latest::Whole
                                                                   : BatchRecorder::Latest::Small);
  }

  Phase watched(Phase training) const {
    return recorder_ == nullptr ? training : recorded(std::move(training), recorder_);
  }

  void know(const Finding& finding) { log_.count_as_reported(finding.id); }

  void step_changed() {
    started_ = false;
    if (review_) review_->follow(nullptr, nullptr, done_);
    rollback_.reset();
    weights_.reset();
    step_.reset();
  }

  void before_steps(const Progress& now, Device device) {
    if (!std::exchange(started_, true)) start(device);
    chunk_ = {now.epoch, now.steps_done};
    done_before_chunk_ = done_;
  }

  void keep_way_back(Device device) {
    if (!rollback_) return;
    rollback_->run_on(device);
    rollback_->before_steps(chunk_, done_);
  }

  std::optional<Finding> check_loss(const Progress& now) {
    count_steps(now);
    const double loss = logged(now.logs, "loss").value_or(0);
    if (!std::isfinite(loss) && log_.checks().on("non-finite")) return stop(now, loss);
    if (recorder_ != nullptr && !sampled_ && recorder_->has_full_sample()) judge_sample();
    return std::nullopt;
  }

  std::optional<Finding> check_weights(const Progress& now) {
    count_steps(now);
    const double loss = logged(now.logs, "loss").value_or(0);
    // A loss that is not finite gets this far only if a hook has chosen to deal with it.
    if (!rollback_ || !std::isfinite(loss) || weights_.value().finite()) return std::nullopt;
    return stop(now, loss);
  }

  void after_validation(const Progress& now, const Validated& validated) {
    validation_loss_ = validated.loss;
    judge_first_epoch();
    if (review_ && !std::exchange(split_judged_, true)) {
      const Rows& rows = validated.data.rows();
      const std::shared_ptr<BatchRecorder>& recorder = validated.data.recorder();
      review_->see_validation(recorder == nullptr
                                  ? SeenData{rows, rows, rows.count}
                                  : SeenData{recorder->take_sample(), recorder->take_first_epoch(),
                                             recorder->first_epoch_rows()});
    }
    if (std::isfinite(validated.loss) || !log_.wants({"non-finite"})) return;
    if (!std::isfinite(logged(now.logs, "loss").value_or(0))) return;
    report({{"non-finite", Severity::Warning,
             fmt::format("the validation loss is {} in epoch {}, but the training loss is finite{}",
                         name_of(validated.loss), now.epoch + 1, bad_row_in(validated.data.rows())),
             "check the validation rows for NaN and infinity; if they have none, lower the "
             "learning rate"}});
  }

  void after_epoch(const Progress& now) {
    judge_first_epoch();
    const std::optional<double> loss = logged(now.logs, "loss");
    const std::optional<double> validation_loss = std::exchange(validation_loss_, std::nullopt);
    std::optional<Epoch> epoch;
    if (loss && std::isfinite(*loss))
      epoch = {now.epoch + 1, *loss, logged_accuracy(now.logs), validation_loss};
    if (review_) review_->after_epoch(epoch, done_);
  }

  void after_run() {
    if (review_) review_->after_run(done_);
  }

  void blame_labels() const {
    if (!step_ || !log_.checks().on("label-out-of-range")) return;
    if (recorder_ == nullptr) return guards::check_labels(*step_, phase_.rows.arrays);
    for (const auto& [moment, batch] : recorder_->latest()) {
      if (batch.size() != step_->graph().arguments.size()) continue;
      try {
        guards::check_labels(*step_, batch);
      } catch (const InputError& error) {
        fail_about("the batch for " + describe(moment), error);
      }
    }
  }

 private:
  void report(const Findings& findings) { log_.report(findings); }

  void count_steps(const Progress& now) {
    if (now.epoch == chunk_.epoch) done_ = done_before_chunk_ + now.steps_done - chunk_.step;
  }

  void start(Device device) {
    if (context_.remember && !sampled_) context_.remember(nullptr);
    if (!active_) return;
    const std::optional<BatchType> type =
        recorder_ != nullptr ? recorder_->first_type()
                             : widened_batch_type(phase_.rows, batching_.batch_size);
    if (type) step_ = GraphAnalysis::of(phase_.step_function, *type);
    const bool shuffles =
        phase_.source ? context_.source_shuffles : batching_.shuffle_seed.has_value();
    if (shuffles && !context_.stateful_layer.empty())
      report({shuffled_state(context_.stateful_layer)});
    if (step_) {
      report(judge_graph(*step_));
      if (recorder_ == nullptr && log_.wants({"label-out-of-range"}))
        check_labels_ahead(step_.value(), phase_.rows.arrays);
      weights_.emplace(step_.value());
    }
    if (!review_) review_.emplace(log_, context_.encoding);
    review_->follow(step_ ? &*step_ : nullptr, weights_ ? &*weights_ : nullptr, done_);
    if (recorder_ == nullptr) judge_sample();
    if (weights_ && log_.checks().on("non-finite")) {
      rollback_.emplace(phase_, batching_, CompileOptions{.device = device, .tf32 = tf32_},
                        step_.value(), *weights_, recorder_);
    }
  }

  void judge_sample() {
    if (!review_ || std::exchange(sampled_, true)) return;
    review_->see_training(recorder_ != nullptr ? recorder_->take_sample() : phase_.rows,
                          recorder_ != nullptr);
    if (context_.remember) context_.remember(review_->memory());
  }

  void judge_first_epoch() {
    judge_sample();
    if (review_ && recorder_ != nullptr && !std::exchange(first_epoch_judged_, true))
      review_->see_whole_epoch(recorder_->take_first_epoch(), recorder_->first_epoch_rows());
  }

  std::string bad_row_in(const Rows& rows) const {
    for (std::size_t i = 0; i < rows.arrays.size(); ++i) {
      if (rows.arrays[i].size() == 0) continue;
      const Tensor host = transfer(rows.arrays[i], Device::cpu());
      const TensorType row = row_types({host})[0];
      const auto* first = static_cast<const std::byte*>(host.data()) + rows.first * row.bytes();
      const Tensor part = Tensor::wrap({TensorImpl::of(host).buffer, first},
                                       stacked(row, rows.count).shape, row.dtype);
      if (const auto position = first_non_finite(part)) {
        return fmt::format("; validation row {} has a value that is {}",
                           *position / (part.size() / rows.count),
                           name_of_element(part, *position));
      }
    }
    return "";
  }

  Finding stop(const Progress& now, double loss) {
    judge_sample();
    if (!rollback_ || !weights_ || !step_) {
      return {"non-finite", Severity::Error,
              fmt::format("{} in epoch {}, by step {}, so training was stopped. The step is not "
                          "compiled, so the weights could not be taken back",
                          became(loss, {}), now.epoch + 1, now.steps_done),
              "lower the learning rate, scale the inputs, and check the data for NaN and infinity"};
    }
    const std::string symptom = became(loss, weights_->spoiled());
    if (const std::optional<Culprit> culprit = rollback_->find(done_)) return explain(*culprit);
    const std::int64_t kept = rollback_->restore_last();
    report(bad_streamed_input());
    const NanDiagnosis diagnosis = suspect(step_.value(), weights_.value().growth());
    return {"non-finite", Severity::Error,
            fmt::format("{} in epoch {}, by step {}, so training was stopped. The steps could not "
                        "be repeated to find the first bad one. {}. {}",
                        symptom, now.epoch + 1, now.steps_done, diagnosis.cause, kept_from(kept)),
            diagnosis.fix};
  }

  Finding explain(const Culprit& culprit) {
    Rollback& rollback = rollback_.value();
    BatchType type;
    for (const Tensor& array : culprit.batch) type.push_back(type_of(array));
    const NanDiagnosis diagnosis = examine(GraphAnalysis::of(phase_.step_function, type).value(),
                                           culprit, weights_.value().growth());
    if (diagnosis.bad_input) report({*diagnosis.bad_input});
    // Weights that give a bad loss on good data are no good themselves, though they are finite.
    const bool tainted = !std::isfinite(culprit.loss) && !diagnosis.bad_input;
    const std::int64_t kept = tainted ? rollback.go_back_to(culprit.step - 1) : culprit.step;
    const Moment moment = rollback.moment_of(culprit.step);
    return {"non-finite", Severity::Error,
            fmt::format("{} in epoch {}, at step {}, so training was stopped. {}. {}",
                        became(culprit.loss, culprit.spoiled), moment.epoch + 1, moment.step + 1,
                        diagnosis.cause, kept_from(kept)),
            diagnosis.fix};
  }

  std::string kept_from(std::int64_t steps) const {
    return "The model has the last good weights and optimizer state, from before " +
           describe(rollback_.value().moment_of(steps));
  }

  Findings bad_streamed_input() const {
    if (recorder_ == nullptr) return {};
    for (const auto& [moment, batch] : recorder_->latest()) {
      for (std::size_t i = 0; i < batch.size(); ++i) {
        const auto position = batch[i].defined() ? first_non_finite(batch[i]) : std::nullopt;
        if (!position) continue;
        return {non_finite_input(
            fmt::format("{} in the batch for {}", step_.value().name_of_array(i), describe(moment)),
            name_of_element(batch[i], *position))};
      }
    }
    return {};
  }

  Phase phase_;
  Batching batching_;
  bool tf32_;
  GuardContext context_;
  FindingLog log_;
  bool active_;
  bool started_ = false;
  std::shared_ptr<BatchRecorder> recorder_;

  std::optional<GraphAnalysis> step_;
  std::optional<Weights> weights_;
  std::optional<Rollback> rollback_;
  std::optional<Review> review_;

  std::int64_t done_ = 0;  ///< The steps of this run.
  Moment chunk_{-1, 0};    ///< Where the last chunk began.
  std::int64_t done_before_chunk_ = 0;
  std::optional<double> validation_loss_;
  bool sampled_ = false;
  bool first_epoch_judged_ = false;
  bool split_judged_ = false;
};

HeldOut::HeldOut(Phase& phase) : rows_(phase.rows) {
  if (!phase.source && !phase.batched) return;
  recorder_ = std::make_shared<BatchRecorder>(BatchRecorder::Latest::None);
  phase = recorded(phase, recorder_);
}

Guards::Guards(const Phase& training, const Batching& batching, bool tf32, Checks checks,
               GuardContext context, Report report)
    : impl_(std::make_unique<Impl>(training, batching, tf32, std::move(checks), std::move(context),
                                   std::move(report))) {}
Guards::~Guards() = default;

Phase Guards::watched(Phase training) const { return impl_->watched(std::move(training)); }
void Guards::step_changed() { impl_->step_changed(); }
void Guards::know(const Finding& finding) { impl_->know(finding); }
void Guards::before_steps(const Progress& now, Device device) { impl_->before_steps(now, device); }
void Guards::keep_way_back(Device device) { impl_->keep_way_back(device); }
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
  if (const auto step = GraphAnalysis::of(phase.step_function, batch_type(phase.rows, batch_size)))
    check_labels_ahead(*step, phase.rows.arrays);
}

}  // namespace surefit
