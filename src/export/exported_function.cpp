#include "export/exported_function.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <numeric>
#include <set>
#include <utility>

#include "export/onnx_file.h"
#include "export/preprocessing.h"
#include "export/translator.h"
#include "io/atomic_file.h"
#include "ir/eager_scope.h"

namespace surefit::exporting {
namespace {

/// Names the inputs and outputs, and their axes that vary.
class PortNames {
 public:
  Port port(const std::string& wanted, const Operand& x) {
    const std::string stem = wanted.empty() ? "tensor" : wanted;
    std::string name = stem;
    for (int i = 1; !taken_.insert(name).second; ++i) name = fmt::format("{}_{}", stem, i);
    Port result = port_of(name, x);
    for (std::size_t axis = 0; axis < x.shape.size(); ++axis) {
      if (fixed(x.shape[axis])) continue;
      const bool is_batch = axis == 0 && axes_.empty();
      result.shape[axis] =
          axes_
              .try_emplace(x.shape[axis],
                           is_batch ? "batch" : fmt::format("{}_axis_{}", name, axis))
              .first->second;
    }
    return result;
  }

 private:
  std::set<std::string> taken_;
  std::map<Size, std::string> axes_;
};

Name numbered(OnnxBuilder& onnx, const Name& strings, const Names& categories) {
  Ints numbers(categories.size());
  std::iota(numbers.begin(), numbers.end(), 1);
  return onnx.add("LabelEncoder", {strings},
                  {{"keys_strings", categories.empty() ? Names{""} : categories},
                   {"values_int64s", categories.empty() ? Ints{0} : numbers},
                   {"default_int64", std::int64_t{0}}});
}

}  // namespace

OnnxModel to_onnx(const ExportedFunction& exported) {
  const EagerScope eager;
  Types types;
  for (const ExportedInput& input : exported.inputs) types.push_back(input.type);
  const std::vector<Graph> traces = trace_at_many_sizes(exported.function, types);
  const Graphs graphs = graphs_in(traces);

  OnnxModel model{exported.name};
  OnnxBuilder onnx(model);
  Translator translator(onnx);
  PortNames names;
  Operands arguments;
  for (std::size_t i = 0; i < types.size(); ++i) {
    const ExportedInput& input = exported.inputs[i];
    std::vector<ValueId> ids;
    for (const Graph* graph : graphs) ids.push_back(graph->arguments[i]);
    const Operand x{shape_in_traces(graphs, ids), exported_dtype(input.type.dtype)};
    Port& port = model.graph.inputs.emplace_back(names.port(input.name, x));
    if (input.categories) port.dtype.reset();
    arguments.push_back(translator.named(
        input.categories ? numbered(onnx, port.name, *input.categories) : port.name, x.shape,
        x.dtype));
  }
  const Operands results = translator.translate(graphs, arguments);
  std::vector<std::string> output_names = exported.output_names();
  output_names.resize(results.size(), "output");
  for (std::size_t i = 0; i < results.size(); ++i)
    onnx.add_output(translator.plain(results[i]), names.port(output_names[i], *results[i]));
  drop_unused(model);
  return model;
}

std::vector<std::string> export_function(ExportedFunction exported, const SharedEncoding& encoding,
                                         const std::string& path) {
  { const AtomicFile trial(path); }
  std::vector<std::string> notes;
  if (encoding) notes = add_preprocessing(exported, *encoding);
  OnnxModel model = to_onnx(exported);
  if (encoding) model.metadata = metadata_of(*encoding);
  if (!notes.empty()) model.metadata["instructions"] = fmt::format("{}", fmt::join(notes, "\n"));
  if (const std::string data = write_onnx(model, path); !data.empty())
    notes.push_back(fmt::format("Keep {} beside the model: it holds the weights.", data));
  return notes;
}

}  // namespace surefit::exporting
