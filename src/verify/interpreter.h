#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "compiler/kernel.h"
#include "verify/buffers.h"
#include "verify/interval.h"

namespace surefit::verify {

/// A place along a kernel's axes.
using Point = std::array<std::int64_t, kAxisCount>;

/// Interprets a kernel's programs in intervals of float64. It shares no arithmetic with either back
/// end. It takes one instruction through many points at a time, so that a load reads all of its
/// elements from the device at once. The points form lines along one axis.
class Interpreter {
 public:
  /// The position of an index that depends on a value which is not known exactly.
  static constexpr std::int64_t kNowhere = std::numeric_limits<std::int64_t>::min();

  explicit Interpreter(Buffers& buffers) : buffers_(buffers) {}

  /// Drops all values. There is now a line through each of `lines`, which has a point at each of
  /// `steps` along `axis`. Points are numbered line by line.
  void start(const Program& program, std::span<const Point> lines, Axis axis,
             std::span<const std::int64_t> steps);
  /// Gives a GEMM or a reduction its value on each line, or at each point.
  void set(int id, std::span<const Interval> values);

  /// The instruction's value at each point. It lasts until the next call.
  std::span<const Interval> values(int id);
  /// The index at each point. It lasts until the next call.
  std::span<const std::int64_t> positions(const Index& index);

 private:
  struct Register {
    bool is_ready = false;
    bool varies = false;  // Along a line. Otherwise there is one value for each line.
    std::vector<Interval> values{};
  };

  void require(int id);
  void evaluate(const Instruction& instruction, Register& result);
  /// Fills `positions_` for `length` points on each line, which is 1 or all of them.
  void locate(const Index& index, std::size_t length);
  /// The values for `length` points on each line, repeated into `spare` if need be.
  std::span<const Interval> spread(int id, std::size_t length, std::vector<Interval>& spare) const;

  Buffers& buffers_;
  const Program* program_ = nullptr;
  Axis axis_ = kColumn;
  std::size_t lines_ = 0;
  std::vector<std::int64_t> steps_;
  // All of these keep their memory from program to program.
  std::vector<Register> registers_;
  std::array<std::vector<Interval>, 3> spares_;
  std::vector<std::int64_t> positions_, offsets_;
  std::vector<double> numbers_;
};

}  // namespace surefit::verify
