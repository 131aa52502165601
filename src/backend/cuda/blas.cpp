#include "backend/cuda/blas.h"

#include <cublasLt.h>

#include <algorithm>
#include <type_traits>

#include "core/errors.h"

namespace surefit::cuda {

struct Blas::State {
  // What NVIDIA recommends for Hopper. The GEMMs of a stream share one.
  static constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20;

  Gpu& gpu;
  Library library{"cuBLASLt, which speeds up this model's large matrix products,",
                  gpu.toolkit().library_names("libcublasLt"), gpu.toolkit().remedy()};
  SUREFIT_IMPORT(cublasLtCreate);
  SUREFIT_IMPORT(cublasLtMatmulDescCreate);
  SUREFIT_IMPORT(cublasLtMatmulDescDestroy);
  SUREFIT_IMPORT(cublasLtMatmulDescSetAttribute);
  SUREFIT_IMPORT(cublasLtMatrixLayoutCreate);
  SUREFIT_IMPORT(cublasLtMatrixLayoutDestroy);
  SUREFIT_IMPORT(cublasLtMatrixLayoutSetAttribute);
  SUREFIT_IMPORT(cublasLtMatmulPreferenceCreate);
  SUREFIT_IMPORT(cublasLtMatmulPreferenceDestroy);
  SUREFIT_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  SUREFIT_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  SUREFIT_IMPORT(cublasLtMatmul);

  cublasLtHandle_t handle = nullptr;
  Buffer workspace = gpu.allocate(kWorkspaceBytes);
  Buffer side_workspace{};  // Taken when a GEMM first runs aside.
};

namespace {

void check(cublasStatus_t status, std::string_view doing) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail<DeviceError>("{} failed: cuBLASLt gave status {}", doing, static_cast<int>(status));
}

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

cudaDataType element_of(DType dtype) {
  return dtype == DType::BFloat16 ? CUDA_R_16BF : dtype == DType::Float16 ? CUDA_R_16F : CUDA_R_32F;
}

/// cuBLAS keeps matrices by column, so it is asked for the transposed result: right' times left'.
class PlannedGemm final : public BlasGemm {
 public:
  PlannedGemm(const Blas::State& api, const GemmLayout& layout)
      : api_(api),
        size_(layout.size),
        element_(element_of(layout.dtype)),
        left_layout_(layout_of(layout.left, size_.rows, size_.k_size)),
        right_layout_(layout_of(layout.right, size_.k_size, size_.columns)),
        result_layout_(layout_of(layout.result, size_.rows, size_.columns)) {
    cublasLtMatmulDesc_t gemm = nullptr;
    check(api.cublasLtMatmulDescCreate(&gemm,
                                       layout.tf32 && element_ == CUDA_R_32F
                                           ? CUBLAS_COMPUTE_32F_FAST_TF32
                                           : CUBLAS_COMPUTE_32F,
                                       CUDA_R_32F),
          kPlanning);
    product_.reset(gemm, api.cublasLtMatmulDescDestroy);
    for (const auto& [attribute, matrix] : {std::pair{CUBLASLT_MATMUL_DESC_TRANSA, layout.right},
                                            std::pair{CUBLASLT_MATMUL_DESC_TRANSB, layout.left}}) {
      const cublasOperation_t operation = matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
      check(api.cublasLtMatmulDescSetAttribute(gemm, attribute, &operation, sizeof operation),
            kPlanning);
    }
    if (layout.has_bias) {
      const cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_BIAS;
      check(api.cublasLtMatmulDescSetAttribute(gemm, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue,
                                               sizeof epilogue),
            kPlanning);
    }
    choose_algorithm(static_cast<std::uint32_t>(layout.alignment));
  }

  void enqueue(const void* left, const void* right, void* result, bool aside,
               const void* bias) const override {
    if (bias != nullptr) {
      check(api_.cublasLtMatmulDescSetAttribute(product_.get(), CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                                                static_cast<const void*>(&bias), sizeof bias),
            "a matrix product");
    }
    const Buffer& workspace = aside ? api_.side_workspace : api_.workspace;
    CUstream stream = aside ? api_.gpu.side_stream() : api_.gpu.stream();
    const float one = 1;
    const float zero = 0;
    check(api_.cublasLtMatmul(api_.handle, product_.get(), &one, right, right_layout_.get(), left,
                              left_layout_.get(), &zero, result, result_layout_.get(), result,
                              result_layout_.get(), &choice_.algo, workspace.get(),
                              Blas::State::kWorkspaceBytes, stream),
          "a matrix product");
  }

 private:
  static constexpr std::string_view kPlanning = "planning a matrix product";

  Owned<cublasLtMatrixLayout_t> layout_of(const StridedMatrix& matrix, std::int64_t rows,
                                          std::int64_t columns) const {
    if (matrix.transposed) std::swap(rows, columns);
    cublasLtMatrixLayout_t layout = nullptr;
    check(api_.cublasLtMatrixLayoutCreate(&layout, element_, columns, rows, matrix.leading),
          kPlanning);
    Owned<cublasLtMatrixLayout_t> owned(layout, api_.cublasLtMatrixLayoutDestroy);
    const auto batch = static_cast<std::int32_t>(size_.batch);
    if (batch == 1) return owned;
    check(api_.cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch,
                                                sizeof batch),
          kPlanning);
    check(api_.cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                                &matrix.batch_stride, sizeof matrix.batch_stride),
          kPlanning);
    return owned;
  }

  void choose_algorithm(std::uint32_t alignment) {
    cublasLtMatmulPreference_t preference = nullptr;
    check(api_.cublasLtMatmulPreferenceCreate(&preference), kPlanning);
    const Owned<cublasLtMatmulPreference_t> owned(preference, api_.cublasLtMatmulPreferenceDestroy);
    const std::uint64_t bytes = Blas::State::kWorkspaceBytes;
    check(api_.cublasLtMatmulPreferenceSetAttribute(
              preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &bytes, sizeof bytes),
          kPlanning);
    // Parts of a sum are never rounded to 16 bits.
    const std::uint32_t schemes = element_ == CUDA_R_32F ? CUBLASLT_REDUCTION_SCHEME_MASK
                                                         : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    check(api_.cublasLtMatmulPreferenceSetAttribute(
              preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, &schemes, sizeof schemes),
          kPlanning);
    for (const auto attribute :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      check(api_.cublasLtMatmulPreferenceSetAttribute(preference, attribute, &alignment,
                                                      sizeof alignment),
            kPlanning);
    }
    int found = 0;
    check(api_.cublasLtMatmulAlgoGetHeuristic(
              api_.handle, product_.get(), right_layout_.get(), left_layout_.get(),
              result_layout_.get(), result_layout_.get(), preference, 1, &choice_, &found),
          kPlanning);
    if (found == 0) {
      fail<DeviceError>("cuBLASLt has no algorithm for {} products of [{}, {}] by [{}, {}]",
                        size_.batch, size_.rows, size_.k_size, size_.k_size, size_.columns);
    }
  }

  const Blas::State& api_;
  GemmSize size_;
  cudaDataType element_;
  Owned<cublasLtMatrixLayout_t> left_layout_, right_layout_, result_layout_;
  Owned<cublasLtMatmulDesc_t> product_;
  cublasLtMatmulHeuristicResult_t choice_{};
};

class LibraryGemm final : public Command {
 public:
  LibraryGemm(const Blas& blas, const Kernel& kernel, bool tf32)
      : blas_(blas),
        dtype_(kernel.left[kernel.left.result].dtype),
        left_(as_strided_matrix(kernel, kernel.left, kRow, kK).value()),
        right_(as_strided_matrix(kernel, kernel.right, kK, kColumn).value()),
        result_(kernel.body.stores[0].buffer),
        bias_(bias_of(kernel)),
        product_(
            blas.plan({.size = kernel.gemm_size(),
                       .left = left_,
                       .right = right_,
                       .result = {.batch_stride = kernel.extents[kRow] * kernel.extents[kColumn],
                                  .leading = kernel.extents[kColumn]},
                       .tf32 = tf32,
                       .dtype = dtype_,
                       .has_bias = bias_ >= 0})) {}

  void enqueue(std::span<void* const> addresses, bool /*may_overlap*/) const override {
    multiply(addresses, false);
  }
  // The kernels for 16-bit floats keep the whole card busy, and measure slower side by side.
  bool can_run_aside() const override { return dtype_ == DType::Float32; }
  void prepare_aside() override { blas_.reserve_side_workspace(); }
  void enqueue_aside(std::span<void* const> addresses) const override { multiply(addresses, true); }

 private:
  /// The epilogue loads nothing else.
  static int bias_of(const Kernel& kernel) {
    const auto& all = kernel.body.instructions;
    const auto load = std::ranges::find(all, Instruction::Code::Load, &Instruction::code);
    return load != all.end() ? load->buffer : -1;
  }

  void multiply(std::span<void* const> addresses, bool aside) const {
    product_->enqueue(addresses[left_.buffer], addresses[right_.buffer], addresses[result_], aside,
                      bias_ >= 0 ? addresses[bias_] : nullptr);
  }

  const Blas& blas_;
  DType dtype_;
  StridedMatrix left_, right_;
  int result_, bias_;
  std::unique_ptr<BlasGemm> product_;
};

}  // namespace

Blas::Blas(Gpu& gpu) : state_(new State{gpu}) {
  const auto held = gpu.lock();
  check(state_->cublasLtCreate(&state_->handle), "starting cuBLASLt");
}

Blas::~Blas() = default;

std::unique_ptr<BlasGemm> Blas::plan(const GemmLayout& layout) const {
  const auto held = state_->gpu.lock();
  return std::make_unique<PlannedGemm>(*state_, layout);
}

void Blas::reserve_side_workspace() const {
  const auto held = state_->gpu.lock();
  if (state_->side_workspace == nullptr)
    state_->side_workspace = state_->gpu.allocate(State::kWorkspaceBytes);
}

std::unique_ptr<Command> Blas::gemm(const Kernel& kernel, bool tf32) const {
  return std::make_unique<LibraryGemm>(*this, kernel, tf32);
}

}  // namespace surefit::cuda
