#include "scull/backend/cpu/instruction_set.h"

#include <hwy/targets.h>

#include <cstdlib>

#include "scull/base/error.h"
#include "scull/base/text.h"

namespace scull::cpu {

void limit_instruction_set() {
  const char* variable = std::getenv("SCULL_MAX_ISA");
  const std::string limit = to_lower(variable == nullptr ? "" : variable);
  if (limit.empty() || limit == "avx512") return;
  if (limit != "avx2" && limit != "sse4") {
    fail("SCULL_MAX_ISA must be avx512, avx2 or sse4, but is {}", quote(limit));
  }
  // Highway gives better x86 targets lower bits.
  hwy::DisableTargets((limit == "avx2" ? HWY_AVX2 : HWY_SSE4) - 1);
  setenv("DNNL_MAX_CPU_ISA", limit == "avx2" ? "AVX2" : "SSE41", 1);
}

std::string instruction_set() {
  const int64_t best = hwy::SupportedAndGeneratedTargets().front();
  return best < HWY_AVX2 ? "AVX-512" : hwy::TargetName(best);
}

}  // namespace scull::cpu
