// The callbacks that steer training.

#include "surefit/callbacks.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/errors.h"
#include "keras/callback_runner.h"
#include "nn/optimizer.h"
#include "nn/schedule.h"

namespace surefit::callbacks {
namespace {

void require_count(const char* user, const char* name, std::int64_t count) {
  if (count < 0) fail("{}: {} cannot be negative, got {}", user, name, count);
}

void require_plain_rate(const char* user, const Model& model) {
  if (!OptimizerImpl::of(model.setup().optimizer).has_schedule()) return;
  fail("{}: the optimizer's learning rate is a schedule, which cannot be set; give it a number",
       user);
}

}  // namespace

MonitorCallback::MonitorCallback(const char* class_name, std::string monitor, Mode mode,
                                 double min_delta)
    : class_name_(class_name),
      monitor_(std::move(monitor)),
      mode_(mode),
      min_delta_(std::abs(min_delta)) {
  if (!std::isfinite(min_delta))
    fail("{}: min_delta must be finite, got {}", class_name, min_delta);
}

void MonitorCallback::on_train_begin() {
  const auto logs = CallbackRunner::of(*this).logs_for(*this);
  const auto found = logs.find(monitor_);
  if (found == logs.end()) {
    std::string known;
    for (const auto& [name, mode] : logs) known += (known.empty() ? "" : ", ") + name;
    const bool needs_validation = monitor_.starts_with("val_") && !logs.contains("val_loss");
    fail("{}: cannot monitor \"{}\": expected one of {}{}", class_name_, monitor_, known,
         needs_validation ? "; give fit a validation_split or validation_data" : "");
  }
  const Mode mode = mode_ == Mode::Auto ? found->second : mode_;
  if (mode == Mode::Auto) {
    fail("{}: it is not known which way \"{}\" improves; set the mode to Min or Max", class_name_,
         monitor_);
  }
  maximizes_ = mode == Mode::Max;
}

double MonitorCallback::monitored(const Logs& logs) const {
  const auto found = logs.find(monitor_);
  if (found != logs.end()) return found->second;
  if (std::ranges::count(log_names(), monitor_) > 0) return NAN;
  fail("{}: cannot monitor \"{}\", since the model was compiled anew without it", class_name_,
       monitor_);
}

bool MonitorCallback::beats(double value, std::optional<double> reference) const {
  if (!reference) return !std::isnan(value);
  return maximizes_ ? value - min_delta_ > *reference : value + min_delta_ < *reference;
}

NamedTensors MonitorCallback::state() const {
  return {{"best", to_state(std::bit_cast<std::int64_t>(best_.value_or(NAN)))}};
}

void MonitorCallback::restore(const NamedTensors& state) {
  const auto value = std::bit_cast<double>(from_state(state, "best"));
  best_ = std::isnan(value) ? std::nullopt : std::optional(value);
}

EarlyStopping::EarlyStopping(EarlyStoppingOptions options)
    : MonitorCallback("EarlyStopping", options.monitor, options.mode, options.min_delta),
      options_(std::move(options)) {
  require_count("EarlyStopping", "patience", options_.patience);
  require_count("EarlyStopping", "start_from_epoch", options_.start_from_epoch);
}

void EarlyStopping::on_train_begin() {
  MonitorCallback::on_train_begin();
  set_best(std::nullopt);
  wait_ = best_epoch_ = 0;
  best_weights_.clear();
}

void EarlyStopping::on_epoch_end(std::int64_t epoch, Logs& logs) {
  if (epoch < options_.start_from_epoch) return;
  const double value = monitored(logs);
  ++wait_;
  if (!beats(value, best())) {
    if (wait_ >= options_.patience && epoch > 0) stop_training();
    return;
  }
  set_best(value);
  best_epoch_ = epoch;
  if (options_.restore_best_weights) best_weights_ = model().get_weights();
  if (beats(value, options_.baseline)) wait_ = 0;
}

void EarlyStopping::on_train_end() {
  if (!best_weights_.empty()) model().set_weights(best_weights_);
}

NamedTensors EarlyStopping::state() const {
  NamedTensors kept = MonitorCallback::state();
  kept["wait"] = to_state(wait_);
  kept["best_epoch"] = to_state(best_epoch_);
  for (std::size_t i = 0; i < best_weights_.size(); ++i) {
    kept[fmt::format("weight_{}", i)] = best_weights_[i];
  }
  return kept;
}

void EarlyStopping::restore(const NamedTensors& state) {
  MonitorCallback::restore(state);
  wait_ = from_state(state, "wait");
  best_epoch_ = from_state(state, "best_epoch");
  while (options_.restore_best_weights) {
    const auto weight = state.find(fmt::format("weight_{}", best_weights_.size()));
    if (weight == state.end()) break;
    best_weights_.push_back(weight->second);
  }
}

ReduceLROnPlateau::ReduceLROnPlateau(ReduceLROnPlateauOptions options)
    : MonitorCallback("ReduceLROnPlateau", options.monitor, options.mode, options.min_delta),
      options_(std::move(options)) {
  if (!(options_.factor >= 0 && options_.factor < 1)) {
    fail("ReduceLROnPlateau: factor must be at least 0 and below 1, got {}", options_.factor);
  }
  require_count("ReduceLROnPlateau", "patience", options_.patience);
  require_count("ReduceLROnPlateau", "cooldown", options_.cooldown);
  check_rate("ReduceLROnPlateau", "min_lr", options_.min_lr);
}

void ReduceLROnPlateau::on_train_begin() {
  MonitorCallback::on_train_begin();
  require_plain_rate("ReduceLROnPlateau", model());
  set_best(std::nullopt);
  wait_ = cooling_ = 0;
}

void ReduceLROnPlateau::on_epoch_end(std::int64_t /*epoch*/, Logs& logs) {
  const Optimizer& optimizer = model().setup().optimizer;
  const double rate = logs["learning_rate"] = optimizer.learning_rate();
  if (cooling_ > 0) {
    --cooling_;
    wait_ = 0;
  }
  if (const double value = monitored(logs); beats(value, best())) {
    set_best(value);
    wait_ = 0;
    return;
  }
  if (cooling_ > 0) return;
  ++wait_;
  if (wait_ < options_.patience || rate <= static_cast<float>(options_.min_lr)) return;
  optimizer.set_learning_rate(std::max(rate * options_.factor, options_.min_lr));
  cooling_ = options_.cooldown;
  wait_ = 0;
}

NamedTensors ReduceLROnPlateau::state() const {
  NamedTensors kept = MonitorCallback::state();
  kept["wait"] = to_state(wait_);
  kept["cooling"] = to_state(cooling_);
  return kept;
}

void ReduceLROnPlateau::restore(const NamedTensors& state) {
  MonitorCallback::restore(state);
  wait_ = from_state(state, "wait");
  cooling_ = from_state(state, "cooling");
}

LearningRateScheduler::LearningRateScheduler(std::function<double(std::int64_t, double)> schedule)
    : schedule_(std::move(schedule)) {
  if (!schedule_) fail("LearningRateScheduler: the schedule is an empty function");
}

void LearningRateScheduler::on_train_begin() {
  require_plain_rate("LearningRateScheduler", model());
}

void LearningRateScheduler::on_epoch_begin(std::int64_t epoch) {
  const Optimizer& optimizer = model().setup().optimizer;
  optimizer.set_learning_rate(schedule_(epoch, optimizer.learning_rate()));
}

void LearningRateScheduler::on_epoch_end(std::int64_t /*epoch*/, Logs& logs) {
  logs["learning_rate"] = model().setup().optimizer.learning_rate();
}

}  // namespace surefit::callbacks
