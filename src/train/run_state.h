#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "surefit/history.h"
#include "surefit/variable.h"

namespace surefit {

/// All that a run needs, besides the weights and the optimizer's variables, to go on bit for bit.
struct RunState {
  std::int64_t epoch = 0;  ///< The next to run, or the one under way. From 0.
  std::int64_t step = 0;   ///< Steps done in that epoch.
  double seconds = 0;      ///< Spent on those steps.
  bool stopped = false;    ///< A hook has ended training, so no epoch is left to run.
  std::optional<std::uint64_t> shuffle_seed{};
  History history{};  ///< Of the completed epochs. Only `metrics` and `epoch_seconds` are resumed.
  /// Names that start with "step/" are the other variables that a step changes: the running metrics
  /// and the layers' random generators. Names that start with "observer/" are the hooks' state. The
  /// tensors may have any dtype and rank.
  NamedTensors tensors{};
  /// Whether the step may have other variables than when `tensors` were read. It is not stored.
  bool step_changed = false;
};

/// Variables by name. A name that repeats gets a number: "seed", "seed:1".
class NamedVariables {
 public:
  NamedVariables(const Variables& variables, const Variables& left_out);

  /// Their values, on the CPU.
  NamedTensors read() const;
  /// Throws, and changes nothing, unless there is a value of the right type for each and no more.
  void write(const NamedTensors& values) const;
  /// Writes those that have a value of the right type, and leaves the others.
  void write_matching(const NamedTensors& values) const;

 private:
  std::map<std::string, Variable> variables_;
};

/// Adds `part` to `whole`, with `prefix` before each name.
void add_under(NamedTensors& whole, const std::string& prefix, const NamedTensors& part);
/// The inverse of `add_under`.
NamedTensors take_under(const NamedTensors& whole, const std::string& prefix);

}  // namespace surefit
