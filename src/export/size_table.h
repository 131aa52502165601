#pragma once

// Works out how a size that varies follows from the shapes of tensors, by its values in the traces.

#include <optional>
#include <vector>

#include "export/onnx_model.h"
#include "export/traces.h"

namespace surefit::exporting {

/// Its value, if that is the same in all the traces.
std::optional<std::int64_t> fixed(const Size& size);

/// Trace by trace, `function` of the sizes' values.
template <class Function, class... Rest>
Size each_trace(const Function& function, const Size& first, const Rest&... rest) {
  Size result(first.size());
  for (std::size_t i = 0; i < first.size(); ++i) result[i] = function(first[i], rest[i]...);
  return result;
}

/// What it adds inside a subgraph cannot be used outside, so a subgraph works on a copy.
class SizeTable {
 public:
  explicit SizeTable(OnnxBuilder& onnx) : onnx_(&onnx) {}

  /// Notes that an axis of a tensor has this size.
  void learn(const Size& size, const Name& tensor, std::int64_t axis);

  /// int64 [1], or nothing if no formula gives it.
  std::optional<Name> find(const Size& size);
  /// float64 [1], for numbers that are a multiple of a size, of its root or of their reciprocals.
  std::optional<Name> find_power(const std::vector<double>& numbers);

 private:
  struct Axis {
    Size size;
    Name tensor;
    std::int64_t axis;
  };

  Name name_of(const Axis& axis);
  Name with(const char* op, const Name& x, std::int64_t number);
  std::optional<Name> as_line(const Size& size);
  std::optional<Name> as_product(const Size& size, int factors);
  std::optional<Name> as_sum(const Size& size);
  std::optional<Name> as_quotient(const Size& size);

  OnnxBuilder* onnx_;
  std::vector<Axis> axes_;
  std::map<Size, Name> names_;
};

}  // namespace surefit::exporting
