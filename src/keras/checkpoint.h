#pragma once

// A checkpoint is a .keras file with further members under "surefit/", which Keras passes over:
// run.json, which states its version, and an .npy file for each tensor of the RunState.

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "io/zip.h"
#include "keras/format/weights.h"
#include "train/run_state.h"

namespace surefit {

constexpr std::int64_t kCheckpointVersion = 1;

/// What identifies a run, as names and values, such as "batch size" and "32".
using RunFacts = std::map<std::string, std::string>;

/// The file is whole, but from a later release.
class NewerCheckpoint : public InputError {
 public:
  using InputError::InputError;
};

struct Checkpoint {
  RunFacts facts;
  RunState state;
  keras::SavedWeights weights;
};

/// Reads and verifies all of the file. Throws InputError if it is damaged.
Checkpoint read_checkpoint(const std::string& path);

/// Writes atomically. `config` is the model's JSON, if Keras's format can describe the model.
void write_checkpoint(const std::string& path, const Model& model,
                      const std::optional<ZipMember>& config, const RunFacts& facts,
                      const RunState& state);

}  // namespace surefit
