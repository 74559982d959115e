#include <algorithm>
#include <ranges>

#include "scull/backend/cpu/memory_layout.h"
#include "scull/backend/cpu/pack_tokens.h"
#include "scull/backend/cpu/pack_weights.h"
#include "scull/backend/cpu/schedule.h"
#include "scull/backend/cpu/token_offsets.h"
#include "scull/backend/cpu/vector_ops.h"
#include "scull/backend/plan.h"
#include "scull/base/stopwatch.h"
#include "scull/graph/ops/sources.h"
#include "scull/graph/passes/fold_numbers.h"
#include "scull/graph/passes/fuse_linear.h"
#include "scull/graph/passes/rewrite.h"

namespace scull {
namespace cpu {
namespace {

using Scope = Placement::Scope;

bool has_kernel(const Op& op) { return Registry<KernelMaker>::find(op.name) != nullptr; }

Graph with_fusions(const Graph& expanded, const PlanOptions& options) {
  const bool packs = options.constant_parameters && options.precision == Precision::kFloat32;
  return packs ? pack_weights(fuse_linear(fold_numbers(expanded))) : fuse_linear(expanded);
}

bool has_node(const Graph& graph, std::string_view name) {
  return std::ranges::any_of(std::views::iota(NodeId{0}, graph.size()),
                             [&](NodeId id) { return graph.node(id).is(name); });
}

PackedGraph for_kernels(const Graph& graph, const PlanOptions& options) {
  // A cubic's composition takes its value from its slopes for next to nothing.
  const auto is_kept = [has_slopes = has_node(graph, "cubic_slopes")](const Op& op) {
    return has_kernel(op) && !(has_slopes && op.name == "cubic");
  };
  std::optional<PackedGraph> packed =
      pack_tokens(with_fusions(expand_fused(graph, is_kept), options));
  if (packed) return std::move(*packed);
  const auto takes_padding = [&](const Op& op) { return is_kept(op) && !is_token_operator(op); };
  PackedGraph padded;
  padded.graph = with_fusions(expand_fused(graph, takes_padding), options);
  return padded;
}

class CpuPlan final : public Plan {
 public:
  CpuPlan(const Graph& graph, const PlanOptions& options, ThreadTeam& team)
      : Plan(graph, options.capacity),
        packed_(for_kernels(graph, options)),
        graph_(packed_.graph),
        tokens_(packed_.masks, options, team),
        team_(team),
        profile_(options.profile),
        workers_(team.size()) {
    SCULL_ASSERT(options.precision != Precision::kFloat64);
    if (options.capacity.contains(kBatch)) batch_rows_ = &extent(std::string(kBatch));
    make_kernels(options);
    PlanOptions with_tokens = options;
    with_tokens.capacity = tokens_.capacity();
    schedule_ = make_schedule(graph_, kernels_, with_tokens, team.size());
    layout_ = lay_out_memory(graph_, schedule_, with_tokens.capacity, team.size());
    allocate();
  }

  void run() override {
    for (NodeId id = 0; id < graph_.size(); ++id) {
      if (bindings_[id] != nullptr) SCULL_ASSERT(*bindings_[id] != nullptr);
    }
    tokens_.update([this](const Node& node) { return binding(node); },
                   [this](const std::string& symbol) { return extent(symbol); });
    for (const Stage& stage : schedule_.stages) {
      if (stage.by_rows) {
        team_.run([&](Share share) { run_row_stage(stage, share.index); });
      } else if (has_work(stage)) {
        team_.run([&](Share share) { run_split_stage(stage, share); });
      }
    }
    constants_ready_ = true;
  }

  const void* output(const std::string& name) const override {
    const auto found = graph_.outputs().find(name);
    return found == graph_.outputs().end() ? nullptr : address(found->second, workers_[0], {});
  }

  std::vector<OperatorTime> profile() const override {
    std::vector<OperatorTime> times;
    for (NodeId id = 0; profile_ && id < graph_.size(); ++id) {
      if (!kernels_[id].run) continue;
      const Node& node = graph_.node(id);
      OperatorTime time{fmt::format("{} {} -> {}", node.op->name,
                                    to_string(graph_.node(node.inputs[0]).type.shape),
                                    to_string(node.type.shape))};
      for (const Worker& worker : workers_) time.seconds += worker.seconds[id];
      times.push_back(std::move(time));
    }
    return times;
  }

 private:
  struct alignas(kCacheLine) Worker {
    Buffer values;
    Buffer scratch;
    Buffer inputs;  // The pointers of the current call.
    std::vector<double> seconds;
  };

  /// The rows that a call covers, and the first row of the tile that they lie in.
  struct Window {
    Range rows;
    int64_t tile_begin = 0;
  };

  void make_kernels(const PlanOptions& options) {
    const bool bfloat16 = options.precision == Precision::kBfloat16;
    const auto count = [this](const Dim& dim) {
      if (const int64_t* offsets = tokens_.of(dim.symbol)) {
        return Count{.size = dim.size, .token_offsets = offsets};
      }
      const bool is_other = !dim.is_fixed() && dim.symbol != kBatch;
      return Count{dim.size, dim.symbol == kBatch, is_other ? &extent(dim.symbol) : nullptr};
    };
    kernels_.resize(graph_.size());
    bindings_.resize(graph_.size());
    token_offsets_.resize(graph_.size());
    for (NodeId id = 0; id < graph_.size(); ++id) {
      const Node& node = graph_.node(id);
      if (ops::is_bound(node)) {
        bindings_[id] = &binding(node);
        continue;
      }
      SCULL_ASSERT(has_kernel(*node.op));
      token_offsets_[id] = tokens_.of(symbol_of(node.type.shape));
      kernels_[id] = Registry<KernelMaker>::find(node.op->name)
                         ->make({graph_, node, bfloat16, count, options.constant_parameters});
    }
  }

  void allocate() {
    int64_t scratch_floats = 0;
    size_t most_inputs = 0;
    for (NodeId id = 0; id < graph_.size(); ++id) {
      scratch_floats = std::max(scratch_floats, kernels_[id].scratch_floats);
      most_inputs = std::max(most_inputs, graph_.node(id).inputs.size());
    }
    shared_ = Buffer(layout_.shared_bytes);
    for (Worker& worker : workers_) {
      worker.values = Buffer(layout_.thread_bytes);
      worker.scratch = Buffer(scratch_floats * int64_t{sizeof(float)});
      worker.inputs = Buffer(static_cast<int64_t>(most_inputs * sizeof(void*)));
      worker.seconds.resize(graph_.size());
    }
  }

  int64_t batch_rows() const { return batch_rows_ == nullptr ? 0 : *batch_rows_; }
  int row_threads() const { return threads_for_rows(batch_rows(), team_.size()); }
  bool is_due(NodeId id) const { return !constants_ready_ || !schedule_.constant[id]; }

  bool has_work(const Stage& stage) const {
    return (!stage.merges.empty() && row_threads() > 1) ||
           std::ranges::any_of(stage.nodes, [this](NodeId id) { return is_due(id); });
  }

  float* own_address(NodeId id, const Worker& worker, const Window& window) const {
    const Placement& placement = layout_.placements[id];
    std::byte* base = placement.scope == Scope::kShared ? shared_.data() : worker.values.data();
    const auto first_line = [offsets = token_offsets_[id]](int64_t row) {
      return offsets == nullptr ? row : offsets[row];
    };
    int64_t line = first_line(window.rows.begin);
    if (placement.scope == Scope::kTile) line -= first_line(window.tile_begin);
    if (placement.scope == Scope::kStrip) line = 0;
    return reinterpret_cast<float*>(base + placement.offset + line * placement.row_bytes);
  }

  const void* address(NodeId id, const Worker& worker, const Window& window) const {
    const Placement& placement = layout_.placements[id];
    if (placement.scope != Scope::kBound) return own_address(id, worker, window);
    return static_cast<const std::byte*>(*bindings_[schedule_.owner[id]]) +
           window.rows.begin * placement.row_bytes;
  }

  float* sum_of_thread(NodeId id, int thread) const {
    const Placement& placement = layout_.placements[id];
    const int64_t offset = thread == 0
                               ? placement.offset
                               : placement.copies_offset + (thread - 1) * placement.copy_bytes;
    return reinterpret_cast<float*>(shared_.data() + offset);
  }

  void invoke(NodeId id, Worker& worker, const Window& window, Call call) const {
    const auto** inputs = worker.inputs.as<const void*>();
    call.inputs = inputs;
    for (const NodeId input : graph_.node(id).inputs) *inputs++ = address(input, worker, window);
    call.batch_rows = window.rows.size();
    call.first_row = window.rows.begin;
    call.scratch = worker.scratch.as<float>();
    if (!profile_) return kernels_[id].run(call);
    const Stopwatch stopwatch;
    kernels_[id].run(call);
    worker.seconds[id] += stopwatch.seconds();
  }

  void run_row_stage(const Stage& stage, int thread) {
    if (thread >= row_threads()) return;
    const Range ours = Share{thread, row_threads()}.of(batch_rows());
    Worker& worker = workers_[thread];
    const int64_t strip_rows = layout_.strip_rows[&stage - schedule_.stages.data()];
    const auto run_nodes = [&](Range positions, const Window& window) {
      for (int64_t position = positions.begin; position < positions.end; ++position) {
        const NodeId id = stage.nodes[position];
        const bool is_sum = layout_.placements[id].copy_bytes > 0;
        invoke(id, worker, window,
               {.out = is_sum ? sum_of_thread(id, thread) : own_address(id, worker, window),
                .accumulate = is_sum && window.rows.begin > ours.begin});
      }
    };
    for (int64_t begin = ours.begin; begin < ours.end;) {
      const Range most{begin, std::min(begin + layout_.tile_rows, ours.end)};
      const Window tile{tokens_.first_part(most, layout_.tile_tokens), begin};
      run_nodes({0, stage.strip_nodes.begin}, tile);
      for (int64_t row = begin; row < tile.rows.end; row += strip_rows) {
        run_nodes(stage.strip_nodes, {{row, std::min(row + strip_rows, tile.rows.end)}, begin});
      }
      run_nodes({stage.strip_nodes.end, std::ssize(stage.nodes)}, tile);
      begin = tile.rows.end;
    }
  }

  void run_split_stage(const Stage& stage, Share share) {
    Worker& worker = workers_[share.index];
    for (const NodeId id : stage.merges) {
      const Range ours =
          share.of(layout_.placements[id].copy_bytes / int64_t{sizeof(float)}, kLineFloats);
      float* total = sum_of_thread(id, 0) + ours.begin;
      for (int thread = 1; thread < row_threads(); ++thread) {
        vector_ops().binary(BinaryOp::kAdd, {.inner = ours.size()}, {total},
                            {sum_of_thread(id, thread) + ours.begin}, total);
      }
    }
    const Window everything{{0, batch_rows()}};
    for (const NodeId id : stage.nodes) {
      if (!is_due(id)) continue;
      invoke(id, worker, everything, {.out = own_address(id, worker, everything), .share = share});
    }
  }

  PackedGraph packed_;
  const Graph& graph_;
  TokenOffsets tokens_;
  ThreadTeam& team_;
  bool profile_;
  bool constants_ready_ = false;
  const int64_t* batch_rows_ = nullptr;
  std::vector<Kernel> kernels_;
  std::vector<const void* const*> bindings_;   // Null for a node that is computed.
  std::vector<const int64_t*> token_offsets_;  // Null for a node that is not packed.
  Schedule schedule_;
  MemoryLayout layout_;
  Buffer shared_;
  std::vector<Worker> workers_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(ThreadTeam& team) : team_(team) {}

  std::unique_ptr<Plan> compile(const Graph& graph, const PlanOptions& options) override {
    return std::make_unique<CpuPlan>(graph, options, team_);
  }

 private:
  ThreadTeam& team_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Backend> make_cpu_backend(ThreadTeam& team) {
  return std::make_unique<cpu::CpuBackend>(team);
}

}  // namespace scull
