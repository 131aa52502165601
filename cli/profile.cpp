#include "commands.h"
#include "running.h"
#include "train/profile/profiler.h"
#include "train/profile/verdict.h"

namespace surefit::cli {

void profile(const ProfileArguments& arguments, Report& report) {
  TrainArguments training = arguments.training;
  training.fit.profile = true;
  ProfileSession session;
  session.most_seconds = training.has_epochs ? 0 : kShortProfileSeconds;
  session.timeline = arguments.timeline;
  if (session.timeline.empty() && training.fit.run_dir.empty()) {
    session.timeline = "surefit-timeline.json";
  }
  if (!session.timeline.empty()) {
    check_output(session.timeline, {training.model.path, training.data.path, training.test});
  }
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
