// The CPU, and what a container allows of it and of shared memory.

#include <algorithm>
#include <cmath>

#include "doctor/rules/rules.h"

namespace surefit::doctor {
namespace {

constexpr const char* kWithoutAvx =
    R"(core ?(\(tm\))? ?2|phenom|athlon(\(tm\))? ii|qemu ?(virtual|64)|common kvm|kvm64|)"
    R"(\b(celeron|pentium|atom|intel)\b.*\b[gjnz][0-6][0-9]{3}|xeon.*\b[elwx][35][0-9]{3}\b|)"
    R"(i[357][ -][5-9][0-9]0\b)";

void check_quota(const Setup& setup, Findings& out) {
  const Snapshot& facts = setup.facts;
  const double quota = facts.container.cpu_quota_cores.value_or(0);
  const Number throttled = facts.container.throttled_fraction;
  Number threads;
  for (const char* name : {"MKL_NUM_THREADS", "OMP_NUM_THREADS"}) {
    if (const MaybeVersion count = Version::in(setup.env(name))) threads = (*count)[0];
  }
  for (const Package& package : facts.packages) threads = std::max(threads, package.threads);
  const Number seen = facts.cpu_cores ? facts.cpu_cores : facts.host_cores;
  const std::string history =
      throttled >= 0.05
          ? fmt::format("; it was throttled in {:.0f}% of periods", throttled.value() * 100)
          : "";
  const std::string fix =
      quota > 0
          ? fmt::format(
                "run `export OMP_NUM_THREADS={0:.0f} MKL_NUM_THREADS={0:.0f}`, or raise the limit",
                std::max(1.0, std::floor(quota)))
          : "raise the container's CPU limit, or run fewer threads";
  if (quota > 0 && threads > std::max(1.0, 1.5 * quota)) {
    add(out, "cpu-quota", kWarning,
        fmt::format("{} threads share a quota of {} cores{}", threads.value(), quota, history),
        fix);
  } else if (quota > 0 && !threads && seen >= 2 * quota) {
    // Most containers are like this, so it takes a sign of harm to warn of one that was probed.
    const bool harmful = throttled ? throttled >= 0.25 : !setup.probed && seen >= 4 * quota;
    add(out, "cpu-quota", harmful && (!facts.packages.empty() || !setup.probed) ? kWarning : kInfo,
        fmt::format("frameworks start a thread for each of {} cores, and the quota is {}{}",
                    seen.value(), quota, history),
        fix);
  } else if (throttled >= 0.5) {
    add(out, "cpu-quota", kWarning, "the container's CPU allowance is exhausted" + history, fix);
  }
  if (facts.cpu_cores == 1 && facts.host_cores >= 8) {
    add(out, "cpu-affinity", setup.has_gpu ? kWarning : kInfo,
        fmt::format(
            "this process may use one of {} cores, for loading data and launching kernels alike",
            facts.host_cores.value()),
        "ask the scheduler for more, as with `srun --cpus-per-task=8`, or remove taskset");
  }
}

void check_shared_memory(const Setup& setup, Findings& out) {
  const Snapshot& facts = setup.facts;
  Number size = facts.shm_gb ? facts.shm_gb : size_in_gb(facts.container.shm_size);
  const bool small = size ? size < 0.5 : says(facts.container.shm_size, "default|small|low|^64$");
  const bool uses_it = facts.workload.workers > 0 ||
                       setup.package("(py)?torch|fastai|.*lightning|.*nccl.*") != nullptr ||
                       !setup.probed;
  if (!small || !uses_it || facts.workload.workers == 0) return;
  add(out, "shm-too-small", setup.no_gpu && !facts.workload.workers ? kInfo : kWarning,
      fmt::format(
          "/dev/shm has {}, and data-loading workers die of a bus error when it fills",
          size ? fmt::format("{:.0f} MiB", *size * 1024) : "a container's default of 64 MiB"),
      says(facts.container.runtime, "kube|k8s")
          ? "mount an emptyDir with `medium: Memory` at /dev/shm"
          : "start the container with `--shm-size=8g`");
}

}  // namespace

void check_instructions(const Setup& setup, Findings& out) {
  const auto& flags = setup.facts.cpu_flags;
  const auto flag = [&](const char* name) {
    return flags.contains(name) ? Flag(flags.at(name)) : Flag();
  };
  if (setup.arm) return;
  for (const Build& build : setup.builds) {
    if (build.framework == "tensorflow" && flag("avx") == true && flag("avx2") == false &&
        build.version == milestone("tensorflow-once-needed-avx2") && !build.from_conda) {
      add(out, "cpu-instruction-missing", kWarning,
          "the CPU lacks avx2, which " + build.label + " was built to need by mistake",
          "run `" + setup.pip() + " install \"tensorflow>2.4.0,<2.5\"`");
    }
  }
  if (flag("avx") == true) return;
  Words missing;
  for (const char* name : {"ssse3", "sse4_1", "sse4_2", "avx"}) {
    if (flag(name) == false) missing.emplace_back(name);
  }
  const bool stated = !missing.empty();
  if (!stated && flag("avx2") == false) missing = {"avx2"};
  if (missing.empty() && !says(setup.facts.cpu, kWithoutAvx)) return;
  const std::string lack =
      missing.empty() ? "the CPU, " + setup.facts.cpu.value_or("") + ", probably has no AVX"
                      : "the CPU lacks " + join(missing);
  const char* fix =
      "in a virtual machine, pass the host's CPU through (`-cpu host`); otherwise take "
      "conda-forge's build, or compile one here";
  for (const Build& build : setup.builds) {
    const bool tensorflow =
        build.framework == "tensorflow" && !build.before("tensorflow-needs-avx");
    const bool needs = tensorflow || build.framework == "jax";
    if (setup.probed && (!needs || build.from_conda)) continue;
    if (!needs && !stated) continue;
    add(out, "cpu-instruction-missing",
        error_if(stated && needs && build.version && says(build.facts->installer, "^(pip|uv)$")),
        fmt::format(
            "{}; {} {}", lack, build.label,
            needs ? "is published for CPUs with AVX, and dies of an illegal instruction on others"
                  : "may need it"),
        fix);
  }
  if (setup.builds.empty() && stated && !setup.probed) {
    add(out, "cpu-instruction-missing", kWarning, lack + ", which many prebuilt frameworks need",
        fix);
  }
}

void check_host(const Setup& setup, Findings& out) {
  check_quota(setup, out);
  check_shared_memory(setup, out);
}

}  // namespace surefit::doctor
