#include "ops/custom_op.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <utility>

#include "core/errors.h"
#include "core/tensor_impl.h"
#include "ir/dispatch.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

struct Record {
  OpDefinition definition;
  std::string name;  ///< Prefixed, since back ends know their own kernels by name.
  OpDef op{};
};

struct Registry {
  std::mutex mutex;
  std::deque<Record> records;
};

// Never destroyed: cached plans point into it.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

const Record& record_of(std::int64_t number) {
  const std::lock_guard lock(registry().mutex);
  return registry().records[number];
}

struct CustomAttrs {
  std::int64_t number;  ///< Of the record.
  /// A slot has the shape of whatever its value is a reshape of, so a node carries these itself.
  ArrayTypes inputs;

  void list(AttrWriter& write) const {
    write("number", number);
    for (const ArrayType& input : inputs) {
      write("shape", input.shape);
      write("dtype", input.dtype);
    }
  }
};

CustomAttrs attrs_for(std::int64_t number, const Tensors& inputs) {
  CustomAttrs attrs{number, {}};
  for (const Tensor& input : inputs) attrs.inputs.push_back({input.shape(), input.dtype()});
  return attrs;
}

KernelCall types_from(const Attrs& attrs) {
  KernelCall call;
  call.input_types = attrs.as<CustomAttrs>().inputs;
  const OpDefinition& definition = custom_definition(attrs);
  call.output_types = definition.output_types ? definition.output_types(call.input_types)
                                              : ArrayTypes{call.input_types[0]};
  if (call.output_types.empty()) fail("{}: output_types gave no output", definition.name);
  return call;
}

Types infer(const Types& /*inputs*/, const Attrs& attrs) {
  Types types;
  for (const ArrayType& type : types_from(attrs).output_types) {
    element_count(type.shape);  // Throws for a shape that no tensor can have.
    types.push_back({type.shape, type.dtype});
  }
  return types;
}

Tensors gradient(const GradArgs& args) {
  const OpDefinition& definition = custom_definition(args.attrs);
  GradientCall call{args.inputs, args.outputs, args.upstreams};
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    if (!call.upstreams[i].defined())
      call.upstreams[i] = zeros(call.outputs[i].shape(), call.outputs[i].dtype());
  }
  Tensors gradients = definition.gradient(call);
  if (gradients.size() != args.inputs.size()) {
    fail("{}: expected a gradient for each of {} inputs, got {}", definition.name,
         args.inputs.size(), gradients.size());
  }
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined() || type_of(gradients[i]) == type_of(args.input(i))) continue;
    fail("{}: input {} is {}, but its gradient is {}", definition.name, i,
         to_string(type_of(args.input(i))), to_string(type_of(gradients[i])));
  }
  return gradients;
}

}  // namespace

std::int64_t ArrayType::size() const { return element_count(shape); }

CustomOp::CustomOp(OpDefinition definition) {
  if (definition.name.empty()) fail("CustomOp: the operation needs a name");
  if (!definition.cpu) fail("{}: the operation needs a `cpu` kernel", definition.name);
  if (definition.cuda_source && definition.cuda_launch)
    fail("{}: give `cuda_source` or `cuda_launch`, not both", definition.name);
  const std::lock_guard lock(registry().mutex);
  number_ = std::ssize(registry().records);
  Record& record = registry().records.emplace_back();
  record.name = "custom:" + definition.name;
  record.op = {record.name, OpKind::Native, infer, definition.gradient ? gradient : no_gradient};
  record.definition = std::move(definition);
}

Tensors CustomOp::operator()(const Tensors& inputs) const {
  const Record& record = record_of(number_);
  if (inputs.empty() || !std::ranges::all_of(inputs, &Tensor::defined))
    fail("{}: expected at least one input, and all of them defined", record.definition.name);
  return invoke_all(record.op, inputs, attrs_for(number_, inputs));
}

bool is_custom(const OpDef& op) { return op.infer == infer; }

const OpDefinition& custom_definition(const Attrs& attrs) {
  return record_of(attrs.as<CustomAttrs>().number).definition;
}

CustomKernel::CustomKernel(const Attrs& attrs, std::vector<int> inputs, std::vector<int> outputs)
    : definition_(&custom_definition(attrs)),
      inputs_(std::move(inputs)),
      outputs_(std::move(outputs)),
      call_(types_from(attrs)) {
  call_.inputs.resize(inputs_.size());
  call_.outputs.resize(outputs_.size());
}

const KernelCall& CustomKernel::bound_to(std::span<void* const> addresses, void* stream) const {
  for (std::size_t i = 0; i < inputs_.size(); ++i) call_.inputs[i] = addresses[inputs_[i]];
  for (std::size_t i = 0; i < outputs_.size(); ++i) call_.outputs[i] = addresses[outputs_[i]];
  call_.stream = stream;
  return call_;
}

}  // namespace surefit
