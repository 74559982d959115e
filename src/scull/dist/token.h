#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace scull::dist {

/// From the system's source of randomness. Never 0.
uint64_t random_number();

std::string make_token();
/// In a time that does not tell where they differ.
bool is_same_token(std::string_view given, std::string_view token);

}  // namespace scull::dist
