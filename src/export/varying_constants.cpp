// Constants that a function has computed from a size, in Python or NumPy, while it was traced.

#include <algorithm>
#include <cmath>

#include "export/rules.h"
#include "surefit/ops.h"

namespace surefit::exporting {
namespace {

using Numbers = std::vector<double>;

class VaryingConstant {
 public:
  VaryingConstant(Translator& t, const Tensors& values, Operand& result) : t_(t), result_(result) {
    for (const Tensor& value : values) {
      elements_.push_back(value.to_vector<double>());
      counts_.push_back(value.size());
    }
  }

  void translate() {
    constexpr std::int64_t kMostListed = 16;
    Name name;
    if (fixed(counts_) && counts_[0] <= kMostListed) {
      Names parts;
      for (std::int64_t i = 0; i < counts_[0]; ++i) parts.push_back(element(i));
      name =
          parts.size() == 1 ? parts[0] : t_.onnx.add("Concat", parts, {{"axis", std::int64_t{0}}});
    } else if (const std::optional<double> step = common_step()) {
      name = progression(*step);
    } else {
      refuse();
    }
    result_.plain = t_.reshaped(t_.onnx.cast(name, result_.dtype), {counts_}, result_.shape);
  }

 private:
  [[noreturn]] void refuse() const {
    t_.refuse(
        "uses an array that was computed from the size of an input outside the graph, as NumPy "
        "does; compute it with keras.ops, or give that input a fixed size");
  }

  /// float64 [1]
  Name element(std::int64_t index) {
    Numbers numbers;
    for (const Numbers& each : elements_) numbers.push_back(each[index]);
    if (std::ranges::count(numbers, numbers[0]) == std::ssize(numbers))
      return t_.onnx.constant(Tensor::from(Numbers{numbers[0]}));
    const auto is_whole = [](double x) { return std::abs(x) < 0x1p53 && x == std::round(x); };
    if (std::ranges::all_of(numbers, is_whole)) {
      const Size size(numbers.begin(), numbers.end());
      if (fixed(counts_) == 1) result_.number = size;
      return t_.onnx.cast(t_.size(size), DType::Float64);
    }
    if (const std::optional<Name> power = t_.power_of_a_size(numbers)) return *power;
    refuse();
  }

  /// The difference between neighbours, if that is the same throughout.
  std::optional<double> common_step() const {
    if (std::ranges::min(counts_) < 2) return std::nullopt;
    const double step = elements_[0][1] - elements_[0][0];
    for (const Numbers& each : elements_) {
      const auto strays = [&](double a, double b) { return b - a != step; };
      if (std::ranges::adjacent_find(each, strays) != each.end()) return std::nullopt;
    }
    return step;
  }

  Name progression(double step) {
    OnnxBuilder& onnx = t_.onnx;
    const Name range = onnx.cast(counted(t_, counts_), DType::Float64);
    return onnx.add("Add",
                    {onnx.add("Mul", {range, onnx.scalar(step, DType::Float64)}), element(0)});
  }

  Translator& t_;
  Operand& result_;
  std::vector<Numbers> elements_;  ///< By trace.
  Size counts_;
};

}  // namespace

void translate_varying_constant(Translator& t, const Tensors& values, Operand& result) {
  VaryingConstant(t, values, result).translate();
}

}  // namespace surefit::exporting
