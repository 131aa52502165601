// An ordinary CUDA kernel, which knows nothing of Surefit.

__global__ void row_entropy(const float* probabilities, float* entropy, int rows, int columns) {
  const int row = blockIdx.x * blockDim.x + threadIdx.x;
  if (row >= rows) return;
  float sum = 0;
  for (int column = 0; column < columns; ++column) {
    const float p = probabilities[static_cast<long long>(row) * columns + column];
    if (p > 0) sum -= p * logf(p);
  }
  entropy[row] = sum;
}

void launch_row_entropy(const float* probabilities, float* entropy, int rows, int columns,
                        cudaStream_t stream) {
  row_entropy<<<(rows + 255) / 256, 256, 0, stream>>>(probabilities, entropy, rows, columns);
}
