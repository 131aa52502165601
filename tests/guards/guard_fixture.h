#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {

using Ids = std::set<std::string>;
constexpr const char* kSparse = "sparse_categorical_crossentropy";

inline Tensor points(std::int64_t rows = 256) { return random_floats({rows, 4}, 1); }
/// One of three classes, which a linear model can tell.
inline Tensor classes_of(const Tensor& x) {
  return argmax(matmul(x, Tensor::from<float>({1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0}, {4, 3})));
}

class Guard : public DeviceTest {
 protected:
  void SetUp() override {
    DeviceTest::SetUp();
    random::set_seed(1);
  }

  static FitOptions here(FitOptions options) {
    options.device = to_string(device());
    options.verbose = false;
    return options;
  }

  /// The ids of what a fit finds.
  Ids ids(Sequential model, const TrainingSetup& setup, const Tensor& x, const Tensor& y,
          const FitOptions& options = {}) {
    model.compile(setup);
    found_ = model.fit(x, y, here(options)).findings;
    Ids seen;
    for (const Finding& finding : found_) {
      EXPECT_FALSE(finding.fix.empty());
      EXPECT_TRUE(seen.insert(finding.id).second) << finding.id << " is reported twice";
    }
    return seen;
  }

  /// The message of the error that a fit ends with.
  std::string stop(const std::function<void()>& fit) {
    try {
      fit();
    } catch (const TrainingError& error) {
      found_ = error.history().findings;
      EXPECT_EQ(found_.back().id, "non-finite");
      return error.what();
    }
    return "it did not stop";
  }

  ::testing::AssertionResult says(const std::vector<std::string>& parts) const {
    return message_has(found_.empty() ? "" : found_[0].message, parts);
  }
  Severity severity() const { return found_.at(0).severity; }

 private:
  std::vector<Finding> found_;
};

}  // namespace surefit::testing
