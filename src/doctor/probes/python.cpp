#include "doctor/probes/python.h"

#include <algorithm>

#include "core/errors.h"
#include "core/os/file.h"
#include "doctor/probes/child.h"

namespace surefit::doctor {

namespace scripts {
std::string_view embedded_text(std::string_view name);
}  // namespace scripts

namespace {

bool is_program(const Host& host, const Path& path) {
  std::error_code error;
  return std::filesystem::is_regular_file(host.locate(path), error) &&
         os::may_access(host.locate(path), os::kExecute);
}

/// The folders that a site's .pth files name. Their lines of code name none.
void add_linked_folders(const Host& host, const Path& site, std::vector<Path>& folders) {
  for (const Path& file : host.list(site)) {
    if (file.extension() != ".pth") continue;
    for (const std::string& line : split_at(host.read(file, 1 << 16).value_or(""), "\n")) {
      if (!line.starts_with('#') && !line.starts_with("import ")) folders.push_back(site / line);
    }
  }
}

}  // namespace

Path find_python(const Host& host, const std::string& wanted) {
  std::vector<Path> candidates;
  if (!contains(wanted, "/")) {
    for (const Path& folder : host.folders_in("PATH")) {
      for (const std::string& name : wanted.empty() ? Words{"python3", "python"} : Words{wanted})
        candidates.push_back(folder / name);
    }
  }
  if (!wanted.empty()) {
    // Links stay as they are: a virtual environment is known by where its link lies.
    const Path path = std::filesystem::absolute(wanted);
    candidates.push_back(path);
    // A folder named "env" comes before the program of that name.
    candidates.insert(candidates.begin(), {path / "bin/python3", path / "bin/python"});
  }
  for (const Path& candidate : candidates) {
    if (is_program(host, candidate)) return candidate;
  }
  if (wanted.empty()) return {};
  fail("--python: \"{}\" is neither a program nor the folder of a Python environment", wanted);
}

void ask_python(const Host& host, const Path& python) {
  os::ChildProcess::execute({host.locate(python), "-I", "-S", "-B", "-c",
                             std::string(scripts::embedded_text("find_sites.py"))});
}

PythonFolders read_python_report(const Host& host, const std::string& report, Snapshot& snapshot) {
  snapshot.python = value_of(report, "version");
  if (!snapshot.python) fail("{} did not answer as Python 3 does", snapshot.python_path.value());
  const Path prefix = value_of(report, "prefix").value_or("");
  snapshot.environment_manager = host.exists(prefix / "pyvenv.cfg")   ? "venv"
                                 : host.exists(prefix / "conda-meta") ? "conda"
                                                                      : "system";
  std::vector<Path> folders = host.folders_in("PYTHONPATH");
  for (const std::string& line : split_at(report, "\n")) {
    if (const Text site = value_of(line, "site")) {
      folders.emplace_back(*site);
      add_linked_folders(host, *site, folders);
    }
  }
  PythonFolders python{.executable = value_of(report, "executable").value_or("")};
  for (const Path& folder : folders) {
    const Path real = host.resolve(folder);
    if (!real.empty() && std::ranges::count(python.sites, real) == 0) python.sites.push_back(real);
  }
  return python;
}

}  // namespace surefit::doctor
