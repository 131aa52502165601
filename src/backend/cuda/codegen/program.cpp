#include "backend/cuda/codegen/program.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

namespace surefit::cuda {
namespace {

constexpr std::array<std::string_view, 3> kCommonFiles{"half.h", "scalar_math.h", "common.cuh"};

// NVRTC parses its own headers anew for each program, and only one thread can parse at a time.
constexpr double kSecondsToStart = 0.02;
// A longer program would show no progress for too long.
constexpr double kLongestSeconds = 1;

std::size_t hash_of(std::string_view text) { return std::hash<std::string_view>()(text); }

}  // namespace

std::string KernelCode::key() const {
  return fmt::format("{} {} {} {}\n{}{}", fmt::join(includes, " "), resident_blocks,
                     dynamic_shared_bytes, user_text.size(), user_text, definition);
}

std::size_t KernelCode::hash_of_includes() const {
  std::string hashes;
  const auto add = [&](std::string_view file) {
    hashes += std::to_string(hash_of(embedded_text(file)));
  };
  std::ranges::for_each(kCommonFiles, add);
  std::ranges::for_each(includes, add);
  return hash_of(hashes);
}

std::string KernelCode::name() const {
  return fmt::format("{}_{:016x}", kKernelPrefix, hash_of(key()));
}

double KernelCode::seconds_to_compile() const {
  // The kernels that are written by hand are long, though a call of one is short.
  const auto is_long = [](const std::string& file) {
    return file == "attention.cuh" || file.ends_with("recurrence.cuh") ||
           file.starts_with("scatter") || file == "tiled_gemm.cuh";
  };
  return 0.01 + 5e-4 * static_cast<double>(std::ranges::count(definition, '\n')) +
         0.2 * static_cast<double>(std::ranges::count_if(includes, is_long));
}

std::string program_text(std::span<const KernelCode* const> kernels) {
  std::string text;
  std::vector<std::string_view> files(kCommonFiles.begin(), kCommonFiles.end());
  for (const KernelCode* kernel : kernels) {
    // The user's text comes first, so that the compiler's line numbers are theirs.
    if (!kernel->user_text.empty())
      text += fmt::format("namespace user {{ {}\n}}\n", kernel->user_text);
    for (const std::string& file : kernel->includes) {
      if (std::ranges::find(files, file) == files.end()) files.push_back(file);
    }
  }
  for (const std::string_view file : files) text += embedded_text(file);
  for (const KernelCode* kernel : kernels) {
    text += fmt::format("\nextern \"C\" __global__ void __launch_bounds__({}, {}) {}{}",
                        kBlockThreads, kernel->resident_blocks, kernel->name(), kernel->definition);
  }
  return text;
}

std::vector<std::vector<std::size_t>> group_into_programs(
    std::span<const KernelCode* const> kernels, int threads) {
  std::vector<std::vector<std::size_t>> alone;
  std::vector<std::pair<double, std::size_t>> shared;
  double total = 0;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    if (kernels[i]->user_text.empty()) {
      total += shared.emplace_back(kernels[i]->seconds_to_compile(), i).first;
    } else {
      alone.push_back({i});
    }
  }
  // With n programs, the last one starts after n starts and then takes an nth of the total.
  const double quickest = std::min<double>(threads, std::sqrt(total / kSecondsToStart));
  const auto count =
      static_cast<std::size_t>(std::ceil(std::max(quickest, total / kLongestSeconds)));
  std::vector<std::vector<std::size_t>> programs(std::min(count, shared.size()));
  std::vector<double> loads(programs.size());
  std::ranges::sort(shared, std::greater());
  for (const auto& [seconds, kernel] : shared) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += seconds;
    programs[lightest - loads.begin()].push_back(kernel);
  }
  programs.insert(programs.end(), alone.begin(), alone.end());
  return programs;
}

}  // namespace surefit::cuda
