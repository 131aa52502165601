#pragma once

// Keras's bare operations: what `x + y` on symbols, or computing a mask, leaves in a model's graph.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "nn/layer.h"

namespace surefit {

struct OperationOptions {
  std::optional<std::vector<int>> axes{};  ///< Keras's `axis`. None means all.
  bool keep_dims = false;
  std::optional<DType> dtype{};
  std::string name{};
};

/// Which of OperationOptions an operation has.
enum class OperationForm : std::uint8_t { Plain, Reduction, Axis, Like };

/// An argument: a symbol or a number.
using Operand = std::variant<Symbol, double>;

/// It is no layer to the user: it has no weights, and models do not list it.
class Operation : public LayerImpl {
 public:
  struct Row;
  /// For each argument, its value if it is a number. The inputs fill the other places in order.
  using Numbers = std::vector<std::optional<double>>;

  Operation(const Row& row, Numbers numbers, const OperationOptions& options);

  const Numbers& numbers() const { return numbers_; }
  /// Whether Keras takes the arguments as one list.
  bool takes_list() const;
  /// Without the name.
  Config config() const override;

 private:
  Tensors forward(const Tensors& inputs, CallContext& context) override;

  const Row* row_;
  Numbers numbers_;
  OperationOptions options_;
};

/// These take Keras's class name, such as "NotEqual". An unknown one throws, listing the known.
OperationForm operation_form(std::string_view class_name);
Symbol apply_operation(std::string_view class_name, const std::vector<Operand>& operands,
                       const OperationOptions& options = {});

}  // namespace surefit
