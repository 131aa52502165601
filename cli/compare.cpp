#include "diagnostics/profile/compare.h"

#include <algorithm>
#include <cmath>

#include "commands.h"
#include "diagnostics/profile/verdict.h"

namespace surefit::cli {
namespace {

/// A smaller share of the slower run's time is within the noise of most machines.
constexpr double kNoise = 0.05;

struct Run {
  std::string path;
  RunProfile record = read_run_profile(path);
  double seconds = record.breakdown.wall();
};

void report_causes(const Run& slower, const Run& faster, Report& report) {
  const double gap = slower.seconds - faster.seconds;
  std::vector<std::string> causes;
  for (const auto& [id, seconds, message, remedy] : explain(slower.record, faster.record)) {
    causes.push_back(json_object({{"id", json_string(id)},
                                  {"seconds", json_number(seconds)},
                                  {"message", json_string(message)},
                                  {"remedy", json_string(remedy)}}));
    if (std::abs(seconds) < kNoise * std::max(gap, kNoise * slower.seconds)) continue;
    const std::string amount = (seconds > 0 ? "+" : "-") + describe_seconds(std::abs(seconds));
    report.print(fmt::format("  {:>10}  {}", amount, message));
    if (causes.size() == 1 && gap >= kNoise * slower.seconds) {
      report.print(fmt::format("  {:>10}  {}", "", remedy));
    }
  }
  report.set("causes", json_list(causes));
}

}  // namespace

void compare(const std::string& first, const std::string& second, Report& report) {
  Run slower{first};
  Run faster{second};
  if (slower.seconds < faster.seconds) std::swap(slower, faster);
  const double gap = slower.seconds - faster.seconds;
  report.set("slower", json_string(slower.path));
  report.set("faster", json_string(faster.path));
  report.set("seconds", json_number(gap));
  report.print(fmt::format(
      "{} took {} and {} took {}: {}", slower.path, describe_seconds(slower.seconds), faster.path,
      describe_seconds(faster.seconds),
      gap <= kNoise * slower.seconds ? "about the same" : describe_seconds(gap) + " less"));
  report_causes(slower, faster, report);

  std::vector<std::string> facts = differences(slower.record.facts, faster.record.facts);
  report.print(facts.empty() ? "The machines and the steps are alike." : "They differ in:");
  for (std::string& fact : facts) {
    report.print("  " + fact);
    fact = json_string(fact);
  }
  report.set("differences", json_list(facts));
}

}  // namespace surefit::cli
