#include "scull/verify/half_precision.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <set>

#include "scull/base/error.h"
#include "scull/base/half.h"
#include "scull/base/text.h"

namespace scull::verify {
namespace {

using onnx::Constant;
using onnx::DataType;
using onnx::Network;
using onnx::Operation;

/// It is 1 once it has been rounded.
constexpr float kProbe = 1 + 0x1p-13F;

float round_to_half(float value) { return from_half(to_half(value)); }

bool is_one_of(const Operation& operation, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, operation.op) > 0;
}

bool only_rearranges(const Operation& operation) {
  return is_one_of(operation,
                   {"Reshape", "Squeeze", "Unsqueeze", "Flatten", "Transpose", "Identity"});
}

/// Whether float16 operands give a float16 result.
bool is_exact(const Operation& operation) {
  return only_rearranges(operation) ||
         is_one_of(operation, {"Concat", "Slice", "Relu", "Neg", "Where", "Expand", "Tile"});
}

/// The reals that only serve to make an index, such as a bucket's. Rounded, it could leave its
/// table.
std::set<std::string> parts_of_indices(const Network& network) {
  std::set<std::string> parts;
  for (const Operation& operation : std::views::reverse(network.operations)) {
    const DataType type = network.types.at(operation.output);
    if ((operation.op == "Cast" && type == DataType::kInt64) ||
        (type == DataType::kFloat && parts.contains(operation.output))) {
      parts.insert(operation.inputs.begin(), operation.inputs.end());
    }
  }
  return parts;
}

/// Appends to a network, under names of a form that the exporter never makes.
class Appender {
 public:
  explicit Appender(Network& network) : network_(network) {}

  std::string add(std::string op, std::vector<std::string> inputs,
                  Operation::Attributes attributes = {}, DataType type = DataType::kFloat) {
    std::string name = declare(type);
    network_.operations.push_back({std::move(op), std::move(inputs), name, std::move(attributes)});
    return name;
  }

  std::string add(Constant constant) {
    std::string name = declare(constant.type);
    network_.constants[name] = std::move(constant);
    return name;
  }

  std::string rounded(const std::string& name) {
    const auto cast = [&](const std::string& from, DataType to) {
      return add("Cast", {from}, {{"to", static_cast<int64_t>(to)}}, to);
    };
    return cast(cast(name, DataType::kFloat16), DataType::kFloat);
  }

  /// The largest magnitude, of shape [1].
  std::string peak(const std::string& name) {
    if (flat_.empty()) flat_ = add(Constant::of<int64_t>(DataType::kInt64, {1}, std::array{-1L}));
    return add("ReduceMax", {add("Abs", {add("Reshape", {name, flat_})})},
               {{"axes", std::vector<int64_t>{0}}});
  }

 private:
  std::string declare(DataType type) {
    std::string name = fmt::format("half:{}", network_.types.size());
    network_.types[name] = type;
    return name;
  }

  Network& network_;
  std::string flat_;
};

}  // namespace

HalfSimulation::HalfSimulation(Network& network, bool watches_ranges) {
  const std::vector<Operation> operations = network.operations;
  const std::set<std::string> exact = parts_of_indices(network);
  if (!watches_ranges) network.operations.clear();
  Appender appender(network);
  const auto needs_rounding = [&](const std::string& name) {
    return !name.empty() && !exact.contains(name) && network.types.at(name) == DataType::kFloat;
  };
  std::vector<std::string> peaks{appender.rounded(
      appender.add(Constant::of<float>(DataType::kFloat, {1}, std::array{kProbe})))};
  const auto watch = [&](const std::string& name, std::string description) {
    if (!watches_ranges) return;
    peaks.push_back(appender.peak(name));
    watched_.push_back({std::move(description)});
  };

  std::map<std::string, std::string> twins;
  const auto twin_of = [&](const std::string& name) {
    if (twins.contains(name)) return twins[name];
    if (!needs_rounding(name) || !network.constants.contains(name)) return name;
    const Constant& constant = network.constants.at(name);
    std::vector<float> values = constant.values<float>();
    float peak = 0;
    for (float& value : values) {
      peak = std::max(peak, std::abs(value));
      value = round_to_half(value);
    }
    if (watches_ranges) constants_.push_back({"the constant " + quote(name), peak});
    return twins[name] = appender.add(Constant::of<float>(constant.type, constant.shape, values));
  };
  for (const onnx::Port& input : network.inputs) {
    if (!needs_rounding(input.name)) continue;
    twins[input.name] = appender.rounded(input.name);
    watch(input.name, "the input " + quote(input.name));
  }
  for (const Operation& operation : operations) {
    std::vector<std::string> inputs = operation.inputs;
    // Of a table, only the rows that are read need rounding.
    const bool reads_table = operation.op == "Gather" && network.constants.contains(inputs[0]);
    for (std::string& input : std::span(inputs).subspan(reads_table ? 1 : 0))
      input = twin_of(input);
    const std::string& name = operation.output;
    twins[name] = appender.add(operation.op, inputs, operation.attributes, network.types.at(name));
    if (!needs_rounding(name)) continue;
    if (!is_exact(operation)) twins[name] = appender.rounded(twins[name]);
    if (!only_rearranges(operation)) {
      watch(name, fmt::format("the result {} of a {}", quote(name), operation.op));
    }
  }

  network.outputs.resize(1);
  network.outputs[0].name = twin_of(network.outputs[0].name);
  const std::string all_peaks = appender.add("Concat", peaks, {{"axis", int64_t{0}}});
  network.outputs.push_back({all_peaks, DataType::kFloat, {std::ssize(peaks)}});
  network.metadata.clear();
}

void HalfSimulation::observe(std::span<const float> watched) {
  const size_t width = watched_.size() + 1;
  SCULL_ASSERT(watched.size() % width == 0);
  for (; !watched.empty(); watched = watched.subspan(width)) {
    if (watched[0] != round_to_half(kProbe)) {
      fail<Error>(
          "this ONNX Runtime leaves out casts to float16, so that type cannot be simulated. "
          "Install a later one");
    }
    for (size_t index = 0; index < watched_.size(); ++index) {
      watched_[index].peak = std::max(watched_[index].peak, watched[index + 1]);
    }
  }
}

std::vector<Overflow> HalfSimulation::overflows() const {
  std::vector<Overflow> all = constants_;
  all.insert(all.end(), watched_.begin(), watched_.end());
  std::erase_if(all, [](const Overflow& one) { return std::isfinite(round_to_half(one.peak)); });
  return all;
}

}  // namespace scull::verify
