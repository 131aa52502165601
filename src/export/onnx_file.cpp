#include "export/onnx_file.h"

#include <filesystem>

#include "core/errors.h"
#include "io/atomic_file.h"
#include "io/valid_utf8.h"
#include "onnx.pb.h"

namespace surefit::exporting {
namespace {

constexpr int kIrVersion = 8;  // That of ONNX 1.13, which brought opset 18.
constexpr const char* kMlDomain = "ai.onnx.ml";

using onnx::AttributeProto;
using onnx::TensorProto;

TensorProto::DataType number_of(DType dtype) {
  switch (dtype) {
    case DType::Bool: return TensorProto::BOOL;
    case DType::UInt8: return TensorProto::UINT8;
    case DType::UInt16: return TensorProto::UINT16;
    case DType::UInt32: return TensorProto::UINT32;
    case DType::Int8: return TensorProto::INT8;
    case DType::Int16: return TensorProto::INT16;
    case DType::Int32: return TensorProto::INT32;
    case DType::Int64: return TensorProto::INT64;
    case DType::Float16: return TensorProto::FLOAT16;
    case DType::BFloat16: return TensorProto::BFLOAT16;
    case DType::Float64: return TensorProto::DOUBLE;
    case DType::Float32: break;
  }
  return TensorProto::FLOAT;
}

void write_port(const Port& port, onnx::ValueInfoProto& to) {
  to.set_name(valid_utf8(port.name));
  auto& type = *to.mutable_type()->mutable_tensor_type();
  type.set_elem_type(port.dtype ? number_of(*port.dtype) : TensorProto::STRING);
  auto& shape = *type.mutable_shape();
  for (const Port::Dimension& given : port.shape) {
    auto& dimension = *shape.add_dim();
    if (const auto* size = std::get_if<std::int64_t>(&given)) {
      dimension.set_dim_value(*size);
    } else if (const auto& name = std::get<std::string>(given); !name.empty()) {
      dimension.set_dim_param(valid_utf8(name));
    }
  }
}

void write_graph(const OnnxGraph& graph, const std::string& name, onnx::GraphProto& to);

struct AttributeWriter {
  AttributeProto& to;

  auto operator()(std::int64_t number) const {
    to.set_i(number);
    return AttributeProto::INT;
  }
  auto operator()(DType dtype) const { return (*this)(std::int64_t{number_of(dtype)}); }
  auto operator()(double number) const {
    to.set_f(static_cast<float>(number));
    return AttributeProto::FLOAT;
  }
  auto operator()(const std::string& text) const {
    to.set_s(text);
    return AttributeProto::STRING;
  }
  auto operator()(const Ints& numbers) const {
    to.mutable_ints()->Add(numbers.begin(), numbers.end());
    return AttributeProto::INTS;
  }
  auto operator()(const Names& texts) const {
    for (const std::string& text : texts) to.add_strings(text);
    return AttributeProto::STRINGS;
  }
  auto operator()(const std::shared_ptr<OnnxGraph>& graph) const {
    write_graph(*graph, to.name(), *to.mutable_g());
    return AttributeProto::GRAPH;
  }
};

void write_graph(const OnnxGraph& graph, const std::string& name, onnx::GraphProto& to) {
  to.set_name(valid_utf8(name));
  for (const Port& port : graph.inputs) write_port(port, *to.add_input());
  for (const Port& port : graph.outputs) write_port(port, *to.add_output());
  for (const OnnxNode& given : graph.nodes) {
    onnx::NodeProto& node = *to.add_node();
    node.set_op_type(given.op);
    node.set_name(valid_utf8(given.outputs[0]));
    if (given.op == "LabelEncoder") node.set_domain(kMlDomain);
    for (const Name& input : given.inputs) node.add_input(valid_utf8(input));
    for (const Name& output : given.outputs) node.add_output(valid_utf8(output));
    for (const auto& [key, value] : given.attributes) {
      AttributeProto& attribute = *node.add_attribute();
      attribute.set_name(key);
      attribute.set_type(std::visit(AttributeWriter{attribute}, value));
    }
  }
}

void write_header(const OnnxModel& model, onnx::ModelProto& to) {
  to.set_ir_version(kIrVersion);
  to.set_producer_name("surefit");
  to.add_opset_import()->set_version(kOpset);
  if (std::ranges::count(model.graph.nodes, "LabelEncoder", &OnnxNode::op) > 0) {
    onnx::OperatorSetIdProto& operators = *to.add_opset_import();
    operators.set_domain(kMlDomain);
    operators.set_version(3);
  }
  for (const auto& [key, value] : model.metadata) {
    onnx::StringStringEntryProto& entry = *to.add_metadata_props();
    entry.set_key(key);
    entry.set_value(valid_utf8(value));
  }
}

/// The file of the constants that a model's own file has no room for.
class ExternalData {
 public:
  explicit ExternalData(const std::string& path)
      : file_(path), location_(std::filesystem::path(path).filename()) {}

  void add(std::string_view bytes, TensorProto& tensor) {
    constexpr std::int64_t kPage = 4096;  // So that a runtime can map them.
    const std::int64_t start = round_up(size_, kPage);
    file_.write(std::string(start - size_, '\0'));
    file_.write(bytes);
    size_ = start + std::ssize(bytes);
    tensor.set_data_location(TensorProto::EXTERNAL);
    for (const auto& [key, value] :
         {std::pair("location", location_), std::pair("offset", std::to_string(start)),
          std::pair("length", std::to_string(bytes.size()))}) {
      onnx::StringStringEntryProto& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
  }
  void commit() { file_.commit(); }

 private:
  AtomicFile file_;
  std::string location_;
  std::int64_t size_ = 0;
};

}  // namespace

std::string write_onnx(const OnnxModel& model, const std::string& path,
                       std::size_t most_inline_bytes) {
  // A runtime needs shapes and other small constants before it opens any other file.
  constexpr std::size_t kSmallBytes = 1024;
  AtomicFile file(path);
  onnx::ModelProto proto;
  write_header(model, proto);
  write_graph(model.graph, model.name.empty() ? "model" : model.name, *proto.mutable_graph());

  std::size_t total = 0;
  for (const auto& [name, value] : model.constants) total += type_of(value).bytes();
  const std::string data_path = path + ".data";
  std::optional<ExternalData> external;
  if (total > most_inline_bytes) external.emplace(data_path);
  for (const auto& [name, value] : model.constants) {
    TensorProto& tensor = *proto.mutable_graph()->add_initializer();
    tensor.set_name(valid_utf8(name));
    tensor.set_data_type(number_of(value.dtype()));
    tensor.mutable_dims()->Add(value.shape().begin(), value.shape().end());
    const std::string_view bytes(static_cast<const char*>(value.data()), type_of(value).bytes());
    if (external && bytes.size() >= kSmallBytes) {
      external->add(bytes, tensor);
    } else {
      tensor.set_raw_data(std::string(bytes));
    }
  }
  std::string bytes;
  if (!proto.SerializeToString(&bytes)) fail<Error>("{}: the graph takes over 2 GiB", path);
  file.write(bytes);
  if (external) external->commit();
  file.commit();
  return external ? data_path : "";
}

}  // namespace surefit::exporting
