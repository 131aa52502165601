#include <fmt/args.h>
#include <fmt/format.h>

#include <filesystem>

#include "core/errors.h"
#include "core/ranks.h"
#include "io/atomic_file.h"
#include "keras/format/write_model.h"
#include "surefit/callbacks.h"
#include "surefit/model.h"

namespace surefit::callbacks {
namespace {

std::string filled_in(const std::string& pattern, std::int64_t epoch, const Logs& logs) {
  const std::int64_t number = epoch + 1;
  fmt::dynamic_format_arg_store<fmt::format_context> arguments;
  arguments.push_back(fmt::arg("epoch", number));
  std::string known = "epoch";
  for (const auto& [name, value] : logs) {
    arguments.push_back(fmt::arg(name.c_str(), value));
    known += ", " + name;
  }
  try {
    return fmt::vformat(pattern, arguments);
  } catch (const fmt::format_error& error) {
    fail("ModelCheckpoint: cannot fill in \"{}\": {}; braces may hold {}", pattern, error.what(),
         known);
  }
}

void make_folder_of(const std::string& path) {
  std::error_code ignored;  // Writing the file says what is wrong.
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
}

}  // namespace

ModelCheckpoint::ModelCheckpoint(std::string path, const ModelCheckpointOptions& options)
    : MonitorCallback("ModelCheckpoint", options.monitor, options.mode, 0),
      path_(std::move(path)),
      best_only_(options.save_best_only) {
  if (!path_.ends_with(".keras")) {
    fail("ModelCheckpoint: expected a path that ends in .keras, got \"{}\"", path_);
  }
  set_best(options.initial_value_threshold);
}

void ModelCheckpoint::on_train_begin() {
  if (best_only_) MonitorCallback::on_train_begin();
  // A pattern, a model or a folder that would fail after the first epoch fails now.
  Logs logs;
  for (const std::string& name : log_names()) logs[name] = 0;
  const std::string path = filled_in(path_, 0, logs);
  keras::model_members(model());
  if (!is_first_rank()) return;
  if (std::filesystem::path(path).parent_path() != std::filesystem::path(path_).parent_path())
    return;
  make_folder_of(path);
  const AtomicFile trial(path);
}

void ModelCheckpoint::on_epoch_end(std::int64_t epoch, Logs& logs) {
  if (best_only_ && !beats(monitored(logs), best())) return;
  const std::string path = filled_in(path_, epoch, logs);
  if (is_first_rank()) {
    make_folder_of(path);
    model().save(path);
  }
  if (best_only_) set_best(monitored(logs));
}

}  // namespace surefit::callbacks
