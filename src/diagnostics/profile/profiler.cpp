#include "diagnostics/profile/profiler.h"

#include <cstdio>
#include <filesystem>
#include <utility>

#include "core/errors.h"
#include "core/terminal.h"
#include "diagnostics/profile/facts.h"
#include "diagnostics/profile/input_watch.h"
#include "diagnostics/profile/timeline.h"
#include "diagnostics/profile/verdict.h"
#include "io/atomic_file.h"
#include "runtime/gpu_platform.h"
#include "train/loop.h"

namespace surefit {
namespace {

thread_local const ProfileSession* open_session = nullptr;

class Profiler final : public Instrument {
 public:
  Profiler(const TrainingJob& job, ProfileOptions options)
      : job_(job),
        options_(std::move(options)),
        session_(options_.enabled ? open_session : nullptr),
        watch_(job.checks),
        timer_(std::chrono::nanoseconds(options_.start.time_since_epoch()).count()) {
    if (options_.enabled) timer_.spans = &timeline_.spans;
    if (needs_facts()) usage_ = os::ThreadUsage::now();
  }
  ~Profiler() override { stop_logging(); }
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  void on_steps_begin(Device device) override {
    device_ = device;
    recorder_.reset();  // The run may be leaving a GPU.
    if (timer_.spans != nullptr && KernelLog::current() == nullptr) {
      without_kernels_on_error([&] {
        if (device.is_gpu()) {
          synchronize(device);
          recorder_ = gpu_platform().record_activity(device.index());
        }
        log_.activities.reserve(device.is_gpu() ? 0 : KernelLog::kCapacity);
        KernelLog::current() = &log_;
      });
    }
    timer_.turn_to(Breakdown::Host);
  }

  std::optional<Finding> after_wait(bool was_late, std::int64_t steps) override {
    Breakdown& totals = timer_.totals;
    if (timer_.part() == Breakdown::Host) totals.steps += steps;  // Not validation's.
    return was_late ? watch_.missed(static_cast<double>(nanoseconds_now()) * 1e-9, totals.steps)
                    : watch_.served(totals);
  }

  bool wants_progress() const override { return options_.enabled; }
  void on_progress(const Progress& /*progress*/) override { stop_if_full(); }
  void on_epoch_end(const Progress& /*progress*/) override { stop_if_full(); }
  bool cuts_epoch_short() const override { return wants_stop(); }
  bool wants_stop() const override {
    const Breakdown& totals = timer_.totals;
    return session_ != nullptr && session_->most_seconds > 0 &&
           totals.wall() - totals.seconds[Breakdown::Startup] >= session_->most_seconds;
  }

  /// Returns what went wrong with the profile, which is never a reason for the run to fail.
  std::vector<Finding> on_run_end(const std::vector<Hook*>& hooks) override {
    timer_.turn_to(Breakdown::Host);
    RunProfile record{timer_.totals, {}};
    if (needs_facts()) record.facts = gather_facts(job_, device_, usage_, record.breakdown);
    stop_timing();
    tidy(timeline_);
    refine(record.breakdown, timeline_);
    record.breakdown.verdict = judge(record);
    const std::string timeline = save(record);

    if (session_ != nullptr) {
      session_->deliver(record, timeline);
    } else if (options_.enabled) {
      const std::string text =
          to_string(record.breakdown) +
          (timeline.empty() ? "" : fmt::format("Timeline: {}\n", escape_controls(timeline)));
      options_.show ? options_.show(text) : void(write_stream(stderr, text));
    }
    for (Hook* hook : hooks) {
      for (const Finding& finding : findings_) hook->on_finding(finding);
      hook->on_breakdown(record.breakdown);
    }
    return findings_;
  }

 private:
  bool needs_facts() const { return options_.enabled || !options_.folder.empty(); }

  template <class Action>
  void without_kernels_on_error(const Action& action) {
    try {
      action();
    } catch (const Error& error) {
      note_gap(
          fmt::format("kernels are not timed, so launch gaps count as compute: {}", error.what()));
    }
  }

  void note_gap(std::string message) {
    findings_.push_back({.id = "profile-incomplete",
                         .severity = Severity::Warning,
                         .message = std::move(message),
                         .fix = "profile with CUPTI installed (the cuda extra has it), no other "
                                "profiler attached, and no other thread using the GPU"});
  }

  void stop_logging() {
    if (KernelLog::current() == &log_) KernelLog::current() = nullptr;
  }

  void stop_if_full() {
    if (timer_.spans == nullptr) return;
    if (!log_.is_full() && timeline_.spans.size() < KernelLog::kCapacity) return;
    const Breakdown::Part part = timer_.part();
    timer_.turn_to(Breakdown::Startup);  // Like the rest of that, it is paid once.
    stop_timing();
    timer_.turn_to(part);
  }

  void stop_timing() {
    if (std::exchange(timer_.spans, nullptr) == nullptr) return;
    stop_logging();
    if (!device_.is_gpu()) timeline_.activities = std::move(log_.activities);
    const auto recorder = std::move(recorder_);
    if (recorder == nullptr || log_.queued.empty()) return;
    without_kernels_on_error([&] {
      synchronize(device_);
      timeline_.activities = recorder->stop();
      const std::string problem = gpu_platform().match_activities(timeline_.activities, log_);
      if (!problem.empty()) note_gap("compute is not split by layer: " + problem);
    });
  }

  /// Returns the timeline's path, if it wrote one.
  std::string save(const RunProfile& record) {
    const std::filesystem::path folder = options_.folder;
    std::string timeline = session_ != nullptr ? session_->timeline : "";
    try {
      if (!folder.empty()) {
        AtomicFile file(folder / kRunProfileName);
        file.write(to_json(record) + "\n");
        file.commit();
        if (timeline.empty() && options_.enabled) timeline = folder / kTimelineName;
      }
      if (!timeline.empty()) write_timeline(timeline_, timeline);
      return timeline;
    } catch (const Error& error) {
      findings_.push_back({.id = "profile-not-saved",
                           .severity = Severity::Warning,
                           .message = error.what(),
                           .fix = "training is not affected, but check the disk"});
      return {};
    }
  }

  const TrainingJob& job_;
  ProfileOptions options_;
  const ProfileSession* session_;
  InputWatch watch_;
  PhaseTimer timer_;
  Device device_;
  os::ThreadUsage usage_;
  KernelLog log_;
  std::unique_ptr<ActivityRecorder> recorder_;
  Timeline timeline_;
  std::vector<Finding> findings_;
};

}  // namespace

std::unique_ptr<Instrument> make_profiler(const TrainingJob& job, ProfileOptions options) {
  return std::make_unique<Profiler>(job, std::move(options));
}

ProfileSession::ProfileSession() { open_session = this; }
ProfileSession::~ProfileSession() { open_session = nullptr; }

}  // namespace surefit
