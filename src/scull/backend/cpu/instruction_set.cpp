#include "scull/backend/cpu/instruction_set.h"

#include <hwy/targets.h>

#include <cstdlib>

#include "scull/base/error.h"
#include "scull/base/text.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "scull/backend/cpu/instruction_set.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace scull::HWY_NAMESPACE {

int64_t running_target() { return HWY_TARGET; }

}  // namespace scull::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull {

HWY_EXPORT(running_target);

void cpu::limit_instruction_set() {
  const char* variable = std::getenv("SCULL_MAX_ISA");
  const std::string limit = to_lower(variable == nullptr ? "" : variable);
  if (limit.empty() || limit == "avx512") return;
  if (limit != "avx2" && limit != "sse4") {
    fail("SCULL_MAX_ISA must be avx512, avx2 or sse4, but is {}", quote(limit));
  }
  // Highway gives better x86 targets lower bits. Its `DisableTargets` would be undone by any later
  // call of `SupportedTargets`.
  const int64_t better = (limit == "avx2" ? HWY_AVX2 : HWY_SSE4) - 1;
  hwy::SetSupportedTargetsForTest(hwy::SupportedTargets() & ~better);
  setenv("DNNL_MAX_CPU_ISA", limit == "avx2" ? "AVX2" : "SSE41", 1);
}

std::string cpu::instruction_set() {
  return uses_avx512() ? "AVX-512" : hwy::TargetName(HWY_DYNAMIC_DISPATCH(running_target)());
}

bool cpu::uses_avx512() { return HWY_DYNAMIC_DISPATCH(running_target)() < HWY_AVX2; }

}  // namespace scull
#endif
