#include "scull/models/rank/keys.h"

#include <algorithm>

#include "scull/nn/layers.h"

namespace scull::rank {

std::vector<Key> merged(std::vector<Key> keys, const std::vector<Key>& own) {
  for (const Key& key : own) {
    if (const auto same = std::ranges::find(keys, key.name, &Key::name); same != keys.end()) {
      *same = key;
    } else {
      keys.push_back(key);
    }
  }
  return keys;
}

Key size_key(std::string_view name, std::string_view fallback, double least, double most,
             std::string_view help) {
  return {.name = name,
          .type = Key::Type::kInteger,
          .fallback = fallback,
          .least = least,
          .most = most,
          .help = help};
}

Key real_key(std::string_view name, std::string_view fallback, double least, double most,
             std::string_view help) {
  Key key = size_key(name, fallback, least, most, help);
  key.type = Key::Type::kReal;
  return key;
}

Key share_key(std::string_view name, std::string_view fallback, std::string_view help) {
  return real_key(name, fallback, 0, 0.99, help);
}

Key choice_key(std::string_view name, std::string_view fallback, std::string_view choices,
               std::string_view help) {
  return {.name = name,
          .type = Key::Type::kChoice,
          .fallback = fallback,
          .choices = choices,
          .help = help};
}

Key flag_key(std::string_view name, std::string_view fallback, std::string_view help) {
  return {.name = name, .type = Key::Type::kFlag, .fallback = fallback, .help = help};
}

Key layer_sizes_key(std::string_view name, std::string_view fallback, std::string_view help) {
  Key key = size_key(name, fallback, 1, 100000, help);
  key.type = Key::Type::kIntegers;
  return key;
}

Key hidden_sizes_key(std::string_view fallback) {
  return layer_sizes_key(kHiddenSizes, fallback, "The widths of the hidden layers.");
}

Key table_deviation_key() {
  return real_key(
      kTableDeviation, "", 0, 100,
      "Tables start normal with this deviation. If not given: 0.01 with `data.features`, "
      "and otherwise as in PaddleRec.");
}

Key loss_epsilon_key() {
  return real_key(
      kLossEpsilon, "0.0001", 0, 1,
      "Training descends `-ln(p + epsilon)`, as PaddleRec does, so that a row with huge "
      "numbers cannot drown the rest. 0 gives the exact cross-entropy, as does "
      "`data.features`.");
}

Key dropout_key() {
  return share_key(kDropout, "0",
                   "The share of each hidden layer's units that a training row drops.");
}

std::vector<Key> keys_with(const std::vector<Key>& own) {
  return merged(
      {size_key(kSlots, "27", 2, 2000,
                "The number of id slots, plus one for the label. Unused with `data.features`."),
       size_key(kNumbers, "13", 1, 10000,
                "The number of values in the slot `dense_feature`. Likewise."),
       size_key(kRows, "1000001", 1, 1e11,
                "The rows of the table. Every id must be below it. Likewise."),
       size_key(kWidth, "9", 1, 4096, "The width of an id's vector."), table_deviation_key()},
      own);
}

std::vector<Key> network_keys_with(const std::vector<Key>& own) {
  return merged(
      keys_with({dropout_key(),
                 flag_key(kBatchNorm, "false", "Normalise each hidden layer before its ReLU.")}),
      own);
}

std::vector<Key> keys_without(std::initializer_list<std::string_view> names, std::vector<Key> own) {
  for (const std::string_view name : names)
    own.push_back({.name = name, .role = Key::Role::kNoEffect});
  return own;
}

std::vector<Key> index_keys_with(const std::vector<Key>& own) {
  return keys_without(
      {kSlots, kNumbers, "hyper_parameters.is_sparse"},
      merged({size_key(kRows, "1086460", 1, 1e11,
                       "The largest index. Index 0 stands for a missing value."),
              size_key(kFields, "39", 1, 2000, "The number of indices, and of values, in a row.")},
             own));
}

Key linear_l1_key() {
  return {.name = kLinearL1,
          .type = Key::Type::kReal,
          .fallback = "0.0001",
          .help = "The L1 penalty on the table of the linear term."};
}

Key activation_key(std::string_view fallback) {
  return choice_key(kActivation, fallback, nn::kActivationNames, "The hidden layers' activation.");
}

Key exact_loss_key() {
  Key key = loss_epsilon_key();
  key.fallback = "0";
  key.help = "Training descends `-ln(p + epsilon)`. 0 gives the exact cross-entropy.";
  return key;
}

}  // namespace scull::rank
