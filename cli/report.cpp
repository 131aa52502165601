#include "report.h"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "backend/cpu/mpi.h"
#include "core/finding_text.h"
#include "core/ranks.h"
#include "core/terminal.h"

namespace surefit::cli {

namespace {

// Rank 0 reports the others' failures, unless they could not reach it.
bool speaks() { return is_first_rank() || !mpi::is_running(); }

}  // namespace

void Report::note(const std::string& line) {
  if (speaks()) print_note(line);
}

void Report::print(const std::string& line) { print_table(escape_controls(line) + "\n"); }

void Report::print_table(const std::string& lines) {
  if (!json_) write(escape_lines(lines));
}

void Report::write(const std::string& text) {
  if (is_first_rank() && write_error_ == 0) write_error_ = write_stream(stdout, text);
}

void Report::set(std::string key, std::string json) {
  std::erase_if(members_, [&](const auto& member) { return member.first == key; });
  members_.emplace_back(std::move(key), std::move(json));
}

void Report::show(const Finding& finding) {
  if (speaks()) write_stream(stderr, finding_text(finding) + "\n");
  keep(finding);
}

void Report::keep(const Finding& finding) { findings_.push_back(finding); }

void Report::finish() {
  if (json_) {
    std::vector<std::string> findings;
    findings.reserve(findings_.size());
    for (const Finding& finding : findings_) {
      findings.push_back(json_object({{"id", json_string(finding.id)},
                                      {"severity", json_string(to_string(finding.severity))},
                                      {"message", json_string(finding.message)},
                                      {"fix", json_string(finding.fix)}}));
    }
    JsonMembers members = members_;
    members.emplace_back("findings", json_list(findings));
    write(escape_controls(json_object(members)) + "\n");
  }
  // A reader that has left, as `head` does, wanted no more.
  if (write_error_ == 0 || write_error_ == EPIPE) return;
  fail<Error>("cannot write to standard output: {}", std::generic_category().message(write_error_));
}

}  // namespace surefit::cli
