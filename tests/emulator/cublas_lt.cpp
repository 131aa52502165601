// cuBLASLt's product for float32 and the 16-bit floats, in column-major order, with transposes,
// strided batches and a bias.

#include <cublasLt.h>

#include <cstdint>
#include <cstring>

#include "../../src/core/half.h"
#include "emulator.h"

namespace {

struct Product {
  std::int32_t transpose_a = CUBLAS_OP_N;
  std::int32_t transpose_b = CUBLAS_OP_N;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

struct Layout {
  std::int64_t rows, columns, leading;
  cudaDataType type;
  std::int32_t batches = 1;
  std::int64_t batch_stride = 0;

  /// The layout of the transpose has `leading` between rows instead of columns.
  bool flipped = false;

  Layout after(std::int32_t operation) const {
    return operation == CUBLAS_OP_N ? *this : Layout{columns, rows,         leading, type,
                                                     batches, batch_stride, true};
  }
  std::int64_t at(std::int64_t batch, std::int64_t row, std::int64_t column) const {
    return batch * batch_stride + (flipped ? row * leading + column : column * leading + row);
  }
  bool is_valid() const { return rows > 0 && columns > 0 && leading >= (flipped ? columns : rows); }
  bool fits(const void* data) const {
    return emulator::is_allocated(
        data, (at(batches - 1, rows - 1, columns - 1) + 1) * (type == CUDA_R_32F ? 4 : 2));
  }
  template <class Visit>
  auto with_element(const Visit& visit) const {
    if (type == CUDA_R_32F) return visit(float{});
    return type == CUDA_R_16F ? visit(surefit::Float16{}) : visit(surefit::BFloat16{});
  }
  float read(const void* data, std::int64_t i) const {
    return with_element([&]<class T>(T) -> float { return static_cast<const T*>(data)[i]; });
  }
  void write(void* data, std::int64_t i, float value) const {
    with_element([&]<class T>(T) { static_cast<T*>(data)[i] = T(value); });
  }
};

Product& get(cublasLtMatmulDesc_t handle) { return *reinterpret_cast<Product*>(handle); }
Layout& get(cublasLtMatrixLayout_t handle) { return *reinterpret_cast<Layout*>(handle); }

template <class Handle, class T>
cublasStatus_t create(Handle* handle, const T& value) {
  *handle = reinterpret_cast<Handle>(new T(value));
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t destroy(T* object) {
  delete object;
  return CUBLAS_STATUS_SUCCESS;
}

template <class T>
cublasStatus_t set(T& field, const void* value, std::size_t size) {
  if (size != sizeof field) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&field, value, size);
  return CUBLAS_STATUS_SUCCESS;
}

bool agree(const Layout& a, const Layout& b, const Layout& d) {
  return a.is_valid() && b.is_valid() && d.is_valid() && a.columns == b.rows && a.rows == d.rows &&
         b.columns == d.columns && a.batches == d.batches && b.batches == d.batches;
}

}  // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return create(handle, 0); }
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return destroy(reinterpret_cast<int*>(handle));
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* handle, cublasComputeType_t,
                                        cudaDataType_t scale) {
  return scale == CUDA_R_32F ? create(handle, Product{}) : CUBLAS_STATUS_NOT_SUPPORTED;
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) {
  return destroy(&get(handle));
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, std::size_t size) {
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return set(get(handle).transpose_a, value, size);
    case CUBLASLT_MATMUL_DESC_TRANSB: return set(get(handle).transpose_b, value, size);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return set(get(handle).epilogue, value, size);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return set(get(handle).bias, value, size);
    default: return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* handle, cudaDataType type,
                                          std::uint64_t rows, std::uint64_t columns,
                                          std::int64_t leading) {
  if (type != CUDA_R_32F && type != CUDA_R_16F && type != CUDA_R_16BF)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  return create(handle, Layout{static_cast<std::int64_t>(rows), static_cast<std::int64_t>(columns),
                               leading, type});
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) {
  return destroy(&get(handle));
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, std::size_t size) {
  switch (attribute) {
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return set(get(handle).batches, value, size);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET:
      return set(get(handle).batch_stride, value, size);
    default: return CUBLAS_STATUS_NOT_SUPPORTED;
  }
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* handle) {
  return create(handle, 0);
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t handle) {
  return destroy(reinterpret_cast<int*>(handle));
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t,
                                                    cublasLtMatmulPreferenceAttributes_t,
                                                    const void*, std::size_t) {
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t product,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t, int,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* count) {
  if (!agree(get(a).after(get(product).transpose_a), get(b).after(get(product).transpose_b),
             get(d))) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  results[0] = {};
  *count = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t product, const void* alpha,
                              const void* a_data, cublasLtMatrixLayout_t a_layout,
                              const void* b_data, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c_data, cublasLtMatrixLayout_t c_layout, void* d_data,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t*, void*,
                              std::size_t, cudaStream_t stream) {
  const Layout a = get(a_layout).after(get(product).transpose_a);
  const Layout b = get(b_layout).after(get(product).transpose_b);
  const Layout c = get(c_layout);
  const Layout d = get(d_layout);
  const bool has_bias = get(product).epilogue == CUBLASLT_EPILOGUE_BIAS;
  const void* bias = get(product).bias;
  if (!agree(a, b, d) || !a.fits(a_data) || !b.fits(b_data) || !d.fits(d_data) ||
      (has_bias && !Layout{d.rows, 1, d.rows, d.type}.fits(bias))) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const auto multiply = [=, scale = *static_cast<const float*>(alpha),
                         kept = *static_cast<const float*>(beta)] {
    for (std::int64_t batch = 0; batch < d.batches; ++batch) {
      for (std::int64_t j = 0; j < d.columns; ++j) {
        for (std::int64_t i = 0; i < d.rows; ++i) {
          float total = 0;
          for (std::int64_t k = 0; k < a.columns; ++k) {
            total += a.read(a_data, a.at(batch, i, k)) * b.read(b_data, b.at(batch, k, j));
          }
          d.write(d_data, d.at(batch, i, j),
                  scale * total + (has_bias ? d.read(bias, i) : 0) +
                      (kept == 0 ? 0 : kept * c.read(c_data, c.at(batch, i, j))));
        }
      }
    }
  };
  return emulator::enqueue(stream, emulator::timed("gemm", 1, multiply)) == CUDA_SUCCESS
             ? CUBLAS_STATUS_SUCCESS
             : CUBLAS_STATUS_EXECUTION_FAILED;
}
