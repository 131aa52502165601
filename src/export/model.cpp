#include "models/bert/model.h"
#include "export/exported_function.h"
#include "io/encoding.h"
#include "nn/functional.h"
#include "nn/layers/input.h"
#include "nn/sequential.h"
#include "surefit/export.h"

namespace surefit {
namespace {

Specs declared_inputs(const Model& model) {
  const ModelImpl& impl = ModelImpl::of(model);
  if (is_bert(model)) return Specs(impl.input_names().size(), {{kAnySize, kAnySize}, DType::Int32});
  Specs specs;
  if (const auto* graph = dynamic_cast<const FunctionalModel*>(&impl)) {
    for (const Symbol& input : graph->inputs()) specs.push_back(LayerCall::spec_of(input));
    return specs;
  }
  const auto& stack = dynamic_cast<const SequentialModel&>(impl);
  if (stack.input()) return {dynamic_cast<InputLayer&>(LayerImpl::of(*stack.input())).spec()};
  if (const std::optional<Spec> spec = stack.built_for()) return {*spec};
  impl.refuse("has no weights to export yet; give it an Input, or train it first");
}

}  // namespace

std::vector<std::string> export_onnx(const Model& model, const std::string& path) {
  ModelImpl& impl = ModelImpl::of(model);
  const auto predict = [&impl](const Tensors& inputs) {
    CallContext context;
    return impl(inputs, context);
  };
  exporting::ExportedFunction exported{
      model.name(), predict, {}, [&impl] { return impl.output_names(); }};
  const Specs specs = declared_inputs(model);
  for (std::size_t i = 0; i < specs.size(); ++i) {
    TensorType type{specs[i].shape, specs[i].dtype};
    type.shape.at(0) = kAnySize;
    exported.inputs.push_back({impl.input_names().at(i), type});
  }
  return exporting::export_function(std::move(exported), impl.encoding, path);
}

}  // namespace surefit
