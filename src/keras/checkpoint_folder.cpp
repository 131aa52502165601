#include "keras/checkpoint_folder.h"

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <system_error>
#include <utility>

#include "core/ranks.h"
#include "io/atomic_file.h"
#include "io/encoding_file.h"
#include "io/input_summary.h"
#include "keras/checkpoint_changes.h"
#include "keras/checkpoint_data.h"
#include "keras/checkpoint_facts.h"
#include "keras/format/archive.h"
#include "keras/model_scaling.h"
#include "nn/model.h"

namespace surefit {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "checkpoint-";

std::string name_of(std::int64_t number) { return fmt::format("{}{:06}.keras", kPrefix, number); }

// Only a name that `name_of` would give, so that nothing of the user's is taken for a checkpoint.
std::optional<std::int64_t> number_in(const std::string& name) {
  if (!name.starts_with(kPrefix)) return std::nullopt;
  int number = 0;
  std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), number);
  return number > 0 && name == name_of(number) ? std::optional(number) : std::nullopt;
}

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  try {
    for (const fs::path& entry : fs::directory_iterator(folder)) names.push_back(entry.filename());
  } catch (const fs::filesystem_error& error) {
    fail("{}: cannot be listed: {}", folder.string(), error.code().message());
  }
  return names;
}

}  // namespace

CheckpointFolder::CheckpointFolder(Model model, const FitOptions& options,
                                   const RunFacts& data_checksums, TrainingJob& job,
                                   Placement& placement)
    : model_(std::move(model)),
      folder_(options.run_dir),
      facts_(facts_of_run(model_, options, job, placement.device)),
      first_state_(ModelState::of(ModelImpl::of(model_))) {
  facts_.insert(data_checksums.begin(), data_checksums.end());
  facts_[kGivenWeights] = checksum_of_given_weights(model_);
  // The other ranks only read, and are done before rank 0 takes a step or writes a checkpoint.
  if (is_first_rank()) {
    lock(placement.findings);
  } else if (std::error_code absent; !fs::is_directory(folder_, absent)) {
    return;
  }
  try {
    keras::config_member(model_);
  } catch (const InputError& error) {
    describable_ = false;
    placement.findings.push_back(
        {.id = "checkpoint-weights-only",
         .severity = Severity::Info,
         .message = fmt::format("checkpoints will not describe the model: {}", error.what()),
         .fix = "resume, or call load_weights, with the model built in code"});
  }

  const std::vector<std::int64_t> found = numbers(folder_);
  if (!found.empty()) {
    if (!options.resume) {
      fail(
          "{}: holds the checkpoints of an earlier run; resume it (--resume), or give another "
          "folder",
          options.run_dir);
    }
    next_ = found.back() + 1;
    resume(job, placement);
    if (options.callbacks.empty()) resumed_weights_.reset();
  } else if (options.resume) {
    placement.findings.push_back(
        {.id = "no-checkpoint",
         .severity = Severity::Info,
         .message =
             options.run_dir + " holds no checkpoint, so the run starts from the beginning"});
  }
  job.checkpoint = [this](const RunState& state) { save(state); };
}

// The kernel lets go of the lock when the process ends, however it ends.
void CheckpointFolder::lock(std::vector<Finding>& findings) {
  std::error_code error;
  if (fs::create_directories(folder_, error)) os::sync_folder(folder_ / "..");
  if (!error) {
    lock_ = os::File::open_or_create(folder_ / ".lock");
    if (!lock_.is_open()) error.assign(errno, std::generic_category());
  }
  if (error) fail("{}: cannot be a run's folder: {}", folder_.string(), error.message());
  if (lock_.try_lock()) return;
  if (errno == EWOULDBLOCK) {
    fail("{}: another run is using this folder; stop that run, or give another folder",
         folder_.string());
  }
  findings.push_back({.id = "run-dir-unlocked",
                      .severity = Severity::Warning,
                      .message = fmt::format("{} cannot be locked: {}", folder_.string(),
                                             std::generic_category().message(errno)),
                      .fix = "make sure that no other run uses the folder"});
}

std::string CheckpointFolder::path_of(std::int64_t number) const {
  return folder_ / name_of(number);
}

std::vector<std::int64_t> CheckpointFolder::numbers(const fs::path& folder) {
  std::vector<std::int64_t> found;
  for (const std::string& name : names_in(folder)) {
    if (const auto number = number_in(name)) found.push_back(*number);
  }
  std::ranges::sort(found);
  return found;
}

std::optional<Device> CheckpointFolder::device_of_run(const fs::path& folder) {
  std::error_code absent;
  if (!fs::is_directory(folder, absent)) return std::nullopt;
  for (std::vector<std::int64_t> left = numbers(folder); !left.empty(); left.pop_back()) {
    try {
      return device_in(read_checkpoint(folder / name_of(left.back())).facts);
    } catch (const InputError&) {
      continue;  // Resuming reports it.
    }
  }
  return std::nullopt;
}

SharedEncoding CheckpointFolder::encoding_of_run(const fs::path& folder) {
  std::error_code absent;
  if (!fs::is_directory(folder, absent)) return nullptr;
  for (std::vector<std::int64_t> left = numbers(folder); !left.empty(); left.pop_back()) {
    try {
      if (auto encoding = read_saved_encoding(folder / name_of(left.back()))) return encoding;
    } catch (const InputError&) {
      continue;  // Resuming reports it.
    }
  }
  return nullptr;
}

std::optional<bool> CheckpointFolder::scales_labels(const fs::path& folder) {
  std::error_code absent;
  if (!fs::is_directory(folder, absent)) return std::nullopt;
  for (std::vector<std::int64_t> left = numbers(folder); !left.empty(); left.pop_back()) {
    try {
      return saves_label_scaling(folder / name_of(left.back()));
    } catch (const InputError&) {
      continue;  // Resuming reports it.
    }
  }
  return std::nullopt;
}

Checkpoint CheckpointFolder::read_newest(std::vector<Finding>& findings) {
  std::string reasons;
  for (std::vector<std::int64_t> left = numbers(folder_); !left.empty(); left.pop_back()) {
    try {
      whole_ = left.back();
      return read_checkpoint(path_of(whole_));
    } catch (const NewerCheckpoint&) {
      throw;
    } catch (const InputError& error) {
      reasons += fmt::format("; {}", error.what());
      findings.push_back(
          {.id = "checkpoint-damaged",
           .severity = Severity::Warning,
           .message =
               fmt::format("a checkpoint is passed over for the one before it: {}", error.what()),
           .fix = "the result is not affected, but check the disk"});
    }
  }
  fail("{}: no checkpoint can be read{}; start again in another folder", folder_.string(), reasons);
}

void CheckpointFolder::resume(TrainingJob& job, Placement& placement) {
  Checkpoint saved = read_newest(placement.findings);
  const std::string path = path_of(whole_);
  const RunState& state = saved.state;
  compare_runs(saved.facts, facts_, !has_changes(model_, saved.facts), path, placement.findings);
  const std::string accepted = accepted_weights(saved, path);
  if (const std::int64_t begun = state.epoch + (state.step > 0 ? 1 : 0); begun > job.epochs) {
    fail(
        "{}: cannot resume: the run has reached epoch {}, but is to end with epoch {}; give at "
        "least as many epochs",
        path, begun, job.epochs);
  }
  apply_changes(model_, saved.facts, path);
  saved.weights.load_all(model_);
  // A run that has no step left never sees its data again.
  ModelImpl::of(model_).input_summary = read_saved_input_summary(path);
  std::string message =
      fmt::format("resuming from {}, after {} epochs and {} steps", path, state.epoch, state.step);
  if (!covers_all_samples(saved.facts, facts_))
    message += "; only a part of the data could be compared with that run's";
  if (!saved.facts.contains(kGivenWeights) && !facts_.at(kGivenWeights).empty())
    message += "; it does not say which weights the run began with, and its own are used";
  placement.findings.push_back({.id = "resumed", .severity = Severity::Info, .message = message});
  for (const auto& [name, value] : facts_) {
    if (is_checksum(name)) saved.facts.emplace(name, value);
  }
  facts_ = std::move(saved.facts);
  facts_[kGivenWeights] = accepted;
  resumed_weights_ = std::move(saved.weights);
  // A callback may have compiled the model after the epoch's last step. The running metrics that
  // this replaces start anew with the next epoch.
  saved.state.step_changed = state.step == 0 && records_changes(facts_);
  job.resume = std::move(saved.state);
}

std::string CheckpointFolder::accepted_weights(const Checkpoint& saved,
                                               const std::string& path) const {
  const std::string& given = facts_.at(kGivenWeights);
  const auto known = saved.facts.find(kGivenWeights);
  if (known == saved.facts.end()) return given;
  if (known->second.find(given) != std::string::npos) return known->second;
  // A finished run may have saved its result over the file that it began with.
  if (saved.weights.equal_layers_of(model_)) return known->second + " " + given;
  fail(
      "{}: cannot resume, as the model has other weights than that run began with, and the "
      "checkpoint's would replace them; give it the same (MODEL, --weights, --word-vectors), or "
      "start anew in another folder",
      path);
}

void CheckpointFolder::restore_model() {
  if (!resumed_weights_) return;
  apply_changes(model_, facts_, path_of(whole_));
  std::exchange(resumed_weights_, std::nullopt).value().load_all(model_);
}

void CheckpointFolder::save(const RunState& state) {
  if (records_changes(facts_) || ModelState::of(ModelImpl::of(model_)) != first_state_)
    record_changes(facts_, model_);
  // The JSON holds the learning rate, which callbacks change.
  const auto config = describable_ ? std::optional(keras::config_member(model_)) : std::nullopt;
  try {
    write_checkpoint(path_of(next_), model_, config, facts_, state);
  } catch (const Error& error) {
    fail<Error>("{}. Once that is mended, the run can be resumed (--resume)", error.what());
  }
  for (const std::string& name : names_in(folder_)) {
    const std::optional<std::int64_t> number = number_in(name);
    std::error_code harmless;
    if (number ? number != next_ && number != whole_ : AtomicFile::is_leftover(name)) {
      fs::remove(folder_ / name, harmless);
    }
  }
  whole_ = next_++;
}

}  // namespace surefit
