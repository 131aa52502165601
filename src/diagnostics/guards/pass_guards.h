#pragma once

#include <memory>
#include <vector>

#include "diagnostics/guards/memory.h"

namespace surefit {

struct DatasetImpl;
namespace guards {
class BatchRecorder;
}

/// The guards of one call of `evaluate` or `predict`.
class PassGuards {
 public:
  /// With a null `memory` they do nothing.
  PassGuards(std::shared_ptr<TrainingMemory> memory, TrainingMemory::Purpose purpose,
             Checks checks = Checks());

  /// Checks data that is given as rows.
  void see(const Rows& rows);
  /// Checks a data set. If it is not in memory, its first few samples are decoded for this.
  void see(const DatasetImpl& data);
  /// Wraps a source, so that the guards see its batches as they pass.
  std::shared_ptr<BatchSource> watched(std::shared_ptr<BatchSource> source);

  /// For a stream, call this after the pass.
  std::vector<Finding> findings() const;

 private:
  std::shared_ptr<TrainingMemory> memory_;
  TrainingMemory::Purpose purpose_;
  Checks checks_;
  Rows rows_;
  std::int64_t total_ = 0;
  std::shared_ptr<guards::BatchRecorder> recorder_;
};

}  // namespace surefit
