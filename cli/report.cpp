#include "report.h"

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "backend/cpu/mpi.h"
#include "core/finding_text.h"
#include "core/ranks.h"

namespace surefit::cli {

void Report::note(const std::string& line) {
  // Rank 0 reports the others' failures, unless they could not reach it.
  if (is_first_rank() || !mpi::is_running()) std::fputs((line + "\n").c_str(), stderr);
}

void Report::print(const std::string& text) const {
  if (!json_ && is_first_rank())
    std::fputs((text.ends_with('\n') ? text : text + "\n").c_str(), stdout);
}

void Report::set(std::string key, std::string json) {
  std::erase_if(members_, [&](const auto& member) { return member.first == key; });
  members_.emplace_back(std::move(key), std::move(json));
}

void Report::show(const Finding& finding) {
  note(finding_text(finding));
  keep(finding);
}

void Report::keep(const Finding& finding) { findings_.push_back(finding); }

void Report::finish() const {
  if (json_ && is_first_rank()) {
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
    std::puts(json_object(members).c_str());
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    fail<Error>("cannot write to standard output: {}", std::generic_category().message(errno));
  }
}

}  // namespace surefit::cli
