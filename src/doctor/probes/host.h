#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>

#include "doctor/probes/probes.h"

namespace surefit::doctor {

using Path = std::filesystem::path;

/// The files and variables that probes read. Paths are the machine's own, without the root folder.
/// Nothing here throws: what cannot be read is empty.
class Host {
 public:
  explicit Host(const ProbeOptions& options);

  /// Where `path` really is, for opening.
  Path locate(const Path& path) const;
  /// The first `limit` bytes of a regular file. Pipes and devices, which may block, are not opened.
  Text read(const Path& path, std::size_t limit = std::size_t{1} << 20) const;
  /// The first line, trimmed.
  Text line(const Path& path) const;
  bool exists(const Path& path) const;
  /// The entries of `folder` whose names start with `prefix`, sorted.
  std::vector<Path> list(const Path& folder, std::string_view prefix = "") const;
  /// With every link followed. Empty if it leads nowhere.
  Path resolve(const Path& path) const;

  Text variable(const std::string& name) const;
  /// The folders that a variable separates by colons. An empty one is the working folder.
  std::vector<Path> folders_in(const std::string& name) const;

 private:
  Path root_;
  Environment environment_;
};

std::string trim(std::string_view text);
/// The parts between any of `separators` that are not empty, trimmed.
Words split_at(std::string_view text, std::string_view separators);
bool contains(std::string_view text, std::string_view part);
/// The rest of the first line that starts with `key`, without the blanks, colons, equals signs and
/// quotes around it.
Text value_of(std::string_view text, std::string_view key);
/// The number with which `text` starts.
Number number_in(const Text& text);
/// The first run of digits and dots that has a dot within it.
Text version_in(std::string_view text);

constexpr double kGiB = 1 << 30;

}  // namespace surefit::doctor
