#pragma once

// What every test program shares. Tests run in the project's root folder.

#include <gtest/gtest.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "surefit/error.h"
#include "surefit/tensor.h"

namespace sf = surefit;

namespace surefit::testing {

/// Why no GPU is usable; empty if one is. With SUREFIT_REQUIRE_GPU set, a missing GPU throws, so
/// that a run meant for a GPU cannot pass by skipping.
const std::string& gpu_problem();

/// Every test that needs a GPU starts with this, and has "Gpu" in its name.
#define SKIP_WITHOUT_GPU()                        \
  if (!::surefit::testing::gpu_problem().empty()) \
  GTEST_SKIP() << "no usable GPU: " << ::surefit::testing::gpu_problem()

/// A suite that runs once on the CPU and once on the GPU:
///
///     using Fit = DeviceTest;
///     ON_EACH_DEVICE(Fit);
///     TEST_P(Fit, Learns) { ... device() ... }
class DeviceTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  static Device device() { return GetParam() == "Gpu" ? Device::gpu() : Device::cpu(); }
};
#define ON_EACH_DEVICE(suite)                                          \
  INSTANTIATE_TEST_SUITE_P(On, suite, ::testing::Values("Cpu", "Gpu"), \
                           [](const auto& row) { return row.param; })

/// Whether |actual - expected| <= tolerance * (1 + |expected|) everywhere. NaN matches only NaN.
::testing::AssertionResult close(const Tensor& actual, const std::vector<double>& expected,
                                 double tolerance = 1e-5);
/// The same against a tensor, whose shape and dtype must match too.
::testing::AssertionResult same(const Tensor& actual, const Tensor& expected,
                                double tolerance = 1e-5);

std::vector<double> to_doubles(const Tensor& tensor);

/// Uniform float32 values from the standard library's generator, not from Surefit's.
Tensor random_floats(const Shape& shape, std::uint32_t seed, double low = -1, double high = 1);

::testing::AssertionResult message_has(const std::string& message,
                                       const std::vector<std::string>& parts);

/// Whether `action` throws an `Expected` whose message holds every one of `parts`.
template <class Expected>
::testing::AssertionResult throws(const std::function<void()>& action,
                                  const std::vector<std::string>& parts) {
  try {
    action();
  } catch (const Expected& error) {
    return message_has(error.what(), parts);
  }
  return ::testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace surefit::testing
