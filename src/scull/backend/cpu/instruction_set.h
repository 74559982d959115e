#pragma once

#include <string>

namespace scull::cpu {

/// Applies the environment variable SCULL_MAX_ISA (`avx512`, `avx2` or `sse4`) to every kernel.
/// Call it before any kernel runs.
void limit_instruction_set();

/// The name of the instruction set that the kernels use.
std::string instruction_set();

bool uses_avx512();

}  // namespace scull::cpu
