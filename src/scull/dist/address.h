#pragma once

#include <string>

/// An address is `host:port`, with brackets around an IPv6 host.
namespace scull::dist {

std::string address_of(const std::string& host, int port);
std::string host_of(const std::string& address);
/// 0 unless it has one from 1 to 65535.
int port_of(const std::string& address);
bool is_loopback(const std::string& address);

std::string own_host_name();

}  // namespace scull::dist
