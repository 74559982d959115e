#pragma once

#include <span>
#include <string>
#include <vector>

#include "scull/onnx/network.h"

namespace scull::verify {

struct Overflow {
  /// Such as `the input 'price'`.
  std::string tensor;
  float peak = 0;
};

/// Runs a network as a float16 device would: inputs, constants and each operator's result are
/// rounded to float16, while sums within an operator stay float32.
class HalfSimulation {
 public:
  /// Turns `network` into the simulation, whose outputs are the scores and what `observe` takes.
  /// With `watches_ranges`, a float32 twin runs beside it, so that one overflow hides no other.
  HalfSimulation(onnx::Network& network, bool watches_ranges);

  /// Takes the second output, of one or more calls. Throws an `Error` if the runtime has optimised
  /// the rounding away.
  void observe(std::span<const float> watched);

  /// The watched tensors that have been out of float16's range, in the order of the graph. Those
  /// that only rearrange another tensor are not watched.
  std::vector<Overflow> overflows() const;

 private:
  std::vector<Overflow> constants_;
  std::vector<Overflow> watched_;
};

}  // namespace scull::verify
