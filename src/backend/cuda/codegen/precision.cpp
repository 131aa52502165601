#include "backend/cuda/codegen/precision.h"

#include <algorithm>

#include "core/errors.h"

namespace surefit::cuda {
namespace {

constexpr int kFirstWithBFloat16 = 80;

bool multiplies_bfloat16(const Kernel& kernel) {
  const Program& left = kernel.left;
  return left.result >= 0 && left[left.result].dtype == DType::BFloat16;
}

}  // namespace

void require_precision(const Schedule& schedule, const Card& card) {
  if (card.architecture() >= kFirstWithBFloat16) return;
  for (const Wave& wave : schedule.waves) {
    if (std::ranges::none_of(wave, multiplies_bfloat16)) continue;
    fail<DeviceError>(
        "this GPU has no bfloat16 arithmetic: its compute capability is {}.{}, and mixed_bfloat16 "
        "needs 8.0 or more; use the dtype policy \"float32\", or the CPU",
        card.architecture() / 10, card.architecture() % 10);
  }
}

}  // namespace surefit::cuda
