#include "scull/serve/protocol/http_request.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <memory>

#include "scull/base/text.h"
#include "scull/serve/protocol/json_request.h"

namespace scull::serve {
namespace {

std::string without_escapes(std::string_view segment) {
  std::string plain;
  for (size_t at = 0; at < segment.size(); ++at) {
    auto byte = static_cast<uint8_t>(segment[at]);
    if (byte == '%' && at + 2 < segment.size()) {
      const char* digits = &segment[at + 1];
      const bool is_escape = std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
      if (!is_escape) byte = '%';
      at += is_escape ? 2 : 0;
    }
    plain.push_back(static_cast<char>(byte));
  }
  return plain;
}

std::optional<Route> route_of(std::string_view path) {
  if (path == "/v2") return Route{Operation::kServerMetadata};
  if (path == "/v2/health/live") return Route{Operation::kServerLive};
  if (path == "/v2/health/ready") return Route{Operation::kServerReady};
  if (path == "/metrics") return Route{Operation::kMetrics};
  constexpr std::string_view kModels = "/v2/models/";
  if (!path.starts_with(kModels)) return std::nullopt;
  const std::vector<std::string_view> words = split(path.substr(kModels.size()), '/');
  Route route{Operation::kModelMetadata, {without_escapes(words[0])}};
  size_t next = 1;
  if (words.size() >= 3 && words[1] == "versions") {
    route.model.version = without_escapes(words[2]);
    next = 3;
  }
  if (words.size() == next) return route;
  if (words.size() > next + 1 || (words[next] != "ready" && words[next] != "infer")) {
    return std::nullopt;
  }
  route.operation = words[next] == "ready" ? Operation::kModelReady : Operation::kInfer;
  return route;
}

std::string inflated(const std::string& bytes, int64_t most_bytes) {
  constexpr int kEitherFraming = 32;
  z_stream stream{};
  if (inflateInit2(&stream, MAX_WBITS + kEitherFraming) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ending(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream.avail_in = static_cast<uInt>(bytes.size());
  std::string plain;
  std::array<char, 1 << 14> piece{};
  for (int status = Z_OK; status != Z_STREAM_END;) {
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = piece.size();
    status = inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END) fail("the compressed body is damaged");
    plain.append(piece.data(), piece.size() - stream.avail_out);
    if (std::ssize(plain) > most_bytes) {
      refuse(Status::kTooLarge, "the body unpacks to more than the limit of {} bytes", most_bytes);
    }
  }
  return plain;
}

}  // namespace

Route parse_route(std::string_view method, std::string_view target) {
  std::string_view path = target.substr(0, target.find('?'));
  if (path.ends_with('/')) path.remove_suffix(1);
  const std::optional<Route> route = route_of(path);
  if (!route) {
    refuse(Status::kNotFound,
           "there is no route {}. Try GET /v2/models/NAME for a model's inputs, POST "
           "/v2/models/NAME/infer for its scores, or GET /v2, /v2/health/live, /v2/health/ready or "
           "/metrics",
           quote(target));
  }
  const std::string_view needed = route->operation == Operation::kInfer ? "POST" : "GET";
  if (method != needed) refuse(Status::kWrongMethod, "{} takes only {}", quote(path), needed);
  return *route;
}

InferRequest parse_http_request(const HttpBody& body, int64_t most_bytes) {
  std::string_view bytes = body.bytes;
  std::string plain;
  if (const std::string encoding = to_lower(body.encoding);
      encoding == "gzip" || encoding == "deflate") {
    bytes = plain = inflated(body.bytes, most_bytes);
  } else if (!encoding.empty() && encoding != "identity") {
    refuse(Status::kWrongEncoding, "the encoding {} is neither gzip nor deflate", quote(encoding));
  }
  if (body.json_length.empty()) return parse_json_request(bytes, "");
  const int64_t length = parse_integer(body.json_length).value_or(-1);
  if (length < 0 || length > std::ssize(bytes)) {
    fail("Inference-Header-Content-Length is {}, and the body has {} bytes",
         quote(body.json_length), bytes.size());
  }
  return parse_json_request(bytes.substr(0, length), bytes.substr(length));
}

}  // namespace scull::serve
