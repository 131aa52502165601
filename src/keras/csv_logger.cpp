#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "core/errors.h"
#include "core/ranks.h"
#include "keras/callback_runner.h"
#include "surefit/callbacks.h"

namespace surefit::callbacks {
namespace {

namespace fs = std::filesystem;

std::string text_cell(std::string text, char separator) {
  // A spreadsheet would run a cell that begins with one of these as a formula.
  if (text.find_first_of("=+-@\t\r\n") == 0) text.insert(0, 1, '\'');
  if (text.find_first_of(std::string("\",;\t\r\n") + separator) == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

/// 0 for what is not a regular file.
std::int64_t size_of_file(const std::string& path) {
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  return error ? 0 : static_cast<std::int64_t>(size);
}

std::string bytes_at(const std::string& path, std::int64_t offset, std::size_t count) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes(count, '\0');
  file.seekg(offset).read(bytes.data(), static_cast<std::streamsize>(count));
  bytes.resize(file.gcount());
  return bytes;
}

}  // namespace

CSVLogger::CSVLogger(std::string path, const CSVLoggerOptions& options)
    : path_(std::move(path)), options_(options) {
  if (std::isalnum(static_cast<unsigned char>(options.separator)) != 0 ||
      std::strchr("\".+-\r\n", options.separator) != nullptr) {
    fail("CSVLogger: '{}' cannot be the separator, as it has a meaning of its own in a row",
         options.separator);
  }
}

void CSVLogger::on_train_begin() {
  if (!is_first_rank()) return;
  columns_ = log_names();
  header_ = "epoch";
  for (const std::string& name : columns_) {
    header_ += options_.separator + text_cell(name, options_.separator);
  }
  // Nothing is cut off yet: the run may be about to be resumed, or refused.
  if (!std::ofstream(path_, std::ios::app)) {
    fail("CSVLogger: cannot write {}: {}", path_, std::strerror(errno));
  }
  kept_bytes_ = options_.append ? size_of_file(path_) : 0;
  if (kept_bytes_ == 0) return;
  const std::string start = bytes_at(path_, 0, header_.size() + 1);
  if (header_.starts_with(start)) {
    kept_bytes_ = 0;  // The header itself was cut short.
  } else if (start != header_ + '\n' && start != header_ + '\r') {
    fail("CSVLogger: cannot append to {}, whose first line is not \"{}\"; name another file", path_,
         header_);
  }
}

void CSVLogger::on_epoch_end(std::int64_t epoch, Logs& logs) {
  if (!is_first_rank()) return;
  std::string text;
  if (fs::is_regular_file(path_) || !fs::exists(path_)) {
    const std::int64_t size = size_of_file(path_);
    if (size > kept_bytes_) fs::resize_file(path_, kept_bytes_);
    kept_bytes_ = std::min(kept_bytes_, size);
    if (kept_bytes_ > 0 && bytes_at(path_, kept_bytes_ - 1, 1) != "\n") text = '\n';
  }
  if (kept_bytes_ == 0) text = header_ + '\n';
  text += std::to_string(epoch);
  for (const std::string& name : columns_) {
    const auto value = logs.find(name);
    text += options_.separator + (value == logs.end() ? "NA" : fmt::format("{}", value->second));
  }
  text += '\n';

  std::ofstream file(path_, std::ios::app | std::ios::binary);
  if (!(file << text << std::flush)) {
    fail<Error>("CSVLogger: cannot write {}: {}", path_, std::strerror(errno));
  }
  kept_bytes_ += std::ssize(text);
}

NamedTensors CSVLogger::state() const { return {{"bytes", to_state(kept_bytes_)}}; }

void CSVLogger::restore(const NamedTensors& state) {
  kept_bytes_ = std::max<std::int64_t>(from_state(state, "bytes"), 0);
}

}  // namespace surefit::callbacks
