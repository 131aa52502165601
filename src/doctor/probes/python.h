#pragma once

#include "doctor/probes/host.h"

namespace surefit::doctor {

/// The interpreter that `wanted` names, or else the first on PATH; empty if there is none.
/// Throws InputError if `wanted` names nothing that can be run.
Path find_python(const Host& host, const std::string& wanted);

/// The work of a Child: has the interpreter say where it looks for packages. It runs isolated and
/// without `site`'s start-up, so no .pth file, customisation or package is executed.
[[noreturn]] void ask_python(const Host& host, const Path& python);

struct PythonFolders {
  Path executable;
  std::vector<Path> sites;  ///< In the order of `sys.path`.
};

/// Reads `ask_python`'s report, and adds the interpreter's own facts to the snapshot.
PythonFolders read_python_report(const Host& host, const std::string& report, Snapshot& snapshot);

/// The frameworks and their companions, from pip's and conda's records and the packages' own files.
std::vector<Package> find_packages(const Host& host, const std::vector<Path>& sites);

}  // namespace surefit::doctor
