#pragma once

// Keras's bare operations: what `x + y` on symbols, or computing a mask, leaves in a model's graph.

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "nn/layer.h"
#include "surefit/ops.h"

namespace surefit {

struct Ellipsis {};
struct NewAxis {};
/// One of the items between NumPy's square brackets.
using Subscript = std::variant<Slice, std::int64_t, Ellipsis, NewAxis>;

struct OperationOptions {
  std::optional<std::vector<int>> axes{};  ///< Keras's `axis`. None means all.
  bool keep_dims = false;
  std::optional<DType> dtype{};
  std::vector<Subscript> key{};
  std::string name{};
};

/// Which of OperationOptions an operation has.
enum class OperationForm : std::uint8_t { Plain, Reduction, Axis, Like, Key };

/// An argument: a symbol, a number or a constant array.
using Operand = std::variant<Symbol, double, Tensor>;

/// It is no layer to the user: it has no weights, and models do not list it.
class Operation : public LayerImpl {
 public:
  struct Row;
  /// For each argument, its value if it is no symbol. The inputs fill the other places in order.
  /// An array is float32, on the CPU.
  using Constants = std::vector<std::variant<std::monostate, double, Tensor>>;

  Operation(const Row& row, Constants constants, const OperationOptions& options);

  const Constants& constants() const { return constants_; }
  /// Of GetItem, which has it as a last argument. Null for any other operation.
  const std::vector<Subscript>* key() const;
  /// Whether Keras takes the arguments as one list.
  bool takes_list() const;
  /// Without the name.
  Config config() const override;

 private:
  Tensors forward(const Tensors& inputs, CallContext& context) override;

  const Row* row_;
  Constants constants_;
  OperationOptions options_;
};

/// These take Keras's class name, such as "NotEqual". An unknown one throws, listing the known.
OperationForm operation_form(std::string_view class_name);
Symbol apply_operation(std::string_view class_name, const std::vector<Operand>& operands,
                       const OperationOptions& options = {});
/// NumPy's `x[key]`.
Symbol get_item(const Symbol& x, const std::vector<Subscript>& key);

}  // namespace surefit
