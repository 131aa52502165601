#pragma once

// From a schedule to CUDA source. Nothing here needs a GPU or the toolkit.

#include <cstdint>
#include <string>
#include <vector>

#include "backend/cuda/codegen/program.h"
#include "backend/cuda/codegen/refusals.h"
#include "compiler/schedule/schedule.h"
#include "compiler/target.h"

namespace surefit::cuda {

/// The rows that a block takes through a chain.
constexpr int kChainRows = 16;

/// What the generated code depends on of a GPU.
class CudaTarget final : public Target {
 public:
  /// `architecture` is 90 for sm_90.
  CudaTarget(int architecture, int multiprocessors, bool cooperates = true)
      : architecture_(architecture), multiprocessors_(multiprocessors), cooperates_(cooperates) {}

  int architecture() const { return architecture_; }
  std::int64_t multiprocessors() const { return multiprocessors_; }
  /// The shared memory that a block may have, if so many blocks are to fit a multiprocessor.
  std::int64_t most_shared_bytes(int resident_blocks = 1) const;
  /// Whether each of so many blocks has a multiprocessor, and so all its registers, to itself.
  bool runs_apart(std::int64_t blocks) const { return blocks <= multiprocessors_; }

  /// Whether it has cooperative launches, whose blocks may wait for each other.
  bool cooperates() const { return cooperates_; }

  bool may_call(const LibraryCall& call) const {
    return !refusals_.contains(call) && !refusals_.contains({call.library});
  }
  void avoid(const LibraryCall& call) { refusals_.insert(call); }

  /// Time steps for a wide recurrence; the fused kernels for attention; and for a large convolution
  /// a matmul, the depthwise kernels, or cuDNN unless SUREFIT_CUDNN says always or never.
  bool uses_library(const OpDef& op, const Attrs& attrs, DType dtype) const override;
  bool library_takes(DType half) const override {
    return half == DType::Float16 || architecture_ >= 80;
  }
  bool uses_library(const GemmSize& size) const override;
  bool uses_large_tiles(const GemmSize& size) const override;
  bool uses_large_tiles(const OpDef& op, const Attrs& attrs, DType dtype) const override;
  std::int64_t parts_in_epilogue(const GemmSize& size, std::int64_t given) const override;
  bool prefers_an_epilogue(const GemmSize& size) const override;
  bool reads_once(std::int64_t other_lines) const override;
  bool recomputes(std::int64_t elements) const override { return elements >= 1 << 18; }
  double cost_of_a_branch() const override { return 1e5 * multiprocessors_; }
  int iterations_in_a_body() const override { return 10; }
  std::int64_t cost_of_a_repeated_row() const override { return 4096; }  // One warp takes them all.
  bool chains(const GemmSize& size) const override;
  std::int64_t parts_for(const GemmSize& size) const override;
  std::int64_t parts_for(const ReductionSize& size) const override;

 private:
  bool can_tile(const GemmSize& size) const;
  bool outruns_library(const GemmSize& size) const;
  bool has_kernel_for(const Convolution& c, DType dtype) const;

  int architecture_;
  int multiprocessors_;
  bool cooperates_;
  Refusals refusals_;
};

/// A launch of generated code, a call of a library, or both in turn for each time step.
struct Launch {
  const Kernel* library = nullptr;  ///< The kernel in the schedule that needs a library.
  KernelCode code{};
  std::int64_t blocks = 0;
  /// The slots that the kernel takes the addresses of. After them come `numbers`, and then the
  /// address of an int, which it sets if an index is out of range.
  std::vector<int> slots{};
  std::vector<std::int64_t> numbers{};  ///< An argument of 32 bits is the low half of one.
  std::vector<const Kernel*> merged{};  ///< Those in `code`, unless there is a `library`.
  /// If not 0 the launch is cooperative, and its last argument is the address of so much memory.
  std::int64_t workspace_bytes = 0;
  bool ends_stage = false;
};

/// A stage's generated kernels share a launch, each with a range of its blocks. In a generic
/// schedule each kernel has a launch to itself, since its code then recurs most often.
std::vector<Launch> generate(const Schedule& schedule, const CudaTarget& target);

}  // namespace surefit::cuda
