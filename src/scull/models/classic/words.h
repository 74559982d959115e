#pragma once

#include <vector>

#include "scull/models/model.h"
#include "scull/nn/transformer.h"

/// What the networks that read a text share.
namespace scull::classic {

inline constexpr std::string_view kWordWidth = "hyper_parameters.emb_dim";
inline constexpr std::string_view kLstmSizes = "hyper_parameters.lstm_sizes";
inline constexpr std::string_view kBothWays = "hyper_parameters.bidirectional";

/// Further outputs, for `decode`. The encoder's vectors, [batch, length * width]; the logarithm of
/// each number's probability to follow the target, in which 0 ends it; and the same for each word's
/// tag before the CRF, [batch, length * numbers].
inline const std::string kMemoryOutput = "memory";
inline const std::string kNextOutput = "next";
inline const std::string kEmissionsOutput = "emissions";
/// The CRF's weight, by the earlier tag and the later. A text starts from the number 0.
inline const std::string kTransitions = "transitions";

/// The width of a word's vector and the rate of dropout, and then `own`.
std::vector<Key> word_keys(std::string_view usual_width, const std::vector<Key>& own);
std::vector<Key> lstm_keys(std::string_view usual_sizes, std::string_view reads_both_ways);

/// The vectors of the model's text, which is its one feature beside any target. Their table starts
/// with that deviation.
nn::Tokens read_words(const Settings& settings, Model& model, double deviation);

/// The last states of `nn::stacked_lstm` over those.
nn::Tokens read_with_lstm(const Settings& settings, Model& model);

/// Throws an `InputError` unless the model has that task.
const Feature& target_of(const Model& model, Task task);

/// From each row's loss and objective for its whole target, of that many items.
void sequence_head(Model& model, Value loss, Value objective, Value items);

}  // namespace scull::classic
