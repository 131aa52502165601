#include "verify/fallback.h"

#include "core/errors.h"

namespace surefit::verify {
namespace {

Finding unusable(std::string_view job, std::string_view verb, std::string_view cause,
                 std::string fix) {
  // A compiler's log follows the first line.
  return {.id = "gpu-unusable",
          .severity = Severity::Warning,
          .message = fmt::format("{} goes on with the CPU, because the GPU cannot {} it: {}", job,
                                 verb, cause.substr(0, cause.find('\n'))),
          .fix = std::move(fix)};
}

}  // namespace

Finding Fallback::finding_of(const OutOfMemory& shortage, std::string_view job) {
  return unusable(job, "hold", shortage.what(),
                  "free the GPU's memory, or use smaller batches; ask for the device "
                  "\"gpu\" to be told of a batch size that fits");
}

Finding Fallback::finding_of(const WorkRefused& refusal, std::string_view job) {
  return unusable(job, "run", refusal.what(),
                  "ask for the device \"gpu\" to see the whole error, or for \"cpu\" to "
                  "silence this warning");
}

bool Fallback::try_move(const Finding& warning) const {
  if (!may_move || !can_resume()) return false;
  move(warning);
  return true;
}

void Fallback::move_or_stop(const Mismatch& mismatch) const {
  const Finding finding{
      .id = "device-mismatch",
      .severity = may_move ? Severity::Warning : Severity::Error,
      .message = fmt::format(
          "{} computes this step wrongly, so {} {}; {}", to_string(mismatch.device), job,
          may_move ? "goes on with the CPU" : "was stopped before taking it", mismatch.what()),
      .fix = fmt::format("{}update the driver and NVIDIA's libraries, or try another card; if it "
                         "remains, report it with this message",
                         may_move ? "" : "use the device \"cpu\", or ")};
  if (may_move) return move(finding);
  if (stop) stop(finding);
  fail<DeviceError>("{}; {} [{}]", finding.message, finding.fix, finding.id);
}

bool tells_of_move(const Finding& finding) {
  return finding.id == "device-mismatch" || finding.id == "gpu-unusable";
}

}  // namespace surefit::verify
