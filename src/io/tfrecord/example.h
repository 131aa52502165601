#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace surefit {

constexpr std::size_t kMaxFeatures = 10'000;

/// A list of values. At most one of the three is not empty.
struct Feature {
  std::string_view name;
  std::vector<std::string_view> strings{};
  std::vector<float> floats{};
  std::vector<std::int64_t> integers{};

  std::size_t numbers() const { return floats.size() + integers.size(); }
  std::size_t size() const { return strings.size() + numbers(); }
  double number(std::size_t i) const {
    return floats.empty() ? static_cast<double>(integers[i]) : floats[i];
  }
  /// The first value, as the name of a class or a category.
  std::string text() const;
};

/// A tf.Example message. It points into the bytes that it was parsed from.
class Example {
 public:
  Example() = default;
  /// Errors do not name the file: the caller knows it.
  explicit Example(std::string_view bytes);

  /// Those that have values, sorted by name.
  const std::vector<Feature>& features() const { return features_; }
  /// Null if it is not there, or has no values.
  const Feature* find(std::string_view name) const;

 private:
  std::vector<Feature> features_;
};

}  // namespace surefit
