// `surefit profile` and `surefit compare`, on real runs.

#include <sched.h>

#include <map>
#include <thread>

#include "diagnostics/profile/run_profile.h"
#include "support/process.h"

namespace surefit::testing {
namespace {

/// Its second layer has a hundred times the multiplications of the others together.
class Workload {
 public:
  explicit Workload(std::int64_t width) {
    const auto dense = [](const char* name, std::int64_t units) {
      return fmt::format(R"({{"class_name": "Dense", "config": {{"name": "{}", "units": {}}}}})",
                         name, units);
    };
    model_ = folder_.write(
        "model.json",
        sequential_json(dense("in", width) + "," + dense("wide", width) + "," + dense("out", 1)));
    data_ = folder_.write_zip("data.npz", {{"x_train.npy", npy_file(random_floats({512, 4}, 1))},
                                           {"y_train.npy", npy_file(random_floats({512, 1}, 2))}});
  }

  std::string path(const std::string& name) const { return folder_.path() + "/" + name; }
  Outcome operator()(const char* command, Words more, const Words& settings = {}) const {
    more.insert(more.begin(), {command, model_, "--data", data_, "--loss", "mse", "--optimizer",
                               "sgd", "--batch-size", "128", "--json"});
    return run("surefit", more, settings);
  }

 private:
  ScratchFolder folder_;
  std::string model_;
  std::string data_;
};

using Profile = DeviceTest;
ON_EACH_DEVICE(Profile);

TEST_P(Profile, SplitsTheTimeAndWritesATimeline) {
  const Workload workload(512);
  const Outcome outcome =
      workload("profile", {"--device", to_string(device()), "--run-dir", workload.path("run"),
                           "--validation-split", "0.25", "--epochs", "4"});
  ASSERT_TRUE(ends(outcome, 0));
  const auto [breakdown, facts] = read_run_profile(workload.path("run"));
  ASSERT_TRUE(breakdown.profiled) << outcome.err;
  EXPECT_EQ(outcome.json()["profile"]["steps"].as<int>(), 12);
  EXPECT_EQ(facts.batch_size, 128);
  EXPECT_LT(breakdown.wall(), outcome.json()["seconds"].as<double>());
  EXPECT_GT(breakdown.seconds[Breakdown::Validation], 0);
  EXPECT_GT(breakdown.seconds[Breakdown::Checkpoints], 0);
  EXPECT_EQ(breakdown.seconds[Breakdown::Input], 0);
  std::map<std::string, Breakdown::Layer> layers;
  double sum = 0;
  for (const Breakdown::Layer& layer : breakdown.layers)
    sum += (layers[layer.name] = layer).seconds();
  EXPECT_NEAR(sum, breakdown.seconds[Breakdown::Compute], 1e-9);
  EXPECT_GT(layers["Dense \"wide\""].forward, 0) << outcome.err;
  EXPECT_GT(layers["Dense \"wide\""].backward, 0);

  // Slices follow one another on each track, and the thread's cover the wall time.
  const Json trace = Json::parse(read_file(outcome.json()["timeline"].as<std::string>()), "trace");
  std::map<int, double> ends;
  double covered = 0;
  int products = 0;
  for (const Json& event : trace["traceEvents"].items()) {
    if (event["ph"].as<std::string>() != "X") continue;
    const int track = event["tid"].as<int>();
    ASSERT_GE(event["ts"].as<double>(), ends[track] - 1e-4);
    ends[track] = event["ts"].as<double>() + event["dur"].as<double>();
    if (track == 1) covered += event["dur"].as<double>();
    if (event["name"].as<std::string>().ends_with(" in Dense \"wide\"")) ++products;
  }
  EXPECT_NEAR(covered * 1e-6, breakdown.wall(), 1e-6);
  EXPECT_GE(products, 12);
}

TEST(ProfileCommand, RefusesBadInput) {
  const Workload workload(4);
  EXPECT_TRUE(ends(workload("profile", {"--timeline", workload.path("no/t.json")}), 2, {"t.json"}));
  EXPECT_TRUE(ends(workload("train", {}, {"SUREFIT_STALL_SECONDS=soon"}), 2, {"soon"}));
  EXPECT_TRUE(ends(run("surefit", {"compare", workload.path(""), "b"}), 2, {"no profile.json"}));
}

TEST(ProfileCommand, AFailedRunKeepsItsProfile) {
  const Workload workload(4);
  EXPECT_TRUE(
      ends(workload("train", {"--learning-rate", "1e30", "--run-dir", workload.path("run")}), 1));
  EXPECT_GT(read_run_profile(workload.path("run")).breakdown.steps, 0);
}

/// Confines this thread, and all that it starts, to one CPU.
class OneCpu {
 public:
  OneCpu() {
    sched_getaffinity(0, sizeof before_, &before_);
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
  }
  ~OneCpu() { sched_setaffinity(0, sizeof before_, &before_); }
  OneCpu(const OneCpu&) = delete;
  OneCpu& operator=(const OneCpu&) = delete;

 private:
  cpu_set_t before_{};
};

TEST(Compare, FindsAStarvedHost) {
  const Workload workload(512);
  const OneCpu confined;
  const auto train = [&](const char* name) {
    return ends(
        workload("train", {"--device", "cpu", "--epochs", "10", "--run-dir", workload.path(name)}),
        0);
  };
  ASSERT_TRUE(train("quiet"));
  {
    std::vector<std::jthread> rivals(12);
    for (std::jthread& rival : rivals) {
      rival = std::jthread([](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
        }
      });
    }
    ASSERT_TRUE(train("busy"));
  }
  const Json result =
      run("surefit", {"compare", workload.path("quiet"), workload.path("busy"), "--json"}).json();
  EXPECT_EQ(result["slower"].as<std::string>(), workload.path("busy"));
  EXPECT_EQ(result["causes"].items().at(0)["id"].as<std::string>(), "host-starved");
  EXPECT_TRUE(result["differences"].is_empty());
}

}  // namespace
}  // namespace surefit::testing
