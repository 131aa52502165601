#include <fmt/format.h>

#include <array>
#include <map>
#include <numeric>

#include "compiler/schedule/regions.h"
#include "compiler/schedule/schedule.h"

namespace surefit {

std::string to_string(const Schedule& schedule) {
  static constexpr std::array kRoles{"argument", "variable",  "constant",
                                     "result",   "temporary", "local"};
  std::string text;
  for (std::size_t id = 0; id < schedule.slots.size(); ++id) {
    const Slot& slot = schedule.slots[id];
    text += fmt::format("  b{} : {} {}", id, kRoles[static_cast<std::size_t>(slot.role)],
                        to_string(slot.type));
    text += slot.role == Slot::Role::Temporary
                ? fmt::format(" at {} in block {}\n", slot.offset, slot.index)
                : "\n";
  }
  std::map<std::size_t, std::string> headings;
  for_each_region(schedule.regions, [&](const Region& region) {
    for (std::size_t i = 0; i < region.blocks.size(); ++i) {
      const auto [begin, end] = region.blocks[i].stages;
      if (begin == end) continue;
      const std::string when =
          region.kind == Region::Kind::Repeat  ? fmt::format("{} times", region.count)
          : region.kind == Region::Kind::While ? fmt::format("while b{}", region.selector)
                                               : fmt::format("if b{} is {}", region.selector, i);
      headings[begin] += fmt::format("  {}, stages {} to {}:\n", when, begin, end - 1);
    }
  });
  if (schedule.closing_stages > 0)
    headings[schedule.stages.size() - schedule.closing_stages] += "  closing:\n";
  std::size_t kernels = 0;
  for (std::size_t stage = 0; stage < schedule.stages.size(); ++stage) {
    text += headings[stage];
    text += fmt::format("  stage {}{}\n", stage,
                        continues_chains(schedule.stages[stage]) ? ", chained" : "");
    for (const Kernel& kernel : schedule.stages[stage]) {
      if (kernel.pieces.count > 0)
        text += fmt::format("    in chain {}, of {} pieces\n", kernel.chain, kernel.pieces.count);
      text += to_string(kernel);
    }
    kernels += schedule.stages[stage].size();
  }
  return text + fmt::format("  {} kernels in {} stages, {} bytes of temporaries\n", kernels,
                            schedule.stages.size(),
                            std::accumulate(schedule.blocks.begin(), schedule.blocks.end(),
                                            std::size_t{0}));
}

}  // namespace surefit
