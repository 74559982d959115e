#include "scull/models/own/weights.h"

#include <algorithm>
#include <utility>

#include "scull/base/text.h"
#include "scull/nn/layers.h"

namespace scull::own {
namespace {

/// From the arguments `kind` and `scale`. Some kinds go by the weight's inputs and outputs.
Initializer initializer_of(const Call& call, const char* kind, const char* scale,
                           const Shape& shape) {
  const std::string name = call.choice(
      kind, "constant uniform normal truncated_normal lecun_normal xavier_normal xavier_uniform");
  if (name == "constant") return Initializer::constant(call.real(scale));
  const double size = call.real(scale, 0);
  if (name == "uniform") return Initializer::uniform(size);
  if (name == "normal") return Initializer::normal(size);
  if (name == "truncated_normal") return Initializer::truncated_normal(size);
  nn::DenseStyle style{.gain = size};
  if (name == "xavier_normal") style.draw = nn::Draw::kXavierNormal;
  if (name == "xavier_uniform") style.draw = nn::Draw::kXavierUniform;
  return style.initializer(product(shape, 0, shape.size() - 1).size, shape.back().size);
}

void apply_options(const Call& call, Weight& weight) {
  if (product(weight.shape).size > 10 * kMostRows) {
    call.refuse(fmt::format("a weight of {} is too large", to_string(weight.shape)));
  }
  if (call.has("trainable")) weight.is_frozen = !call.flag("trainable");
  if (weight.kind == Weight::Kind::kState) return;
  if (weight.kind == Weight::Kind::kBias) {
    const bool is_of_norm = weight.name.ends_with(".scale") || weight.name.ends_with(".shift");
    if (is_of_norm || !call.has("bias_init")) return;
    weight.initializer = initializer_of(call, "bias_init", "bias_init_scale", weight.shape);
    return;
  }
  if (call.has("init"))
    weight.initializer = initializer_of(call, "init", "init_scale", weight.shape);
  if (call.has("l1")) weight.penalty.l1 = call.real("l1", 0);
  if (call.has("l2")) weight.penalty.l2 = call.real("l2", 0);
}

std::string describe(const Weight& weight) {
  if (weight.kind != Weight::Kind::kTable) {
    return fmt::format("{} {}", weight.kind == Weight::Kind::kDense ? "a weight of" : "a vector of",
                       to_string(weight.shape));
  }
  if (weight.growth) return fmt::format("a table of width {}", weight.shape[1].size);
  std::string text = "a table of " + to_string(weight.shape);
  if (weight.padding_id == UINT64_MAX) return text + " for lists";
  return weight.padding_id ? fmt::format("{} with the padding id {}", text, *weight.padding_id)
                           : text;
}

/// Puts the earlier weights back, in front of those that are new.
void merge(const Call& call, std::vector<Weight> earlier) {
  std::vector<Weight>& weights = call.graph().weights();
  for (Weight& weight : std::exchange(weights, std::move(earlier))) {
    const auto same = std::ranges::find(weights, weight.name, &Weight::name);
    if (same == weights.end()) {
      apply_options(call, weight);
      weights.push_back(std::move(weight));
    } else if (same->kind != weight.kind || same->shape != weight.shape ||
               same->padding_id != weight.padding_id) {
      call.refuse(fmt::format(
          "it needs {} to be {}, and an earlier call made that {}. Layers of one name share their "
          "weights, so give this one another name",
          quote(weight.name), describe(weight), describe(*same)));
    } else if (weight.kind == Weight::Kind::kState) {
      call.refuse(fmt::format("{} is in use, and a batch norm cannot be shared. Use layer_norm",
                              quote(weight.name)));
    }
  }
}

}  // namespace

Value with_shared_weights(const Call& call, const std::function<Value()>& make) {
  std::vector<Weight> earlier = std::exchange(call.graph().weights(), {});
  Value result;
  try {
    result = make();
  } catch (const InputError&) {
    // A shared weight that does not fit is the better explanation.
    merge(call, std::move(earlier));
    throw;
  }
  merge(call, std::move(earlier));
  return result;
}

}  // namespace scull::own
