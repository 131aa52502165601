#pragma once

// A program is what NVRTC compiles in one call: several kernels after the headers that they share.

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace surefit::cuda {

/// The name of every generated kernel starts with this.
constexpr std::string_view kKernelPrefix = "surefit_kernel";
/// All kernels have blocks of one size, which lets any of them share a launch.
constexpr int kBlockThreads = 256;

/// The text of a file in kernels/, or of a header that kernels share, by its name. The build
/// generates it.
std::string_view embedded_text(std::string_view name);

/// The code of one launch.
struct KernelCode {
  std::vector<std::string> includes{};  ///< Files in kernels/, each after those that it needs.
  int resident_blocks = 2;              ///< The blocks that must fit a multiprocessor.
  int dynamic_shared_bytes = 0;         ///< Shared memory that the launch must ask for.
  std::string definition{};             ///< The parameters and the body. Empty if there is no code.
  std::string user_text{};              ///< Such a kernel needs a program to itself.

  /// Tells it from all other code of this build.
  std::string key() const;
  /// Tells it from the same code in a build whose headers differ.
  std::size_t hash_of_includes() const;
  /// Its name in a program, which follows from its key.
  std::string name() const;
  /// About how long NVRTC takes over it, beyond starting a program.
  double seconds_to_compile() const;
};

std::string program_text(std::span<const KernelCode* const> kernels);

/// Deals kernels out among programs that `threads` threads will have compiled soonest. Each program
/// lists its kernels by their positions in `kernels`.
std::vector<std::vector<std::size_t>> group_into_programs(
    std::span<const KernelCode* const> kernels, int threads);

}  // namespace surefit::cuda
