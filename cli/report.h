#pragma once

#include <string>
#include <vector>

#include "io/json.h"
#include "surefit/finding.h"

namespace surefit::cli {

/// Where a command's output goes. Results are for standard output: as text, or with --json as one
/// object, which is printed last so that it is there even if the command fails. Everything else is
/// for standard error. All of it is escaped, so callers pass names as they are.
class Report {
 public:
  explicit Report(bool json) : json_(json) {}

  /// A line about the run as it goes.
  static void note(const std::string& line);
  /// One line of a result for people. Left out with --json.
  void print(const std::string& line);
  /// The same for several lines, in which any line break of a name is escaped already.
  void print_table(const std::string& lines);
  /// A member of the JSON object, given as JSON text.
  void set(std::string key, std::string json);

  /// Prints the finding, and keeps it for the JSON object.
  void show(const Finding& finding);
  /// Only keeps it: for a finding that was printed where it arose.
  void keep(const Finding& finding);
  const std::vector<Finding>& findings() const { return findings_; }

  /// For a command that ran to its end, and whose result calls for exit status 1.
  void mark_failed() { failed_ = true; }
  bool failed() const { return failed_; }

  /// Prints the JSON object if one was asked for. Throws if standard output cannot be written.
  void finish();

 private:
  void write(const std::string& text);

  bool json_;
  bool failed_ = false;
  int write_error_ = 0;  ///< The errno of the first write to standard output that failed.
  JsonMembers members_;
  std::vector<Finding> findings_;
};

}  // namespace surefit::cli
