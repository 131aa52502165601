#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

namespace surefit {

/// Where a run's wall time went. Each moment belongs to one part, so the parts add up to it.
struct Breakdown {
  /// In the order of `kParts`.
  enum Part { Startup, Input, Host, Copies, Compute, Validation, Callbacks, Checkpoints };
  struct PartName {
    std::string_view key;    ///< In JSON.
    std::string_view label;  ///< For people.
  };
  static constexpr auto kParts = std::to_array<PartName>({
      {"startup", "start-up and compiling"},
      {"input", "waiting for input"},
      {"host", "host and launch gaps"},
      {"copies", "copies"},
      {"compute", "compute"},
      {"validation", "validation"},
      {"callbacks", "callbacks"},
      {"checkpoints", "checkpoints"},
  });

  /// The share of compute of a layer, the loss, the optimizer or a metric.
  struct Layer {
    std::string name;  ///< Such as `Dense "head"`. It holds the user's text.
    double forward = 0;
    double backward = 0;
    double seconds() const { return forward + backward; }
  };
  struct Verdict {
    std::string id;  ///< Such as "input-bound" or "compute-bound".
    std::string message;
    std::string remedy;
  };

  std::array<double, kParts.size()> seconds{};  ///< By `Part`.
  std::int64_t steps = 0;                       ///< The training steps.
  /// Whether kernels were timed. If not, `layers` is empty, and a GPU's launch gaps count as
  /// compute.
  bool profiled = false;
  std::vector<Layer> layers{};  ///< The slowest first. They add up to `seconds[Compute]`.
  Verdict verdict{};

  double wall() const { return std::accumulate(seconds.begin(), seconds.end(), 0.0); }
};

}  // namespace surefit
