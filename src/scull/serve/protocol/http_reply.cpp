#include "scull/serve/protocol/http_reply.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "scull/base/json_text.h"

namespace scull::serve {
namespace {

using ReplyJson = nlohmann::ordered_json;

/// Names, ids and reasons need not be UTF-8.
std::string dump(const ReplyJson& value) { return json_text(value); }

/// The rest of the status line, and any headers that go with it.
std::string_view phrase_of(Status status) {
  switch (status) {
    case Status::kOk:
      return "OK";
    case Status::kBadRequest:
      return "Bad Request";
    case Status::kUnauthorized:
      return "Unauthorized\r\nWWW-Authenticate: Bearer";
    case Status::kNotFound:
      return "Not Found";
    case Status::kWrongMethod:
      return "Method Not Allowed";
    case Status::kTimeout:
      return "Request Timeout";
    case Status::kTooLarge:
      return "Content Too Large";
    case Status::kWrongEncoding:
      return "Unsupported Media Type";
    case Status::kHeadTooLarge:
      return "Request Header Fields Too Large";
    case Status::kUnavailable:
      return "Service Unavailable\r\nRetry-After: 1";
    default:
      return "Internal Server Error";
  }
}

ReplyJson entries_as_json(const std::vector<ModelMetadata::Entry>& entries) {
  ReplyJson list = ReplyJson::array();
  for (const auto& [name, type, width] : entries) {
    list.push_back({{"name", name}, {"datatype", name_of(type)}, {"shape", {-1, width}}});
  }
  return list;
}

bool is_binary(const InferRequest& request, const OutputTensor& output) {
  const auto asked = std::ranges::find(request.outputs, output.name, &InferRequest::Output::name);
  return asked == request.outputs.end() ? request.wants_binary
                                        : asked->is_binary.value_or(request.wants_binary);
}

}  // namespace

std::string HttpReply::bytes(bool keeps_alive) const {
  return fmt::format(
      "HTTP/1.1 {} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\n{}Connection: {}\r\n\r\n{}",
      static_cast<int>(status), phrase_of(status), content_type, body.size(),
      json_length ? fmt::format("Inference-Header-Content-Length: {}\r\n", *json_length) : "",
      keeps_alive ? "keep-alive" : "close", body);
}

HttpReply http_reply(const Refusal& refusal) {
  return {refusal.status, dump({{"error", refusal.what()}})};
}

HttpReply http_reply(const ModelMetadata& model) {
  return {.body = dump({{"name", model.name},
                        {"versions", model.versions},
                        {"platform", kServerName},
                        {"inputs", entries_as_json(model.inputs)},
                        {"outputs", entries_as_json(model.outputs)}})};
}

HttpReply http_server_metadata() {
  return {.body = dump({{"name", kServerName},
                        {"version", SCULL_VERSION},
                        {"extensions", ReplyJson::array({kBinaryExtension})}})};
}

// Written as text, since a tree would hold each score as a double and print all of its digits.
HttpReply http_reply(const InferRequest& request, const InferResponse& response) {
  HttpReply reply;
  const auto out = std::back_inserter(reply.body);
  fmt::format_to(out, R"({{"model_name":{},"model_version":{},)", dump(response.model.name),
                 dump(response.model.version));
  if (request.id) fmt::format_to(out, R"("id":{},)", dump(*request.id));
  fmt::format_to(out, R"("parameters":{{"digest":"{}"}},"outputs":[)", response.digest);
  std::optional<std::string> binary;
  for (const OutputTensor& output : response.outputs) {
    fmt::format_to(out, R"({}{{"name":"{}","datatype":"{}","shape":[{},{}],)",
                   &output == response.outputs.data() ? "" : ",", output.name, name_of(output.type),
                   output.rows, output.width);
    if (is_binary(request, output)) {
      const std::string raw = output.raw();
      fmt::format_to(out, R"("parameters":{{"binary_data_size":{}}}}})", raw.size());
      binary = binary.value_or("") + raw;
    } else if (output.type == Datatype::kBytes) {
      fmt::format_to(out, R"("data":{}}})", dump(output.texts));
    } else {
      fmt::format_to(out, R"("data":[{}]}})", fmt::join(output.numbers, ","));
    }
  }
  reply.body += "]}";
  if (!binary) return reply;
  reply.content_type = "application/octet-stream";
  reply.json_length = reply.body.size();
  reply.body += *binary;
  return reply;
}

}  // namespace scull::serve
