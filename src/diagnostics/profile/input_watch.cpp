#include "diagnostics/profile/input_watch.h"

#include <cmath>
#include <cstdlib>

#include "core/errors.h"
#include "diagnostics/profile/verdict.h"

namespace surefit {
namespace {

constexpr double kStallSeconds = 30;
// Less is too short to judge.
constexpr double kLeastSeconds = 2;
constexpr std::int64_t kLeastSteps = 10;

double stall_seconds() {
  const char* setting = std::getenv("SUREFIT_STALL_SECONDS");
  if (setting == nullptr || *setting == '\0') return kStallSeconds;
  char* end = nullptr;
  const double seconds = std::strtod(setting, &end);
  if (*end != '\0' || !(seconds > 0)) {
    fail("SUREFIT_STALL_SECONDS is \"{}\": expected a positive number", setting);
  }
  return seconds;
}

double after_startup(const Breakdown& run) { return run.wall() - run.seconds[Breakdown::Startup]; }

}  // namespace

InputWatch::InputWatch(const Checks& checks)
    : judges_share_(checks.on("input-bound")),
      patience_(checks.on("input-stalled") ? stall_seconds() : HUGE_VAL) {}

std::optional<Finding> InputWatch::missed(double now, std::int64_t steps) {
  if (!late_since_) late_since_ = now;
  const double waited = now - *late_since_;
  if (waited < patience_) return std::nullopt;
  patience_ = 2 * waited;
  return Finding{.id = "input-stalled",
                 .severity = Severity::Warning,
                 .message = fmt::format("no batch has come for {}, after {} training steps; the "
                                        "run is still waiting",
                                        describe_seconds(waited), steps),
                 .fix =
                     "look for a generator or a worker that hangs, or a disk or a network that "
                     "does not answer"};
}

std::optional<Finding> InputWatch::served(const Breakdown& so_far) {
  late_since_.reset();
  if (!judges_share_ || so_far.steps == 0) return std::nullopt;
  if (!first_) first_ = so_far;
  const double seconds = after_startup(so_far) - after_startup(*first_);
  const double waited = so_far.seconds[Breakdown::Input] - first_->seconds[Breakdown::Input];
  const std::int64_t steps = so_far.steps - first_->steps;
  if (seconds < kLeastSeconds || steps < kLeastSteps || waited <= seconds / 2) return std::nullopt;
  judges_share_ = false;
  return Finding{
      .id = "input-bound",
      .severity = Severity::Warning,
      .message = fmt::format("the device has waited for data for {:.0f}% of the last {}, "
                             "or {} a step",
                             100 * waited / seconds, describe_seconds(seconds),
                             describe_seconds(waited / static_cast<double>(steps))),
      .fix = std::string(remedy_for(Breakdown::Input))};
}

}  // namespace surefit
