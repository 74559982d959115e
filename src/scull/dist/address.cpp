#include "scull/dist/address.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>

#include "scull/base/text.h"

namespace scull::dist {

std::string address_of(const std::string& host, int port) {
  return fmt::format("{}:{}", host.find(':') == std::string::npos ? host : "[" + host + "]", port);
}

std::string host_of(const std::string& address) {
  const std::string host = address.substr(0, address.rfind(':'));
  return host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host;
}

int port_of(const std::string& address) {
  const size_t colon = address.rfind(':');
  if (colon == std::string::npos) return 0;
  const int64_t port = parse_integer(address.substr(colon + 1)).value_or(0);
  return port >= 1 && port <= UINT16_MAX ? static_cast<int>(port) : 0;
}

bool is_loopback(const std::string& address) {
  const std::string host = host_of(address);
  in_addr number{};
  if (inet_pton(AF_INET, host.c_str(), &number) == 1) return ntohl(number.s_addr) >> 24 == 127;
  return host == "localhost" || host == "::1";
}

std::string own_host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

}  // namespace scull::dist
