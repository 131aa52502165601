#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "runtime/function.h"
#include "surefit/finding.h"
#include "verify/verifier.h"

namespace surefit::verify {

/// A compiled function whose plans are checked before they first run on a GPU.
class VerifiedFunction {
 public:
  /// `job` names it in a finding, as "prediction" does.
  VerifiedFunction(TensorFunction function, CompileOptions options, std::string job)
      : function_(std::move(function), std::move(options)), job_(std::move(job)) {}

  /// If the device fails its check or refuses the work, it moves to the CPU for good, or else
  /// throws DeviceError.
  Tensors operator()(const Tensors& arguments, Policy policy);

  /// Those since the last call: `device-mismatch`, `gpu-unusable` and `many-shapes`.
  std::vector<Finding> take_findings();
  Function& function() { return function_; }

 private:
  Tensors verified(const Tensors& arguments);

  Function function_;
  std::string job_;
  Verifier verifier_;  // Guarded by the function's lock.
  std::mutex mutex_;
  std::vector<Finding> findings_;
};

}  // namespace surefit::verify
