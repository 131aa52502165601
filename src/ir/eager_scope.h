#pragma once

#include <vector>

namespace surefit {

class Recorder;
class Tracer;

/// While it lives, this thread's operations run at once and no tape sees them, even inside a
/// function that is being traced. Weights and optimizer slots are created under one.
class EagerScope {
 public:
  EagerScope();
  ~EagerScope();
  EagerScope(const EagerScope&) = delete;
  EagerScope& operator=(const EagerScope&) = delete;

 private:
  Tracer* tracer_;
  std::vector<Recorder*> recorders_;
};

}  // namespace surefit
