#include <filesystem>

#include "commands.h"
#include "diagnostics/profile/profiler.h"
#include "diagnostics/profile/verdict.h"
#include "running.h"

namespace surefit::cli {
namespace {

void check_model_output(const TrainArguments& training, const std::string& timeline) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (!training.has_epochs && fs::exists(training.out, error)) {
    fail<UsageError>(
        "--out: {} exists, and profile trains only briefly; give --epochs, or another name",
        training.out);
  }
  if (!timeline.empty() && fs::weakly_canonical(fs::path(".") / timeline, error) ==
                               fs::weakly_canonical(fs::path(".") / training.out, error)) {
    fail<UsageError>("--out and --timeline both name {}; give each its own", training.out);
  }
}

}  // namespace

void profile(const ProfileArguments& arguments, Report& report) {
  TrainArguments training = arguments.training;
  training.fit.profile = true;
  ProfileSession session;
  session.most_seconds = training.has_epochs ? 0 : kShortProfileSeconds;
  session.timeline = arguments.timeline;
  if (session.timeline.empty() && training.fit.run_dir.empty()) {
    session.timeline = "surefit-timeline.json";
  }
  if (!session.timeline.empty()) check_output(session.timeline, inputs_of(training), "--timeline");
  if (!training.out.empty()) check_model_output(training, session.timeline);
  session.deliver = [&](const RunProfile& record, const std::string& timeline) {
    report.set("profile", to_json(record));
    report.print_table(to_string(record.breakdown));
    if (timeline.empty()) return;
    report.set("timeline", json_string(timeline));
    report.print(fmt::format("Timeline: {} (open it at ui.perfetto.dev)", timeline));
  };
  train(training, report);
}

}  // namespace surefit::cli
