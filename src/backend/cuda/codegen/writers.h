#pragma once

#include "backend/cuda/codegen/generate.h"
#include "backend/cuda/codegen/source.h"
#include "fused/recurrent_kernels.h"

namespace surefit::cuda {

/// From this size a kernel is bound by memory, and wants wide loads with several in flight.
constexpr std::int64_t kManyPoints = 1 << 18;
/// From this size it fills a large card even if each thread takes many points.
constexpr std::int64_t kStreamedPoints = 1 << 20;
/// The rows of a block in such a reduction across rows.
constexpr std::int64_t kStreamedRows = 64;

/// The neighbouring rows that one thread takes in a reduction across rows.
constexpr int rows_of_a_thread(std::int64_t rows, std::int64_t columns) {
  return rows % 4 == 0 && rows * columns >= kManyPoints ? 4 : 1;
}

// Each adds one kernel to a launch.

void write_map(Source& source, const Kernel& kernel);
void write_reduction(Source& source, const Kernel& kernel, const CudaTarget& target);
void write_gemm(Source& source, const Kernel& kernel, const CudaTarget& target, bool tf32);
void write_tiled_gemm(Source& source, const Kernel& kernel, const CudaTarget& target, bool tf32);
void write_native(Source& source, const Kernel& kernel, const CudaTarget& target, bool tf32);
void write_attention(Source& source, const Kernel& kernel, const CudaTarget& target, bool tf32);
void write_catch_up(Source& source, const Kernel& kernel, const CudaTarget& target, bool tf32);
void write_put_rows(Source& source, const Kernel& kernel, const CudaTarget& target, bool tf32);
void write_depthwise(Source& source, const Kernel& kernel, const CudaTarget& target, bool tf32);
void write_recurrence(Source& source, const Kernel& kernel, const CudaTarget& target, bool tf32);
void write_time_step(Source& source, const Kernel& kernel, const CudaTarget& target, bool tf32);

/// The first template arguments of a recurrent layer's code, and the struct that holds its tensors.
std::pair<std::string, std::string> cell_and_tensors(Source& source, const Kernel& kernel);

/// Whether a library runs all of the kernel, so that nothing is generated for it.
bool is_library_call(const Kernel& kernel);
/// Whether a recurrent layer's weights do not fit on a multiprocessor.
bool is_too_wide(const RecurrenceSize& size);
/// Whether it is such a layer, which is a cooperative launch or a launch for each time step.
bool is_wide_recurrence(const Kernel& kernel);
/// Whether cuBLASLt does each step's GEMM for that kernel.
bool steps_use_library(const Kernel& kernel, const CudaTarget& target);

}  // namespace surefit::cuda
