#include "scull/onnx/model_proto.h"

#include <onnx/checker.h>
#include <onnx/onnx_pb.h>

#include "scull/base/error.h"

namespace scull::onnx {
namespace {

int ir_version_of(int opset) {
  if (opset <= 11) return 6;
  return opset <= 14 ? 7 : 8;
}

void describe(const Port& port, ::onnx::ValueInfoProto& proto) {
  proto.set_name(port.name);
  auto& tensor = *proto.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(static_cast<int>(port.type));
  for (const Port::Size& size : port.shape) {
    auto& dim = *tensor.mutable_shape()->add_dim();
    if (const int64_t* fixed = std::get_if<int64_t>(&size)) {
      dim.set_dim_value(*fixed);
    } else {
      dim.set_dim_param(std::get<std::string>(size));
    }
  }
}

void describe(const Operation& operation, ::onnx::NodeProto& proto) {
  proto.set_op_type(operation.op);
  proto.set_name(operation.output + "/" + operation.op);
  for (const std::string& input : operation.inputs) proto.add_input(input);
  proto.add_output(operation.output);
  for (const auto& [name, value] : operation.attributes) {
    ::onnx::AttributeProto& attribute = *proto.add_attribute();
    attribute.set_name(name);
    if (const int64_t* integer = std::get_if<int64_t>(&value)) {
      attribute.set_type(::onnx::AttributeProto::INT);
      attribute.set_i(*integer);
    } else if (const float* real = std::get_if<float>(&value)) {
      attribute.set_type(::onnx::AttributeProto::FLOAT);
      attribute.set_f(*real);
    } else {
      attribute.set_type(::onnx::AttributeProto::INTS);
      for (const int64_t item : std::get<std::vector<int64_t>>(value)) attribute.add_ints(item);
    }
  }
}

void set(::onnx::StringStringEntryProto& entry, const std::string& key, const std::string& value) {
  entry.set_key(key);
  entry.set_value(value);
}

void describe(const std::string& name, const Constant& constant, const ExternalData& external,
              ::onnx::TensorProto& proto) {
  proto.set_name(name);
  proto.set_data_type(static_cast<int>(constant.type));
  for (const int64_t size : constant.shape) proto.add_dims(size);
  const auto offset = external.offsets.find(name);
  if (offset == external.offsets.end()) return proto.set_raw_data(constant.bytes);
  proto.set_data_location(::onnx::TensorProto::EXTERNAL);
  set(*proto.add_external_data(), "location", external.file_name);
  set(*proto.add_external_data(), "offset", std::to_string(offset->second));
  set(*proto.add_external_data(), "length", std::to_string(constant.bytes.size()));
}

}  // namespace

std::string serialize(const Network& network, const ExternalData& external) {
  ::onnx::ModelProto model;
  model.set_ir_version(ir_version_of(network.opset));
  model.set_producer_name("scull");
  model.set_producer_version(SCULL_VERSION);
  model.add_opset_import()->set_version(network.opset);
  for (const auto& [key, value] : network.metadata) set(*model.add_metadata_props(), key, value);

  ::onnx::GraphProto& graph = *model.mutable_graph();
  graph.set_name(network.name);
  for (const Port& port : network.inputs) describe(port, *graph.add_input());
  for (const Port& port : network.outputs) describe(port, *graph.add_output());
  for (const Operation& operation : network.operations) describe(operation, *graph.add_node());
  for (const auto& [name, constant] : network.constants) {
    describe(name, constant, external, *graph.add_initializer());
  }
  std::string bytes;
  if (!model.SerializeToString(&bytes)) fail<Error>("the graph is larger than an ONNX file can be");
  return bytes;
}

void check_file(const std::string& path) {
  try {
    ::onnx::checker::check_model(path);
  } catch (const ::onnx::checker::ValidationError& error) {
    fail<Error>("ONNX's checker rejects the export: {}", error.what());
  }
}

}  // namespace scull::onnx
