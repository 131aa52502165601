// Runs a CUDA kernel of your own on Surefit's output, with no copy: first on a tensor's address,
// and then as an operation. It prints the kernel's time there and on memory of its own.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <exception>
#include <stdexcept>
#include <vector>

#include "surefit/compile.h"
#include "surefit/custom_op.h"
#include "surefit/ops.h"

namespace sf = surefit;

void launch_row_entropy(const float* probabilities, float* entropy, int rows, int columns,
                        cudaStream_t stream);

namespace {

constexpr int kRows = 1 << 20;
constexpr int kColumns = 10;

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

float* allocate(std::size_t count) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, count * sizeof(float)));
  return static_cast<float*>(memory);
}

/// The best of a few rounds.
float microseconds(const float* probabilities, float* entropy) {
  constexpr int kLaunches = 200;
  cudaEvent_t start = nullptr;
  cudaEvent_t end = nullptr;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&end));
  float best = INFINITY;
  for (int round = 0; round < 5; ++round) {
    check(cudaEventRecord(start));
    for (int i = 0; i < kLaunches; ++i)
      launch_row_entropy(probabilities, entropy, kRows, kColumns, nullptr);
    check(cudaEventRecord(end));
    check(cudaEventSynchronize(end));
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start, end));
    best = std::min(best, milliseconds * 1000 / kLaunches);
  }
  check(cudaGetLastError());
  check(cudaEventDestroy(start));
  check(cudaEventDestroy(end));
  return best;
}

sf::OpDefinition entropy_definition() {
  const auto on_cpu = [](const sf::KernelCall& call) {
    const std::int64_t columns = call.input_types[0].shape[1];
    for (std::int64_t row = 0; row < call.output_types[0].size(); ++row) {
      const float* p = call.input<float>(0) + row * columns;
      float sum = 0;
      for (std::int64_t i = 0; i < columns; ++i) sum -= p[i] > 0 ? p[i] * std::log(p[i]) : 0;
      call.output<float>(0)[row] = sum;
    }
  };
  const auto on_gpu = [](const sf::KernelCall& call) {
    const sf::Shape& shape = call.input_types[0].shape;
    launch_row_entropy(call.input<float>(0), call.output<float>(0), static_cast<int>(shape[0]),
                       static_cast<int>(shape[1]), static_cast<cudaStream_t>(call.stream));
  };
  return {
      .name = "row_entropy",
      .output_types = [](const sf::ArrayTypes& in) { return sf::ArrayTypes{{{in[0].shape[0]}}}; },
      .cpu = on_cpu,
      .cuda_launch = on_gpu,
      .gradient = [](const sf::GradientCall& call) -> sf::Tensors {
        return {sf::expand_dims(call.upstreams[0], 1) * (-1 - sf::log(call.inputs[0]))};
      }};
}

bool run() {
  const sf::Tensor places =
      sf::cast(sf::arange(std::int64_t{kRows} * kColumns), sf::DType::Float32);
  const sf::Tensor logits = sf::reshape(sf::sin(places), {kRows, kColumns});
  const sf::Tensor on_cpu = sf::softmax(logits);

  // Alone, before Surefit has touched the GPU.
  float* own = allocate(on_cpu.size());
  float* entropy = allocate(kRows);
  check(cudaMemcpy(own, on_cpu.data(), on_cpu.size() * sizeof(float), cudaMemcpyHostToDevice));
  const float alone = microseconds(own, entropy);
  check(cudaFree(own));

  const sf::Device gpu = sf::Device::gpu();
  const sf::Tensor input = logits.to(gpu);
  const sf::Tensor output = sf::softmax(input);
  sf::synchronize(gpu);
  const float shared = microseconds(static_cast<const float*>(output.data()), entropy);
  check(cudaFree(entropy));
  std::printf("The kernel takes %.1f us on Surefit's output, and %.1f us alone\n", shared, alone);

  const sf::CustomOp row_entropy(entropy_definition());
  const auto step =
      sf::compile([&](const sf::Tensors& x) { return row_entropy({sf::softmax(x[0])}); });
  const sf::Tensor expected = row_entropy({on_cpu})[0].to(gpu);
  float error = 0;
  for (int call = 0; call < 6; ++call)  // The later calls replay a CUDA graph.
    error += sf::max(sf::abs(step({input})[0] - expected)).item();
  std::printf("As an operation in a compiled function, it is within %.1e of the CPU\n", error);
  return error < 1e-3F;
}

}  // namespace

int main() {
  try {
    return run() ? 0 : 1;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "own_kernel: %s\n", error.what());
    return 1;
  }
}
