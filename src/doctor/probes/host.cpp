#include "doctor/probes/host.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <fstream>
#include <sstream>

#include "core/os/process.h"

namespace surefit::doctor {
namespace {

namespace fs = std::filesystem;

std::string strip(std::string_view text, std::string_view characters) {
  const std::size_t first = text.find_first_not_of(characters);
  if (first == std::string_view::npos) return "";
  return std::string(text.substr(first, text.find_last_not_of(characters) + 1 - first));
}

Path absolute_path(const Path& path) {
  std::error_code error;
  return fs::absolute(path, error);
}

}  // namespace

Environment process_environment() { return os::environment(); }

Host::Host(const ProbeOptions& options) : environment_(options.environment) {
  std::error_code error;
  root_ = fs::weakly_canonical(options.root, error);
}

Path Host::locate(const Path& path) const {
  return path.empty() ? path : root_ / absolute_path(path).relative_path();
}

Text Host::read(const Path& path, std::size_t limit) const {
  std::error_code error;
  if (!fs::is_regular_file(locate(path), error)) return std::nullopt;
  std::ifstream file(locate(path), std::ios::binary);
  if (!file) return std::nullopt;
  // The kernel's files do not know their sizes.
  std::string text;
  std::array<char, 8192> block{};
  while (file && text.size() < limit) {
    file.read(block.data(),
              static_cast<std::streamsize>(std::min(block.size(), limit - text.size())));
    text.append(block.data(), file.gcount());
  }
  return file.bad() ? Text() : text;
}

Text Host::line(const Path& path) const {
  const Text text = read(path, 4096);
  return text ? trim(text->substr(0, text->find('\n'))) : text;
}

bool Host::exists(const Path& path) const {
  std::error_code error;
  return fs::exists(locate(path), error);
}

std::vector<Path> Host::list(const Path& folder, std::string_view prefix) const {
  std::vector<Path> found;
  std::error_code error;
  for (fs::directory_iterator entry(locate(folder), error), end; !error && entry != end;
       entry.increment(error)) {
    const Path name = entry->path().filename();
    if (name.native().starts_with(prefix)) found.push_back(folder / name);
  }
  std::sort(found.begin(), found.end());
  return found;
}

Path Host::resolve(const Path& path) const {
  std::error_code error;
  const Path real = fs::canonical(locate(path), error);
  return error ? Path() : ("/" / real.lexically_relative(root_)).lexically_normal();
}

Text Host::variable(const std::string& name) const {
  const auto found = environment_.find(name);
  return found == environment_.end() ? Text() : found->second;
}

std::vector<Path> Host::folders_in(const std::string& name) const {
  const std::string value = variable(name).value_or("");
  std::vector<Path> folders;
  std::istringstream list(value.empty() ? value : value + ":");
  for (std::string folder; std::getline(list, folder, ':');)
    folders.push_back(absolute_path(folder.empty() ? "." : folder));
  return folders;
}

std::string trim(std::string_view text) { return strip(text, " \t\r\n"); }

Words split_at(std::string_view text, std::string_view separators) {
  Words parts;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of(separators), text.size());
    if (std::string part = trim(text.substr(0, end)); !part.empty())
      parts.push_back(std::move(part));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

Text value_of(std::string_view text, std::string_view key) {
  for (const std::string& line : split_at(text, "\n")) {
    if (line.starts_with(key) && line.find_first_of(" \t:=", key.size()) == key.size())
      return strip(line.substr(key.size()), " \t:=\"'");
  }
  return std::nullopt;
}

Number number_in(const Text& text) {
  double number = 0;
  if (!text || std::from_chars(text->data(), text->data() + text->size(), number).ec != std::errc())
    return std::nullopt;
  return std::isfinite(number) ? number : Number();
}

Text version_in(std::string_view text) {
  for (std::size_t end = 0;;) {
    const std::size_t first = text.find_first_of("0123456789", end);
    if (first == std::string_view::npos) return std::nullopt;
    end = text.find_first_not_of("0123456789.", first);
    if (std::string run = strip(text.substr(first, end - first), "."); contains(run, "."))
      return run;
  }
}

}  // namespace surefit::doctor
