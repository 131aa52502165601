#pragma once

// The dynamic loader's search, worked out from files. Nothing is loaded.

#include <optional>

#include "doctor/probes/host.h"

namespace surefit::doctor {

/// What a shared library or a program tells the loader.
struct ElfFile {
  bool is_native = false;  ///< The loader passes over files for other machines.
  Words needed;
  std::string soname;
  std::vector<Path> rpath;  ///< With $ORIGIN filled in. Empty if there is a RUNPATH.
  std::vector<Path> runpath;
};

/// Empty if `path` is no ELF file.
std::optional<ElfFile> read_elf(const Host& host, const Path& path);

/// A file that the loader may take for `name`.
struct Candidate {
  std::string name;
  Path path;
  std::string source;
  bool on_path = true;
};

/// Candidates in the loader's order.
class SearchOrder {
 public:
  explicit SearchOrder(const Host& host) : host_(host) {}

  /// LD_PRELOAD and /etc/ld.so.preload.
  void add_preloads();
  void add_folders(const std::vector<Path>& folders, const std::string& source,
                   bool on_path = true);
  /// ld.so.cache, then the default folders.
  void add_system();

  const std::vector<Candidate>& candidates() const { return candidates_; }

 private:
  void add_cache();

  const Host& host_;
  std::vector<Candidate> candidates_;
};

}  // namespace surefit::doctor
