#pragma once

// Running other programs.

#include <sys/types.h>

#include <string>
#include <vector>

#include "io/json.h"
#include "support/files.h"
#include "support/testing.h"

namespace surefit::testing {

using Words = std::vector<std::string>;

inline Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// `command` with `flags`, each of which takes the place of any flag of that name.
Words with_flags(Words command, const Words& flags);

struct Outcome {
  int status = 0;  ///< Minus the signal's number, if one ended the program.
  std::string out;
  std::string err;

  Json json() const { return Json::parse(out, "standard output"); }
  Json last_finding() const { return json()["findings"].items().back(); }
  /// One of the lists under "history".
  std::vector<double> series(const std::string& name) const;
};

/// A running program, which is killed if it is not waited for.
class Process {
 public:
  /// A relative `program` lies beside this one. `settings`, such as "A=b", are added to the
  /// environment, from which SUREFIT_DEVICE is taken out.
  Process(const std::string& program, Words arguments, Words settings = {});
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  bool running() const;
  /// What it has written to standard error so far.
  std::string err() const { return read_file(folder_.path() + "/err"); }
  void send(int signal) const;
  Outcome wait();

 private:
  ScratchFolder folder_;
  pid_t child_ = 0;
};

Outcome run(const std::string& program, Words arguments, Words settings = {});

/// Whether the program ended so, with each of `messages` on standard error.
::testing::AssertionResult ends(const Outcome& outcome, int status, const Words& messages = {});

/// Holds this process, and those that it starts, to files of `bytes`: a full disk, for writers.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(std::size_t bytes);
  ~FileSizeLimit();
  FileSizeLimit(const FileSizeLimit&) = delete;
  FileSizeLimit& operator=(const FileSizeLimit&) = delete;

 private:
  std::size_t before_;
};

/// The names in a folder, sorted.
Words names_in(const std::string& folder);

}  // namespace surefit::testing
