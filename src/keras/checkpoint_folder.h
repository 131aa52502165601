#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "core/os/file.h"
#include "keras/checkpoint.h"
#include "nn/model_state.h"
#include "train/loop.h"

namespace surefit {

/// A run's folder, locked for as long as this lives. It holds checkpoint-N.keras for the newest N
/// and the one before. Each appears atomically, and before the oldest goes.
class CheckpointFolder {
 public:
  /// Makes `job` write its checkpoints to `options.run_dir`. With `options.resume`, loads the
  /// newest one that is whole into the model and the job. Adds its findings to `placement`.
  ///
  /// Throws InputError, with the model unchanged, if the folder is in use, or holds a run that is
  /// not to be resumed or that differs from this one.
  CheckpointFolder(Model model, const FitOptions& options, const RunFacts& data_checksums,
                   TrainingJob& job, Placement& placement);
  CheckpointFolder(const CheckpointFolder&) = delete;
  CheckpointFolder& operator=(const CheckpointFolder&) = delete;

  /// Loads the checkpoint's weights into the model a second time, and frees them. A resumed run
  /// needs this after its callbacks' `on_train_begin`, which may have changed the model.
  void restore_model();

  /// The kind of device of the newest checkpoint in `folder` that can be read.
  static std::optional<Device> device_of_run(const std::filesystem::path& folder);
  /// Likewise its Encoding. Null if there is none.
  static std::shared_ptr<const Encoding> encoding_of_run(const std::filesystem::path& folder);
  /// Likewise whether its model ends in a layer of keras/model_scaling.h.
  static std::optional<bool> scales_labels(const std::filesystem::path& folder);

 private:
  void lock(std::vector<Finding>& findings);
  std::string path_of(std::int64_t number) const;
  /// The numbers of the folder's checkpoints, in rising order.
  static std::vector<std::int64_t> numbers(const std::filesystem::path& folder);
  Checkpoint read_newest(std::vector<Finding>& findings);
  void resume(TrainingJob& job, Placement& placement);
  /// Throws if the program has given the model weights that the checkpoint would silently replace.
  /// Returns the checksums of the weights that a later restart may begin with.
  std::string accepted_weights(const Checkpoint& saved, const std::string& path) const;
  void save(const RunState& state);

  Model model_;
  std::filesystem::path folder_;
  os::File lock_;
  RunFacts facts_;
  ModelState first_state_;
  std::optional<keras::SavedWeights> resumed_weights_;
  bool describable_ = true;  ///< Whether Keras's JSON can describe the model.
  std::int64_t next_ = 1;
  std::int64_t whole_ = 0;  ///< The newest checkpoint that is known to be whole.
};

}  // namespace surefit
