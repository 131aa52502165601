#pragma once

// The scale of a model's training inputs, and its member of a .keras file. See docs/files.md.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace surefit {

/// Statistics of one array. They leave out zeros, which are the same at every scale and are often
/// padding.
struct ArrayScale {
  /// All three are 0 if too few values were seen.
  struct Channel {
    double mean = 0;
    double deviation = 0;
    double magnitude = 0;  ///< The mean of the absolute values.
  };

  std::int64_t array = 0;  ///< Its index in a batch.
  /// One for each index of the last axis, or one for all values.
  std::vector<Channel> channels{};
  double negative = 0;   ///< The share of the values that are below 0.
  bool lenient = false;  ///< Whether other data may rightly differ some, as a series drifts.
};

struct InputSummary {
  std::vector<ArrayScale> inputs;
};

constexpr const char* kInputSummaryMember = "surefit/inputs.json";
constexpr std::int64_t kInputSummaryVersion = 1;

std::string input_summary_json(const InputSummary& summary);

/// Errors call the text `name`. A later version gives an empty summary and no error, since a model
/// works without one.
InputSummary parse_input_summary(std::string_view text, const std::string& name);

/// Null if `path` is not an archive, or has no such member.
std::shared_ptr<const InputSummary> read_saved_input_summary(const std::string& path);

}  // namespace surefit
