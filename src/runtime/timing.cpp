#include "runtime/timing.h"

#include <algorithm>

#include "compiler/schedule/schedule.h"

namespace surefit {

void add_shares(Work& work, const Kernel& kernel, const std::vector<Slot>& slots) {
  constexpr double kMultiplicationsPerOperation = 8;
  constexpr double kNativeOperationsPerByte = 8;
  const auto points =
      static_cast<double>(kernel.extents[kBatch] * kernel.extents[kRow] * kernel.extents[kColumn]);
  double common = points * (kernel.body.size() - kAxisCount);
  for (const int slot : kernel.outputs) {
    common += kNativeOperationsPerByte * static_cast<double>(slots[slot].type.bytes());
  }
  common = std::max(common, 1.0);
  if (kernel.members.empty()) return work.shares.push_back({kernel.op, nullptr, common});

  const std::size_t first = work.shares.size();
  for (const auto& [op, site] : kernel.members) {
    work.shares.push_back({op, site, common / static_cast<double>(kernel.members.size())});
  }
  if (kernel.kind == Kernel::Kind::Gemm || kernel.kind == Kernel::Kind::LibraryGemm) {
    work.shares[first].cost +=
        points * static_cast<double>(kernel.extents[kK]) / kMultiplicationsPerOperation;
  }
}

KernelLog*& KernelLog::current() {
  thread_local KernelLog* log = nullptr;
  return log;
}

}  // namespace surefit
