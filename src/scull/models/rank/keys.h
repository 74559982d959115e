#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "scull/config/key.h"

/// How models declare their keys, and the keys that several of them share.
namespace scull::rank {

inline constexpr std::string_view kSlots = "hyper_parameters.sparse_inputs_slots";
inline constexpr std::string_view kNumbers = "hyper_parameters.dense_input_dim";
inline constexpr std::string_view kRows = "hyper_parameters.sparse_feature_number";
inline constexpr std::string_view kWidth = "hyper_parameters.sparse_feature_dim";
inline constexpr std::string_view kTableDeviation = "hyper_parameters.table_init_deviation";
inline constexpr std::string_view kHiddenSizes = "hyper_parameters.fc_sizes";
inline constexpr std::string_view kDropout = "hyper_parameters.dropout";
inline constexpr std::string_view kBatchNorm = "hyper_parameters.batch_norm";
inline constexpr std::string_view kLossEpsilon = "hyper_parameters.loss_epsilon";
inline constexpr std::string_view kFields = "hyper_parameters.num_field";
inline constexpr std::string_view kLinearL1 = "hyper_parameters.reg";
inline constexpr std::string_view kActivation = "hyper_parameters.act";

Key size_key(std::string_view name, std::string_view fallback, double least, double most,
             std::string_view help);
Key real_key(std::string_view name, std::string_view fallback, double least, double most,
             std::string_view help);
/// A real from 0 to 0.99, such as a rate of dropout.
Key share_key(std::string_view name, std::string_view fallback, std::string_view help);
Key choice_key(std::string_view name, std::string_view fallback, std::string_view choices,
               std::string_view help);
Key flag_key(std::string_view name, std::string_view fallback, std::string_view help);
/// A key for the widths of a network's layers.
Key layer_sizes_key(std::string_view name, std::string_view fallback, std::string_view help);

Key hidden_sizes_key(std::string_view fallback = "[512, 256, 128, 32]");
Key table_deviation_key();
/// For models whose numbers' weights start at 1. Criteo's numbers are not clipped, so single rows
/// start with logits in the millions, and the exact cross-entropy would let them drown all others.
Key loss_epsilon_key();

/// `keys`, and then `own`, which replace their namesakes.
std::vector<Key> merged(std::vector<Key> keys, const std::vector<Key>& own);
/// The keys that size Criteo's slots and the tables, merged with `own`.
std::vector<Key> keys_with(const std::vector<Key>& own);
/// The same, with `kDropout` and `kBatchNorm`.
std::vector<Key> network_keys_with(const std::vector<Key>& own);
Key dropout_key();

// For the 1.8 forms.

/// `own`, and then the named keys as ones without effect.
std::vector<Key> keys_without(std::initializer_list<std::string_view> names,
                              std::vector<Key> own = {});
/// The keys of `IndexInputs`, in place of those of Criteo's slots, and then `own`.
std::vector<Key> index_keys_with(const std::vector<Key>& own);
Key linear_l1_key();
Key activation_key(std::string_view fallback = "none");
/// `kLossEpsilon` at 0: no weight starts at 1, and no number is huge.
Key exact_loss_key();

}  // namespace scull::rank
