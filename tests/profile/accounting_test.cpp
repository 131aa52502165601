// The arithmetic of profiles, on made-up times.

#include <random>

#include "backend/cuda/activity.h"
#include "diagnostics/profile/compare.h"
#include "diagnostics/profile/input_watch.h"
#include "diagnostics/profile/timeline.h"
#include "diagnostics/profile/verdict.h"
#include "ir/site.h"
#include "support/files.h"
#include "support/testing.h"

namespace surefit::testing {
namespace {

constexpr const char* kSample = "tests/profile/profile_v1.json";

Activity generated(std::int64_t blocks) { return {.name = "surefit_kernel", .blocks = blocks}; }
const Activity kForeign{.name = "gemm"};
const Activity kCopy{.name = "copy", .is_copy = true};

TEST(Records, FindTheirLaunches) {
  // Generated code, two library calls, and two time steps.
  const Works works = std::make_shared<const std::vector<Work>>(std::vector<Work>{
      {{}, 1, 7}, {{{nullptr, nullptr, 1}}}, {{{nullptr, nullptr, 3}}}, {{}, 3, 9}});
  const Work* work = works->data();
  KernelLog log;
  log.queued = {{works, 3}};
  std::vector<Activity> records{generated(7), kForeign,     kCopy,        kForeign,
                                generated(9), kForeign,     generated(9), kForeign,
                                kForeign,     generated(9), generated(7), kForeign,
                                kForeign,     kForeign,     generated(9)};  // It ends early.
  ASSERT_EQ(cuda::match_activities(records, log), "");
  const std::vector<const Work*> expected{work,     work + 1, nullptr,  work + 2,
                                          work + 3, work + 3, work + 3, work + 3,
                                          work + 3, work + 3, work};
  for (std::size_t i = 0; i < expected.size(); ++i) EXPECT_EQ(records[i].work, expected[i]) << i;
  // Three kernels for two calls belong to both.
  EXPECT_EQ(records[11].work, records[13].work);
  EXPECT_EQ(records[11].work->shares.size(), 2U);

  records[4].blocks = 8;
  EXPECT_TRUE(message_has(cuda::match_activities(records, log), {"kernel 4"}));
  for (const Activity& record : records) EXPECT_EQ(record.work, nullptr);
  records = {generated(7)};
  log.queued.clear();
  EXPECT_NE(cuda::match_activities(records, log), "");
}

TEST(Refine, SplitsComputeAsTheTimelineDoes) {
  const Site forward{Site::Part::Layer, "a", "Dense"};
  const Site backward{Site::Part::Layer, "a", "Dense", true};
  const Site loss{Site::Part::Loss, "mse", ""};
  const Work first{{{nullptr, &forward, 3}, {nullptr, &loss, 1}}};
  const Work second{{{nullptr, &backward, 5}}};
  // The second kernel starts early, half of the copy is hidden, and the last kernel validates.
  Timeline timeline{{{0, 100, Breakdown::Compute}, {100, 200, Breakdown::Validation}},
                    {{10, 50, &first},
                     {40, 70, &second},
                     {60, 80, nullptr, "copy", 0, true},
                     {120, 190, &first}}};
  Breakdown run;
  run.seconds[Breakdown::Compute] = 10;
  tidy(timeline);
  refine(run, timeline);
  EXPECT_DOUBLE_EQ(run.seconds[Breakdown::Compute], 6);
  EXPECT_DOUBLE_EQ(run.seconds[Breakdown::Copies], 1);
  EXPECT_DOUBLE_EQ(run.seconds[Breakdown::Host], 3);
  ASSERT_EQ(run.layers.size(), 2U);
  EXPECT_EQ(run.layers[0].name, "Dense \"a\"");
  EXPECT_DOUBLE_EQ(run.layers[0].forward, 3);
  EXPECT_DOUBLE_EQ(run.layers[0].backward, 2);
  EXPECT_DOUBLE_EQ(run.layers[1].seconds(), 1);
}

TEST(Refine, BoundsTheTimeline) {
  constexpr auto kMost = static_cast<std::int64_t>(KernelLog::kCapacity);
  Timeline timeline{{{0, 4 * kMost, Breakdown::Compute}}, {}};
  for (std::int64_t i = 0; i < 2 * kMost; ++i)
    timeline.activities.push_back({2 * i + 1, 2 * i + 2});
  Breakdown run;
  run.seconds[Breakdown::Compute] = 10;
  tidy(timeline);
  refine(run, timeline);
  EXPECT_EQ(timeline.activities.size(), KernelLog::kCapacity);
  EXPECT_DOUBLE_EQ(run.seconds[Breakdown::Compute], 5);
}

TEST(InputWatch, JudgesOnlyLongRunsAndOnlyOnce) {
  const auto findings = [](double waiting, double computing, int steps, const Checks& checks) {
    InputWatch watch(checks);
    Breakdown run;
    run.seconds[Breakdown::Input] = 100;  // Before the first batch.
    int count = 0;
    while (++run.steps <= steps) {
      run.seconds[Breakdown::Input] += waiting;
      run.seconds[Breakdown::Compute] += computing;
      count += watch.served(run).has_value() ? 1 : 0;
    }
    return count;
  };
  EXPECT_EQ(findings(0.06, 0.04, 1000, Checks()), 1);
  EXPECT_EQ(findings(0.04, 0.06, 1000, Checks()), 0);
  EXPECT_EQ(findings(0.06, 0.04, 15, Checks()), 0);
  EXPECT_EQ(findings(6, 4, 5, Checks()), 0);
  EXPECT_EQ(findings(0.06, 0.04, 1000, Checks({"input-bound"})), 0);
}

TEST(InputWatch, ReportsAStallLessAndLessOften) {
  InputWatch watch{Checks()};
  InputWatch off{Checks({"input-stalled"})};
  std::vector<int> times;
  for (int now = 0; now < 170; ++now) {
    if (now == 20) watch.served({});
    if (watch.missed(now, 0)) times.push_back(now);
    EXPECT_FALSE(off.missed(now, 0));
  }
  EXPECT_EQ(times, (std::vector{50, 80, 140}));
}

TEST(SavedProfile, OfVersion1Opens) {
  const ScratchFolder folder;
  folder.write("profile.json", to_json(read_run_profile(kSample)));
  const auto [run, facts] = read_run_profile(folder.path());
  EXPECT_EQ(run.seconds, (std::array{1.0, 0.5, 0.25, 0.125, 6.0, 1.0, 0.625, 0.5}));
  EXPECT_EQ(run.layers.at(0).backward, 3);
  EXPECT_EQ(facts.gpu, "A GPU");
  EXPECT_EQ(facts.quota, 16);
  EXPECT_EQ(facts.seconds_without_cpu, 0.0625);
  EXPECT_EQ(judge({run, facts}).id, run.verdict.id);
}

TEST(SavedProfile, IsChecked) {
  const ScratchFolder folder;
  const auto refused = [&](const std::string& from, const std::string& to, const std::string& why) {
    std::string text = read_file(kSample);
    const std::string path =
        folder.write("bad.json", text.replace(text.find(from), from.size(), to));
    return throws<InputError>([&] { read_run_profile(path); }, {"bad.json", why});
  };
  EXPECT_TRUE(refused("\"version\": 1", "\"version\": 2", "version 2"));
  EXPECT_TRUE(refused("6.0", "-6.0", "seconds.compute"));
  EXPECT_TRUE(refused("\"threads\"", "\"treads\"", "threads"));
  EXPECT_TRUE(refused("{", std::string(5 << 20, ' ') + "{", ""));
  EXPECT_TRUE(throws<InputError>([&] { read_run_profile(folder.path()); }, {"no profile.json"}));
}

TEST(Explain, NamesTheCause) {
  const RunProfile base = read_run_profile(kSample);
  RunProfile run = base;
  run.breakdown.seconds[Breakdown::Compute] += 20;
  run.breakdown.layers[1].forward += 20;
  run.facts.gpu = "Another";
  Cause cause = explain(run, base).at(0);
  EXPECT_EQ(cause.id, "compute");
  EXPECT_TRUE(
      message_has(cause.message + cause.remedy, {"\"adam\" grew", "Another against A GPU"}));

  run.facts.seconds_without_cpu += 18;
  cause = explain(run, base).at(0);
  EXPECT_EQ(cause.id, "host-starved");
  EXPECT_DOUBLE_EQ(cause.seconds, 18);
  EXPECT_EQ(judge(run).id, "host-starved");

  run = base;
  run.breakdown.steps *= 2;
  for (std::size_t part = 1; part < Breakdown::kParts.size(); ++part)
    run.breakdown.seconds[part] *= 2;
  ASSERT_EQ(explain(run, base).size(), 1U);
  EXPECT_EQ(explain(run, base)[0].id, "steps");
}

TEST(Explain, AccountsForTheWholeDifference) {
  std::mt19937 random(1);
  const auto any = [&] {
    RunProfile run;
    for (double& seconds : run.breakdown.seconds) seconds = static_cast<double>(random() % 100);
    run.breakdown.steps = static_cast<std::int64_t>(random() % 4);
    run.facts.batch_size = static_cast<std::int64_t>(random() % 2);
    run.facts.seconds_without_cpu = static_cast<double>(random() % 300);
    return run;
  };
  for (int trial = 0; trial < 200; ++trial) {
    const RunProfile a = any();
    const RunProfile b = any();
    double sum = 0;
    for (const Cause& cause : explain(a, b)) sum += cause.seconds;
    EXPECT_NEAR(sum, a.breakdown.wall() - b.breakdown.wall(), 1e-9);
  }
}

}  // namespace
}  // namespace surefit::testing
