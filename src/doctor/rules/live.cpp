// What the live tests showed, the probes that failed, and the facts that could not be read.

#include <algorithm>

#include "doctor/rules/rules.h"

namespace surefit::doctor {
namespace {

void check_result(const Setup& setup, const LiveResult& result, bool explained, Findings& out) {
  const std::string who =
      result.framework.value_or("a test") + (result.device ? " on " + *result.device : "");
  for (const LiveCheck& check : result.checks) {
    if (check.passed != false) continue;
    const bool peer = says(check.name, "peer");
    add(out, peer ? "iommu-peer-copy" : "wrong-results", kError,
        fmt::format("{} got a wrong result in the {} test{}", who, check.name.value_or("live"),
                    check.error && check.tolerance
                        ? fmt::format(": its error is {:.2g}, and {:.2g} is allowed", *check.error,
                                      *check.tolerance)
                        : ""),
        peer ? "turn the IOMMU and ACS off in the firmware"
             : "do not train there; mend the other findings, undo any overclocking, and run "
               "`surefit doctor --frameworks` again");
  }
  if (result.problem || result.timed_out == true) {
    add(out, "live-test-failed",
        error_if(result.timed_out != true && result.framework != "surefit" && !explained),
        who + " did not finish its test: " + result.problem.value_or("it ran out of time"),
        explained ? "mend the other findings first"
                  : "act on that message, and run `surefit doctor --frameworks` again");
  } else if (result.device == "cpu" && setup.has_gpu) {
    add(out, "framework-without-gpu", explained ? kInfo : kWarning,
        result.framework.value_or("a framework") + " found no GPU, and ran on the CPU",
        explained ? "mend the other findings first"
                  : "import it with `TF_CPP_MIN_LOG_LEVEL=0` set, and read what it logs");
  }
  if (result.tf32 == true) {
    add(out, "tf32-precision", kInfo, who + " gave float32 products with the error of TF32",
        "where that matters, run `export NVIDIA_TF32_OVERRIDE=0`");
  }
}

}  // namespace

void check_live(const Setup& setup, Findings& out) {
  const bool explained = std::any_of(
      out.begin(), out.end(), [](const Finding& finding) { return finding.severity != kInfo; });
  for (const LiveResult& result : setup.facts.live) check_result(setup, result, explained, out);
  for (const FailedProbe& failed : setup.facts.failed_probes) {
    const bool of_driver = says(failed.probe, "driver|nvml|cuda") && !setup.no_gpu;
    add(out, "probe-failed", of_driver ? kWarning : kInfo,
        fmt::format("the {} probe failed, so its facts are unknown: {}",
                    failed.probe.value_or("unnamed"), failed.problem.value_or("no reason given")),
        of_driver ? "see whether `nvidia-smi` answers, and read `sudo dmesg | grep -i nvrm`" : "");
  }
  for (const IgnoredFact& fact : setup.facts.ignored) {
    add(out, "fact-ignored", kWarning,
        fmt::format("\"{}\" {}, so it was left out", fact.path, fact.problem), fact.remedy);
  }
}

}  // namespace surefit::doctor
