#include "scull/cuda/step_plan.h"

#include <algorithm>
#include <cstring>

#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/sources.h"
#include "scull/graph/passes/rewrite.h"
#include "scull/graph/passes/training_form.h"

namespace scull::gpu {
namespace {

/// The input with a card's share of the batch.
const std::string kShare = "share_of_batch";

/// Adds `kFault`, and makes each card's next state its part of their mean.
Graph for_cards(Graph graph, int cards) {
  const auto zero_or_nan = [](Value x) {
    return ops::reshape(ops::sum(0.0 * x, 0, std::ssize(x.shape())), {1});
  };
  // A score may be infinite.
  graph.set_output(
      kFault, zero_or_nan(ops::concat({ops::flatten_rows(graph.output_value("loss")),
                                       ops::flatten_rows(ops::tanh(graph.output_value("score")))},
                                      1)));
  for (const Weight& weight : graph.weights()) {
    if (cards == 1 || weight.kind != Weight::Kind::kState || weight.is_frozen) continue;
    const std::string name = next_value_name(weight.name);
    graph.set_output(name, graph.output_value(name) * ops::input(graph, kShare, {{1}}));
  }
  std::vector<std::string> names;
  for (const auto& named : graph.outputs()) {
    if (named.first != "objective") names.push_back(named.first);
  }
  return expand_for_card(select_outputs(graph, names));
}

const Node& input_named(const Graph& graph, const std::string& name) {
  NodeId id = 0;
  for (; id < graph.size(); ++id) {
    if (graph.node(id).is("input") && graph.node(id).attributes.text("name") == name) break;
  }
  SCULL_ASSERT(id < graph.size());
  return graph.node(id);
}

}  // namespace

struct StepPlan::Form {
  Graph graph;
  Graph with_ids;  // Which the caller binds too.
  PlanOptions options;
};

std::unique_ptr<StepPlan> StepPlan::make(ResidentWeights& weights, const Graph& model,
                                         const Graph& training,
                                         const std::set<std::string>& columns,
                                         PlanOptions options) {
  Form form{for_cards(training, weights.cards().size())};
  form.with_ids = form.graph;
  const Sizes largest{options.capacity.find(kBatch)->second, options.capacity};
  for (const ResidentGroup& resident : weights.groups()) {
    int64_t ids = 0;
    for (const std::string& name : resident.group.id_inputs) {
      ids += largest.of(ops::input(form.with_ids, name, input_named(model, name).type).shape());
    }
    options.capacity[resident.group.unique_symbol()] =
        std::min(ids, resident.group.tables[0].shape[0].size);
  }
  form.options = std::move(options);
  return std::unique_ptr<StepPlan>(new StepPlan(weights, std::move(form), columns));
}

StepPlan::StepPlan(ResidentWeights& weights, Form form, const std::set<std::string>& columns)
    : CrossingPlan(form.with_ids, form.options.capacity),
      weights_(weights),
      graph_(std::move(form.graph)),
      options_(std::move(form.options)),
      rows_per_card_(ceil_div(most_rows(), weights.cards().size())) {
  bind(kShare, &share_);
  numbers_offset_ = late_.packing.add(sizeof(StepNumbers));
  list_inputs(columns);
  list_ids(form.with_ids, columns);
  list_outputs();
  held_gradients_ = allocate(weights.cards()[0], held_.packing.bytes(), Space::kPinned);
  for (int card = 0; card < weights.cards().size(); ++card) {
    all_gradients_.push_back(ranks_.emplace_back(*this, card).trainer.gradients());
  }
}

StepPlan::Rank::Rank(StepPlan& plan, int number)
    : index(number),
      card(plan.weights_.cards()[number]),
      landings{Parcel(card, plan.early_.packing), Parcel(card, plan.early_.packing)},
      columns(allocate(card, plan.early_.packing.bytes())),
      inputs(card, plan.late_.packing),
      outputs(card, plan.by_row_.packing),
      trainer(plan.weights_, number, plan.graph_, plan.capacity(), plan.ids_on(*this),
              plan.held_names_, places),
      graph(card, plan.graph_, plan.options_),
      programs(card) {
  place_inputs(plan.early_, columns.get(), places);
  place_inputs(plan.late_, inputs.on_card(0), places);
  for (const Entry& entry : plan.by_row_.entries) {
    places.outputs[entry.name] = outputs.on_card<float>(entry.offset);
  }
}

void StepPlan::list_inputs(const std::set<std::string>& columns) {
  std::set<std::string> on_card;
  for (const ResidentGroup& resident : weights_.groups()) {
    const TableGroup& group = resident.group;
    on_card.insert(group.unique_symbol());
    for (const Weight& table : group.tables) on_card.insert(table.name);
    for (const std::string& input : group.id_inputs) on_card.insert(group.index_input(input));
  }
  for (const auto& [symbol, most] : capacity()) {
    if (!follows_batch(symbol) && !on_card.contains(symbol)) add_extent(late_, symbol);
  }
  for (NodeId id = 0; id < graph_.size(); ++id) {
    const Node& node = graph_.node(id);
    if (!node.is("input") || on_card.contains(node.attributes.text("name"))) continue;
    add_input(columns.contains(node.attributes.text("name")) ? early_ : late_, node,
              rows_per_card_);
  }
}

void StepPlan::list_ids(const Graph& with_ids, const std::set<std::string>& columns) {
  for (const ResidentGroup& resident : weights_.groups()) {
    IdList& list = id_lists_.emplace_back();
    list.padding = resident.group.tables[0].padding_id;
    int64_t count = 0;
    for (const std::string& name : resident.group.id_inputs) {
      const Node& node = input_named(with_ids, name);
      list.inputs.push_back({name, product(node.type.shape), 0, &binding(node)});
      count += Sizes{most_rows(), capacity()}.of(node.type.shape);
    }
    // Drawn ids come last, as on the CPU.
    const auto is_column = [&](const Entry& input) { return columns.contains(input.name); };
    list.is_early = std::ranges::stable_partition(list.inputs, is_column).empty();
    list.offset = (list.is_early ? early_ : late_).packing.add(count * int64_t{sizeof(int32_t)});
  }
}

void StepPlan::list_outputs() {
  std::set<std::string> resident{kFault};
  for (const Section& section : weights_.dense()) {
    for (const Weight& weight : section.weights) resident.insert(update_name(weight));
  }
  for (const ResidentGroup& group : weights_.groups()) {
    for (const Weight& table : group.group.tables) resident.insert(update_name(table));
  }
  for (const auto& [name, id] : graph_.outputs()) {
    if (resident.contains(name)) continue;
    const Node& node = graph_.node(id);
    if (follows_batch(symbol_of(node.type.shape))) {
      add_output(by_row_, name, node, rows_per_card_);
      joined_.emplace_back(bytes_of(product(node.type.shape), most_rows()));
    } else {
      add_output(held_, name, node, 0);
      held_names_.push_back(name);
    }
  }
  squares_offset_ = by_row_.packing.add(sizeof(double));
}

std::vector<CardTrainer::Ids> StepPlan::ids_on(const Rank& rank) const {
  std::vector<CardTrainer::Ids> all;
  for (const IdList& list : id_lists_) {
    CardTrainer::Ids& ids = all.emplace_back();
    for (const Entry& input : list.inputs) ids.inputs.emplace_back(input.name, input.count);
    const std::byte* block = list.is_early ? rank.columns.get() : rank.inputs.on_card(0);
    ids.on_card = reinterpret_cast<const int32_t*>(block + list.offset);
  }
  return all;
}

Range StepPlan::rows_of(const Rank& rank, int64_t batch_rows) const {
  return Share{rank.index, weights_.cards().size()}.of(batch_rows);
}

/// From `columns`, or without them from what is bound.
void StepPlan::pack_ids(const IdList& list, int64_t batch_rows, const Columns* columns,
                        Parcel& parcel) const {
  auto* const first = parcel.on_host<int32_t>(list.offset);
  int32_t* next = first;
  const uint64_t padding = list.padding.value_or(UINT64_MAX);
  for (const Entry& input : list.inputs) {
    const auto* ids =
        static_cast<const uint64_t*>(columns != nullptr ? (*columns)(input.name) : *input.source);
    SCULL_ASSERT(ids != nullptr);
    next = std::transform(
        ids, ids + Sizes{batch_rows, capacity()}.of(input.count), next,
        [padding](uint64_t id) { return id == padding ? -1 : static_cast<int32_t>(id); });
  }
  parcel.mark(list.offset, (next - first) * int64_t{sizeof(int32_t)});
}

void StepPlan::send_ahead(int64_t batch_rows, const Columns& columns) {
  landing_ = 1 - landing_;
  for (Rank& rank : ranks_) {
    Parcel& parcel = rank.landings[landing_];
    const Range ours = rows_of(rank, batch_rows);
    for (const Entry& entry : early_.entries) {
      pack_array(entry, columns(entry.name), ours, bytes_of(entry.count, ours.size()), parcel);
    }
    for (const IdList& list : id_lists_) {
      if (list.is_early) pack_ids(list, batch_rows, &columns, parcel);
    }
    parcel.send_beside();
  }
}

void StepPlan::prepare(int64_t step, const std::function<void()>& meanwhile) {
  step_ = step;
  meanwhile_ = &meanwhile;
}

void StepPlan::send_inputs(Rank& rank) {
  const Range ours = rows_of(rank, rows());
  share_ = static_cast<float>(ours.size()) / static_cast<float>(rows());
  *rank.inputs.on_host<StepNumbers>(numbers_offset_) = weights_.numbers_of(step_);
  rank.inputs.mark(numbers_offset_, sizeof(StepNumbers));
  pack(late_, ours, rank.inputs);
  for (const IdList& list : id_lists_) {
    if (!list.is_early) pack_ids(list, rows(), nullptr, rank.inputs);
  }
  rank.inputs.send();
  rank.card.enqueue(
      Copy{rank.columns.get(), rank.landings[landing_].on_card(0), early_.packing.bytes()});
}

void StepPlan::enqueue(Rank& rank, int stages) {
  const bool has_gradients = (stages & kGradients) != 0;
  rank.programs.enqueue({has_gradients ? rows() : 0, stages}, [&] {
    Commands commands;
    if (has_gradients) {
      const Range ours = rows_of(rank, rows());
      rank.trainer.write_pull(rows(), ours, rank.places, commands);
      if (ours.size() > 0) {
        rank.graph.write(ours.size(), rank.places, commands);
      } else {
        commands.emplace_back(Fill{rank.trainer.gradients(), 0,
                                   rank.trainer.gradient_count() * int64_t{sizeof(float)}});
      }
    }
    auto* squares = rank.outputs.on_card<double>(squares_offset_);
    if ((stages & kSquares) != 0) rank.trainer.write_sum_of_squares(squares, commands);
    if ((stages & kUpdate) != 0) {
      rank.trainer.write_update(squares, rank.inputs.on_card<StepNumbers>(numbers_offset_),
                                commands);
    }
    return commands;
  });
}

void StepPlan::fetch_outputs(Rank& rank) {
  for (const Entry& entry : by_row_.entries) {
    rank.outputs.mark(entry.offset, bytes_of(entry.count, rows_of(rank, rows()).size()));
  }
  rank.outputs.mark(squares_offset_, sizeof(double));
  rank.outputs.fetch();
  if (rank.index > 0) return;
  for (const Entry& entry : held_.entries) {
    rank.card.enqueue(Copy{held_gradients_.get() + entry.offset, rank.places.outputs.at(entry.name),
                           bytes_of(entry.count, 0)});
  }
}

void StepPlan::join_outputs() {
  for (size_t output = 0; output < joined_.size(); ++output) {
    const Entry& entry = by_row_.entries[output];
    for (const Rank& rank : ranks_) {
      const Range ours = rows_of(rank, rows());
      std::copy_n(rank.outputs.on_host(entry.offset), bytes_of(entry.count, ours.size()),
                  joined_[output].begin() + bytes_of(entry.count, ours.begin));
    }
  }
}

void StepPlan::run() {
  Cards& cards = weights_.cards();
  cards.wait();  // For columns that were sent since the last run.
  const int rest = kSquares | (held_.entries.empty() ? kUpdate : 0);
  for (Rank& rank : ranks_) {
    send_inputs(rank);
    enqueue(rank, cards.size() == 1 ? kGradients | rest : kGradients);
  }
  if (cards.size() > 1) {
    cards.ring().sum(all_gradients_, ranks_[0].trainer.gradient_count());
    for (Rank& rank : ranks_) enqueue(rank, rest);
  }
  for (Rank& rank : ranks_) fetch_outputs(rank);
  (*meanwhile_)();
  cards.wait();
  join_outputs();
}

const void* StepPlan::output(const std::string& name) const {
  for (size_t index = 0; index < joined_.size(); ++index) {
    if (by_row_.entries[index].name == name) return joined_[index].data();
  }
  const auto held = std::ranges::find(held_.entries, name, &Entry::name);
  return held == held_.entries.end() ? nullptr : held_gradients_.get() + held->offset;
}

double StepPlan::squares() const { return *ranks_[0].outputs.on_host<double>(squares_offset_); }

void StepPlan::finish(double all_squares) {
  if (!std::isfinite(all_squares)) return;
  if (!held_.entries.empty()) {
    for (Rank& rank : ranks_) {
      *rank.outputs.on_host<double>(squares_offset_) = all_squares;
      rank.outputs.mark(squares_offset_, sizeof(double));
      rank.outputs.send();
      enqueue(rank, kUpdate);
    }
  }
  weights_.count_step();
}

}  // namespace scull::gpu
