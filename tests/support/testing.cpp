#include "support/testing.h"

#include <cmath>
#include <cstdlib>
#include <random>

#include "core/errors.h"
#include "core/tensor_impl.h"

namespace surefit::testing {

const std::string& gpu_problem() {
  static const std::string problem = list_devices().gpu_problem;
  if (!problem.empty() && std::getenv("SUREFIT_REQUIRE_GPU") != nullptr) {
    fail<DeviceError>("SUREFIT_REQUIRE_GPU is set, but {}", problem);
  }
  return problem;
}

void DeviceTest::SetUp() {
  if (device().is_gpu()) {
    SKIP_WITHOUT_GPU();
  }
}

std::vector<double> to_doubles(const Tensor& tensor) { return tensor.to_vector<double>(); }

::testing::AssertionResult close(const Tensor& actual, const std::vector<double>& expected,
                                 double tolerance) {
  const std::vector<double> values = to_doubles(actual);
  if (values.size() != expected.size()) {
    return ::testing::AssertionFailure()
           << "got " << to_string(type_of(actual)) << ", expected " << expected.size() << " values";
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double want = expected[i];
    const bool matches = std::isfinite(want)
                             ? std::abs(values[i] - want) <= tolerance * (1 + std::abs(want))
                             : values[i] == want || (std::isnan(values[i]) && std::isnan(want));
    if (!matches) {
      return ::testing::AssertionFailure()
             << fmt::format("element {} of {} is {}, expected {}", i, to_string(type_of(actual)),
                            values[i], want);
    }
  }
  return ::testing::AssertionSuccess();
}

::testing::AssertionResult same(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (type_of(actual) != type_of(expected)) {
    return ::testing::AssertionFailure()
           << "got " << to_string(type_of(actual)) << ", expected " << to_string(type_of(expected));
  }
  return close(actual, to_doubles(expected), is_floating(expected.dtype()) ? tolerance : 0);
}

Tensor random_floats(const Shape& shape, std::uint32_t seed, double low, double high) {
  std::mt19937 engine(seed);
  std::uniform_real_distribution<double> distribution(low, high);
  std::vector<float> values(element_count(shape));
  for (float& value : values) value = static_cast<float>(distribution(engine));
  return Tensor::from(values, shape);
}

::testing::AssertionResult message_has(const std::string& message,
                                       const std::vector<std::string>& parts) {
  for (const std::string& part : parts) {
    if (message.find(part) == std::string::npos) {
      return ::testing::AssertionFailure() << "\"" << part << "\" is not in: " << message;
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace surefit::testing
