#include "scull/serve/protocol/grpc_messages.h"

#include <google/protobuf/io/coded_stream.h>

#include <bit>

#include "scull/base/protobuf_writer.h"

namespace scull::serve {
namespace {

using google::protobuf::io::CodedInputStream;
using protobuf::WireType;
using enum protobuf::WireType;

void require_sound(bool holds) {
  if (!holds) fail("the request is not a message of the protocol");
}

/// Goes through the fields of one message.
class FieldReader {
 public:
  explicit FieldReader(std::string_view message)
      : message_(message),
        stream_(reinterpret_cast<const uint8_t*>(message.data()),
                static_cast<int>(message.size())) {}

  /// Returns false at the end.
  bool next() {
    if (is_at_end()) return false;
    const uint32_t tag = stream_.ReadTag();
    number_ = tag >> 3;
    require_sound(number_ != 0);
    type_ = tag & 7;
    value_ = read_value(type_ == kDelimited ? uint32_t{kVarint} : type_);
    if (type_ == kDelimited) {
      const size_t start = stream_.CurrentPosition();
      require_sound(value_ <= message_.size() - start && stream_.Skip(static_cast<int>(value_)));
      bytes_ = message_.substr(start, value_);
    }
    return true;
  }

  uint32_t number() const { return number_; }

  std::string_view bytes() const {
    require_sound(type_ == kDelimited);
    return bytes_;
  }

  /// Of a repeated field, which may be packed or not.
  template <typename Use>
  void for_each_number(WireType type, const Use& use) const {
    if (type_ == type) return use(value_);
    for (FieldReader packed(bytes()); !packed.is_at_end();) use(packed.read_value(type));
  }

 private:
  bool is_at_end() const { return stream_.CurrentPosition() == std::ssize(message_); }

  uint64_t read_value(uint32_t type) {
    uint64_t value = 0;
    uint32_t half = 0;
    require_sound((type == kVarint && stream_.ReadVarint64(&value)) ||
                  (type == kFixed64 && stream_.ReadLittleEndian64(&value)) ||
                  (type == kFixed32 && stream_.ReadLittleEndian32(&half)));
    return value | half;
  }

  std::string_view message_;
  CodedInputStream stream_;
  uint32_t number_ = 0;
  uint32_t type_ = kVarint;
  uint64_t value_ = 0;
  std::string_view bytes_;
};

void read_contents(std::string_view message, Tensor& tensor) {
  enum : uint8_t { kBool = 1, kInt, kInt64, kUint, kUint64, kFp32, kFp64, kBytes };
  ValueTexts texts;
  const auto spell = [&](uint32_t field, uint64_t bits) -> std::string_view {
    texts.clear();
    if (field == kBool) return bits != 0 ? "true" : "false";
    if (field == kFp32) return texts.real(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    if (field == kFp64) return texts.real(std::bit_cast<double>(bits));
    return field >= kUint ? texts.integer(bits) : texts.integer(static_cast<int64_t>(bits));
  };
  for (FieldReader fields(message); fields.next();) {
    const uint32_t field = fields.number();
    if (field == kBytes) tensor.add_text(fields.bytes());
    if (field >= kBytes) continue;
    const WireType type = field < kFp32 ? kVarint : (field == kFp32 ? kFixed32 : kFixed64);
    fields.for_each_number(type, [&](uint64_t bits) { tensor.add_text(spell(field, bits)); });
  }
}

void read_input(std::string_view message, Tensor& tensor) {
  enum : uint8_t { kName = 1, kDatatype, kShape, kContents = 5 };
  const auto add_dimension = [&](uint64_t size) {
    tensor.add_dimension(static_cast<int64_t>(size));
  };
  for (FieldReader fields(message); fields.next();) {
    const uint32_t field = fields.number();
    if (field == kName) tensor.name = fields.bytes();
    if (field == kDatatype) tensor.datatype = fields.bytes();
    if (field == kShape) fields.for_each_number(kVarint, add_dimension);
    if (field == kContents) read_contents(fields.bytes(), tensor);
  }
}

/// Empty if the message lacks it.
std::string_view bytes_of_field(std::string_view message, uint32_t wanted) {
  std::string_view found;
  for (FieldReader fields(message); fields.next();) {
    const uint32_t field = fields.number();
    if (field == wanted) found = fields.bytes();
  }
  return found;
}

// A map's entry has a key and a value, and a parameter one of these kinds.
enum : uint8_t { kEntryKey = 1, kEntryValue = 2 };
enum : uint8_t { kInt64Parameter = 2, kStringParameter = 3, kUint64Parameter = 5 };

void read_parameter(std::string_view entry, InferRequest& request) {
  if (bytes_of_field(entry, kEntryKey) != "k") return;
  for (FieldReader kinds(bytes_of_field(entry, kEntryValue)); kinds.next();) {
    const uint32_t kind = kinds.number();
    if (kind != kInt64Parameter && kind != kUint64Parameter) fail("k must be an integer");
    kinds.for_each_number(kVarint, [&](uint64_t k) { request.k = static_cast<int64_t>(k); });
  }
}

std::string tensor_heading(const std::string& name, Datatype type, int64_t rows, int64_t width) {
  return protobuf::Writer()
      .bytes(1, name)
      .bytes(2, name_of(type))
      .number(3, rows)
      .number(3, width)
      .message;
}

// The fields that a request to infer and its answer have in common.
enum : uint8_t { kModelName = 1, kModelVersion, kRequestId, kParameters };

}  // namespace

InferRequest parse_grpc_request(std::string_view message) {
  enum : uint8_t { kInputs = 5, kOutputs, kRawInputs };
  InferRequest request;
  std::vector<std::string_view> raw;
  for (FieldReader fields(message); fields.next();) {
    const uint32_t field = fields.number();
    if (field == kModelName) request.model.name = fields.bytes();
    if (field == kModelVersion) request.model.version = fields.bytes();
    if (field == kRequestId) request.set_id(fields.bytes());
    if (field == kParameters) read_parameter(fields.bytes(), request);
    if (field == kInputs) read_input(fields.bytes(), request.add_input());
    if (field == kOutputs) request.add_output().name = bytes_of_field(fields.bytes(), 1);
    if (field == kRawInputs && raw.size() <= kMostTensors) raw.push_back(fields.bytes());
  }
  if (!raw.empty() && raw.size() != request.inputs.size()) {
    fail("raw_input_contents must have an entry for each of the {} inputs", request.inputs.size());
  }
  for (size_t input = 0; input < request.inputs.size(); ++input) {
    if (!raw.empty()) request.inputs[input].set_raw(raw[input]);
    request.inputs[input].finish();
  }
  return request;
}

ModelChoice parse_grpc_model(std::string_view message) {
  return {std::string(bytes_of_field(message, kModelName)),
          std::string(bytes_of_field(message, kModelVersion))};
}

std::string grpc_reply(bool truth) { return protobuf::Writer().number(1, truth ? 1 : 0).message; }

std::string grpc_reply(const ModelMetadata& model) {
  enum : uint8_t { kName = 1, kVersions, kPlatform, kInputs, kOutputs };
  protobuf::Writer reply;
  reply.bytes(kName, model.name).bytes(kPlatform, kServerName);
  for (const std::string& version : model.versions) reply.bytes(kVersions, version);
  for (const auto& [name, type, width] : model.inputs) {
    reply.bytes(kInputs, tensor_heading(name, type, -1, width));
  }
  for (const auto& [name, type, width] : model.outputs) {
    reply.bytes(kOutputs, tensor_heading(name, type, -1, width));
  }
  return reply.message;
}

std::string grpc_reply(const InferRequest& request, const InferResponse& response) {
  enum : uint8_t { kOutputs = 5, kRawOutputs };
  const std::string digest = protobuf::Writer().bytes(kStringParameter, response.digest).message;
  protobuf::Writer reply;
  reply.bytes(kModelName, response.model.name)
      .bytes(kModelVersion, response.model.version)
      .bytes(kRequestId, request.id.value_or(""))
      .bytes(kParameters,
             protobuf::Writer().bytes(kEntryKey, "digest").bytes(kEntryValue, digest).message);
  for (const OutputTensor& output : response.outputs) {
    reply.bytes(kOutputs, tensor_heading(output.name, output.type, output.rows, output.width))
        .bytes(kRawOutputs, output.raw());
  }
  return std::move(reply.message);
}

std::string grpc_server_metadata() {
  return protobuf::Writer().bytes(1, kServerName).bytes(2, SCULL_VERSION).message;
}

}  // namespace scull::serve
