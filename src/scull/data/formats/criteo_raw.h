#pragma once

#include <array>
#include <cstdint>
#include <string_view>

/// Criteo's logs as published: a label, 13 integers and 26 tokens, separated by tabs.
namespace scull::formats::criteo {

inline constexpr int kNumbers = 13;
inline constexpr int kTokens = 26;

/// Number `index`, from 0, scaled as PaddleRec scales it.
double scale_number(int index, double value);

/// The id of token `index`, from 0. An empty token is hashed like any other.
uint64_t hash_token(int index, std::string_view token, bool python2, int64_t buckets);

}  // namespace scull::formats::criteo
