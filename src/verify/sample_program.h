#pragma once

#include <span>
#include <vector>

#include "verify/interpreter.h"
#include "verify/samples.h"

namespace surefit::verify {

/// Samples loops, reductions and matmuls. One serves many kernels, so that its memory is reused.
class ProgramSampler {
 public:
  ProgramSampler(Buffers& buffers, bool tf32)
      : buffers_(buffers), tf32_(tf32), interpreter_(buffers) {}

  Samples sample(const Kernel& kernel, Coverage coverage = {});

 private:
  /// The value of a Reduce instruction on each row.
  struct Totals {
    int id;
    std::vector<Interval> values;
  };

  Samples sample_rows(const Kernel& kernel, Coverage coverage);
  std::vector<Totals> reduce(const Kernel& kernel, std::span<const Point> rows);
  /// Starts the interpreter on the body, and gives it the GEMM's results at those points.
  void start_body(const Kernel& kernel, std::span<const Point> lines, Axis axis,
                  std::span<const std::int64_t> steps);
  std::vector<Interval> multiply(const Kernel& kernel, std::span<const Point> points, DType dtype);
  void add_stores(const Program& program, bool per_row, Samples& samples);

  Buffers& buffers_;
  bool tf32_;
  Interpreter interpreter_;
  std::vector<Interval> left_;
};

}  // namespace surefit::verify
