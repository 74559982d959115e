#include "scull/models/own/builder.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "scull/base/text.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/sources.h"
#include "scull/graph/passes/rewrite.h"
#include "scull/models/own/checks.h"
#include "scull/models/own/weights.h"
#include "scull/models/rank/keys.h"

namespace scull::own {
namespace {

using nlohmann::json;

constexpr NodeId kMostNodes = 30'000;

/// The batch shows as -1.
json describe(Value value) {
  json shape = json::array();
  for (const Dim& dim : value.shape()) shape.push_back(dim.is_fixed() ? dim.size : -1);
  return {{"node", value.id()}, {"shape", shape}};
}

/// Also keeps later calls from sizes whose sums would overflow.
void check_sizes(const Call& call, NodeId first) {
  for (NodeId id = first; id < call.graph().size(); ++id) {
    const Shape& shape = call.graph().node(id).type.shape;
    if (product(shape).size > INT32_MAX) {
      call.refuse(fmt::format("a value of {} is too large", to_string(shape)));
    }
  }
}

bool reads_weight(const Graph& graph, const std::string& name) {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (ops::weight_read(graph.node(id)) == name) return true;
  }
  return false;
}

}  // namespace

Builder::Builder(const Settings& settings, Model& model, int64_t list_width)
    : settings_(settings), model_(model), inputs_(settings, model, list_width) {
  if (model.schema.label().task == Task::kMatching) {
    fail("{} needs rows with a label. For rows without one, use two_tower", model.name);
  }
}

json Builder::describe_inputs() const {
  return {{"id_names", inputs_.names(true)},
          {"number_names", inputs_.names(false)},
          {"has_declared_slots", inputs_.has_declared_slots()},
          {"task", kTaskNames[static_cast<size_t>(model_.schema.label().task)]},
          {"outputs", model_.schema.score_width()},
          {"width", settings_.integer(rank::kWidth)}};
}

json Builder::answer(const json& request) {
  try {
    const Call call(request, model_.graph);
    if (is_finished_) call.refuse("the model is complete already");
    if (is_spoilt_) call.refuse("the model cannot be built, since an earlier layer has failed");
    if (model_.graph.size() > kMostNodes) {
      call.refuse(fmt::format("a model may have {} operations", kMostNodes));
    }
    return call.name() == "finish" ? finish(call) : add(call);
  } catch (const InputError& error) {
    return {{"fault", error.what()}};
  }
}

json Builder::add(const Call& call) {
  const NodeId nodes_before = model_.graph.size();
  const size_t weights_before = model_.graph.weights().size();
  const Operator* plain = Registry<Operator>::find(call.name());
  Value result = plain != nullptr ? plain->make(call) : Value();
  is_spoilt_ = true;
  if (!result) {
    const Layer* layer = Registry<Layer>::find(call.name());
    result = with_shared_weights(
        call, [&] { return layer != nullptr ? layer->make(call) : inputs_.answer(call); });
  }
  if (!result) fail("Scull has no operator or layer {}", quote(call.name()));
  check_sizes(call, nodes_before);
  is_spoilt_ = false;

  json answer = describe(result);
  for (const Weight& weight : std::span(model_.graph.weights()).subspan(weights_before)) {
    answer["weights"].push_back(weight.name);
    if (call.name().starts_with("inputs.")) optional_weights_.insert(weight.name);
  }
  return answer;
}

Value Builder::per_row(const Call& call, const char* argument, int64_t width) const {
  const Value value = call.value(argument);
  const Shape wanted{batch_dim(), width};
  if (width == 1 && value.shape() == Shape{batch_dim()}) return ops::reshape(value, wanted);
  if (value.shape() == wanted) return value;
  fail("the {} must be {}, but is {}", argument, to_string(wanted), to_string(value.shape()));
}

json Builder::finish(const Call& call) {
  Graph& graph = model_.graph;
  const Value result = per_row(call, "result", model_.schema.score_width());
  const Value loss = call.has("loss") ? per_row(call, "loss", 1) : Value();
  model_.sums_loss = call.choice("reduction", "mean sum") == "sum";
  is_spoilt_ = true;
  rank::finish(settings_, model_, result);
  if (loss) graph.set_output("objective", with_row_weights(model_, loss));
  graph = rewrite(graph, nullptr);
  for (const std::string& name : idle_weights(graph)) {
    if (optional_weights_.contains(name) && !reads_weight(graph, name)) {
      std::erase_if(graph.weights(), [&](const Weight& weight) { return weight.name == name; });
      continue;
    }
    return {{"fault",
             fmt::format("no gradient of the loss reaches the weight {}. Use the result of this "
                         "call or remove it; or, if that is meant, pass trainable=False",
                         quote(name))},
            {"weight", name}};
  }
  inputs_.bound_ids();
  complete(model_);
  is_finished_ = true;
  return json::object();
}

}  // namespace scull::own
