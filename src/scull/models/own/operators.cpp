// The calls of python/scull/ops.py.

#include <algorithm>

#include "scull/graph/ops/elementwise.h"
#include "scull/graph/ops/exponential.h"
#include "scull/graph/ops/indexing.h"
#include "scull/graph/ops/layout.h"
#include "scull/graph/ops/products.h"
#include "scull/graph/ops/recurrent.h"
#include "scull/graph/ops/reduce.h"
#include "scull/graph/ops/sequence.h"
#include "scull/graph/ops/softmax.h"
#include "scull/graph/ops/unit_axes.h"
#include "scull/models/own/call.h"
#include "scull/nn/layers.h"

namespace scull::own {
namespace {

constexpr int64_t kLongestAxis = INT32_MAX;

template <Value (*kMake)(Value)>
Value unary(const Call& call) {
  return kMake(call.value("x"));
}

template <Value (*kMake)(Value, Value)>
Value binary(const Call& call) {
  const Value a = call.value("a");
  return kMake(a, call.value("b"));
}

/// Broadcasting lines shapes up from the right, which is easy to forget.
template <Value (*kMake)(Value, Value)>
Value arithmetic(const Call& call) {
  const Value a = call.value("a");
  const Value b = call.value("b");
  const Shape& shorter = (a.shape().size() < b.shape().size() ? a : b).shape();
  if (a.shape().size() != b.shape().size() && !shorter[0].is_fixed()) {
    call.refuse(fmt::format("the batches of {} and {} do not line up. Use unsqueeze on the shorter",
                            to_string(a.shape()), to_string(b.shape())));
  }
  return kMake(a, b);
}

/// A first -1 takes up the batch, with whatever is left over. One other -1 is worked out.
Value reshape(const Call& call) {
  constexpr size_t kMostDimensions = 8;
  const Value x = call.value("x");
  const std::vector<int64_t> sizes = call.integers("shape", -1, kLongestAxis);
  if (sizes.empty() || sizes.size() > kMostDimensions || std::ranges::count(sizes, 0) > 0) {
    call.refuse("the shape needs 1 to 8 sizes, none of them 0");
  }
  const Dim elements = product(x.shape());
  if (!elements.is_fixed() && sizes[0] != -1) {
    call.refuse(fmt::format("the batch of {} stays first, so the shape must start with -1",
                            to_string(x.shape())));
  }
  Shape shape;
  for (const int64_t size : sizes) shape.emplace_back(std::abs(size));
  shape[0].symbol = elements.symbol;
  const auto open = std::ranges::find(sizes.rbegin(), sizes.rend(), -1);
  if (std::ranges::count(sizes, -1) > (elements.is_fixed() ? 1 : 2)) {
    call.refuse("only one size besides the batch may be -1");
  }
  if (open != sizes.rend()) {
    const int64_t known = product(shape).size;
    shape[sizes.rend() - open - 1].size = std::max<int64_t>(elements.size / known, 1);
  }
  return ops::reshape(x, shape);
}

Value matmul(const Call& call) {
  const Value a = call.value("a");
  const Value b = call.value("b");
  if (a.shape().size() != 3) return ops::matmul(a, b);
  return b.shape().size() == 2 ? ops::project_positions(a, b, {}) : ops::batched_matmul(a, b);
}

Value slice(const Call& call) {
  const Value x = call.value("x");
  const int64_t axis = call.axis(x);
  const int64_t begin = call.integer("begin", 0, kLongestAxis);
  return ops::slice(x, axis, begin, call.integer("end", 0, kLongestAxis));
}

Value take(const Call& call) {
  const Value x = call.value("x");
  const int64_t axis = call.axis(x);
  return ops::take(x, axis, call.integers("positions", 0, x.size(axis) - 1));
}

Value pad(const Call& call) {
  const Value x = call.value("x");
  const int64_t axis = call.axis(x);
  return ops::pad(x, axis, call.integer("before", 0), call.integer("after", 0), call.real("fill"));
}

Value concat(const Call& call) {
  const std::vector<Value> parts = call.values("parts");
  return ops::concat(parts, call.axis(parts[0]));
}

template <Value (*kMake)(Value, int64_t)>
Value along_axis(const Call& call) {
  const Value x = call.value("x");
  return kMake(x, call.axis(x));
}

Value cosine(const Call& call) {
  const Value a = call.value("a", 2);
  const Value b = call.value("b", 2);
  if (a.shape() != b.shape()) {
    call.refuse(fmt::format("the shapes must be equal; it received {} and {}", to_string(a.shape()),
                            to_string(b.shape())));
  }
  return ops::cosine(a, b);
}

Value dropout(const Call& call) {
  const Value x = call.value("x");
  const double rate = call.real("rate", 0, 0.99);
  return nn::dropout(call.layer_name(), x, rate);
}

Value activate(const Call& call) {
  const std::string name = call.choice("activation", nn::kActivationNames);
  return nn::activate(call.value("x"), nn::activation_named(name));
}

const Registration<Operator> kOperators{
    {"add", arithmetic<operator+ >},
    {"subtract", arithmetic<operator- >},
    {"multiply", arithmetic<operator*>},
    {"scale", [](const Call& call) { return call.real("factor") * call.value("x"); }},
    {"shift", [](const Call& call) { return call.value("x") + call.real("offset"); }},
    {"power", [](const Call& call) { return ops::power(call.value("x"), call.real("exponent")); }},
    {"scale_gradient",
     [](const Call& call) { return ops::scale_gradient(call.value("x"), call.real("factor")); }},
    {"activate", activate},
    {"exp", unary<ops::exp>},
    {"log", unary<ops::log>},
    {"softmax", unary<ops::softmax>},
    {"log_softmax", unary<ops::log_softmax>},
    {"keep_where_positive", binary<ops::keep_where_positive>},
    {"logistic_loss", binary<ops::logistic_loss>},
    {"one_hot",
     [](const Call& call) { return ops::one_hot(call.value("x"), call.integer("count")); }},
    {"reshape", reshape},
    {"unsqueeze",
     [](const Call& call) { return ops::unsqueeze(call.value("x"), call.integer("axis", 0)); }},
    {"squeeze", along_axis<ops::squeeze>},
    {"swap_axes", along_axis<ops::swap_axes>},
    {"sum", along_axis<ops::sum>},
    {"concat", concat},
    {"slice", slice},
    {"take", take},
    {"pad", pad},
    {"matmul", matmul},
    {"cosine", cosine},
    {"unit_rows", [](const Call& call) { return ops::unit_rows(call.value("x", 2)); }},
    {"sum_over_time", binary<ops::sum_over_time>},
    {"max_over_time", binary<ops::max_over_time>},
    {"dropout", dropout},
};

}  // namespace
}  // namespace scull::own
