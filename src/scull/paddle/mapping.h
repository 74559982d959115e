#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "scull/base/registry.h"
#include "scull/models/model.h"

namespace scull::paddle {

/// A tensor's names in Paddle. An eager run saves it under the attributes that lead to it, as
/// `dnn.linear_0.weight`. Everything else has the variable's name, as `linear_2.w_0`, where the
/// number counts the layers of that kind in the order in which the process made them.
struct Name {
  /// Empty for a model that has no eager form.
  std::string eager;
  /// What follows the layer; or all of the variable's name, if there is no `kind`.
  std::string variable;
  std::string kind;
  /// Among the model's layers of that kind. The numbers in a file may start anywhere and have gaps.
  int64_t position = 0;
  /// The numbers have no gaps but for layers that an export has dropped, and `position` counts
  /// those.
  bool counts_dropped = false;
};

/// A layer of Paddle's. Without a `kind`, its code has named it `variable`.
struct Layer {
  Name name;

  Name part(std::string_view eager, std::string_view variable) const;
  Name weight() const { return part("weight", "w_0"); }
  Name bias() const { return part("bias", "b_0"); }
};

inline Name variable_named(std::string variable, std::string eager = "") {
  return {std::move(eager), std::move(variable)};
}
inline Layer layer_named(std::string name) { return {variable_named(std::move(name))}; }

struct Axis {
  int64_t size = 1;
  /// The keys under `hyper_parameters` that decide the size, with spaces between; for messages.
  std::string_view keys;
};

/// A tensor that a weight is made from. Dimensions of size 1 may come and go.
struct Source {
  Name name;
  std::vector<Axis> shape;
};

/// In row-major order.
using Values = std::vector<double>;
using Conversion = std::function<Values(std::span<const Values> sources)>;

struct Recipe {
  std::string weight;
  std::vector<Source> sources;
  /// Null for a plain copy, which is made a few rows at a time.
  Conversion convert;
};

/// Of each of the matrices of [rows, columns] that `values` holds.
Values transposed(const Values& values, int64_t rows, int64_t columns);

/// The sources' matrices of [rows, columns], each beside the one before.
Conversion side_by_side(int64_t rows, int64_t columns);

/// Says how a model's weights are made from PaddleRec's. A model's function asks for Paddle's
/// layers in the order in which PaddleRec's code makes them.
class Mapping {
 public:
  /// `settings` are those that shape the weights, as text. Both must outlive it.
  Mapping(const Model& model, const std::map<std::string, std::string>& settings)
      : model_(model), settings_(settings) {}

  /// Of a key under `hyper_parameters`; empty if the model has no such key.
  std::string setting(std::string_view key) const;
  bool is_18() const { return setting("form") == "1.8"; }
  const std::vector<Weight>& weights() const { return model_.graph.weights(); }
  bool has(const std::string& weight) const;
  int64_t size(const std::string& weight, size_t axis) const;
  /// The names `prefix.0`, `prefix.1` and so on, as far as the model has a weight of that name with
  /// the `suffix`.
  std::vector<std::string> numbered(std::string_view prefix,
                                    std::string_view suffix = ".weight") const;

  /// For a model with layers that nothing reads, after its first.
  void expect_dropped_layers() { counts_dropped_ = true; }

  /// Each of these is Paddle's next of its kind.
  Layer layer(const std::string& kind, std::string eager = "");
  Layer linear(std::string eager = "") {
    return layer(is_18() ? "fc" : "linear", std::move(eager));
  }
  Name table(std::string eager = "") { return layer("embedding", std::move(eager)).weight(); }
  Name parameter(std::string eager = "");

  /// `keys` has those of each axis of the weight.
  void copy(const std::string& weight, Name name, std::initializer_list<std::string_view> keys);
  void copy_transposed(const std::string& weight, Name name, std::string_view input_keys,
                       std::string_view output_keys);
  void derive(const std::string& weight, std::vector<Source> sources, Conversion convert);
  void set(const std::string& weight, Values values);
  /// The layer `name`, with its bias if it has one. If it is normalised, that is Paddle's next
  /// layer of `norm_kind`, which an eager run calls `eager_norm`.
  void dense(const std::string& name, const Layer& from, std::string_view input_keys,
             std::string_view output_keys, std::string eager_norm = "",
             const std::string& norm_kind = "batch_norm");
  /// `prefix.0` and all after it, from the next linear layers: `eager_prefix` and a number.
  void dense_layers(std::string_view prefix, std::string_view eager_prefix,
                    std::string_view input_keys, std::string_view size_keys);
  /// The GRU `name`, from one of Paddle 2 with one layer.
  void gru(const std::string& name, const Layer& from, std::string_view input_keys,
           std::string_view state_keys);

  /// For tensors that PaddleRec saves and no score depends on, or saves twice, which only a file
  /// straight from an eager run tells. Names may be shell patterns.
  void pass_over(Name name, std::string_view reason) {
    unused_.emplace_back(std::move(name), reason);
  }
  /// Throws an `InputError`.
  [[noreturn]] void refuse(std::string_view reason) const;

  const std::vector<Recipe>& recipes() const { return recipes_; }
  const std::vector<std::pair<Name, std::string_view>>& unused() const { return unused_; }

 private:
  const Model& model_;
  const std::map<std::string, std::string>& settings_;
  std::map<std::string, int64_t> counts_;  // Of layers, by kind.
  bool counts_dropped_ = false;
  std::vector<Recipe> recipes_;
  std::vector<std::pair<Name, std::string_view>> unused_;
};

/// The files in `mappings/` register one for each model that PaddleRec has.
struct ModelMapping {
  std::string_view name;
  void (*describe)(Mapping& mapping);
};

/// For a user's model, whose layers must have the names that they have in Paddle.
void describe_by_names(Mapping& mapping);

}  // namespace scull::paddle
