#include "compiler/schedule/chain_rows.h"

#include <algorithm>
#include <numeric>

namespace surefit {
namespace {

// Bounds the time that a chain takes to compile.
constexpr std::size_t kLongestChain = 16;

/// Whether `index` stays within the kernel's present row of `buffer`.
bool is_in_own_row(const Graph& graph, const Kernel& kernel, int buffer, const Index& index) {
  const std::int64_t width = graph.type(buffer).size() / kernel.extents[kRow];
  if (index.linear_stride(kRow) != width) return false;
  Index within = index;
  std::erase_if(within.terms, [](const Term& term) { return term.source == kRow; });
  return within.lowest() >= 0 && within.highest() < width;
}

bool reads_own_rows(const Graph& graph, const Kernel& kernel, const std::set<int>& buffers) {
  for (const Program* program : {&kernel.left, &kernel.right, &kernel.body}) {
    for (const Instruction& each : program->instructions) {
      if (each.code == Instruction::Code::Load && buffers.contains(each.buffer) &&
          !is_in_own_row(graph, kernel, each.buffer, each.index)) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace

std::vector<std::vector<int>> find_chains(const Graph& graph, const std::vector<Kernel>& kernels,
                                          const std::vector<std::set<int>>& after,
                                          const std::vector<int>& levels, const Target& target) {
  // A variable may be updated in place, which other rows could see too early.
  std::set<int> updates;
  for (const State& state : graph.states) updates.insert(graph.storage(state.after));
  std::vector<int> free(kernels.size());
  std::iota(free.begin(), free.end(), 0);
  std::erase_if(free, [&](int id) {
    const Kernel& kernel = kernels[id];
    const auto is_plain = [&](const Store& store) {
      return !updates.contains(store.buffer) &&
             is_in_own_row(graph, kernel, store.buffer, store.index);
    };
    return (kernel.kind != Kernel::Kind::Loop && kernel.kind != Kernel::Kind::Gemm) ||
           kernel.across_rows || !kernel.overwrites.empty() || !target.chains(kernel.gemm_size()) ||
           !std::ranges::all_of(kernel.body.stores, is_plain);
  });
  std::ranges::stable_sort(free, {}, [&](int id) { return levels[id]; });

  std::vector<std::vector<int>> chains;
  while (!free.empty()) {
    const int first = free.front();
    std::vector<int> chain;
    std::set<int> written;
    const auto is_in_chain = [&](int id) { return std::ranges::count(chain, id) > 0; };
    const auto is_ready = [&](int id) { return is_in_chain(id) || levels[id] < levels[first]; };
    for (const int id : free) {
      const Kernel& kernel = kernels[id];
      if (id != first &&
          (chain.size() == kLongestChain || kernel.extents[kRow] != kernels[first].extents[kRow] ||
           std::ranges::none_of(after[id], is_in_chain) ||
           !std::ranges::all_of(after[id], is_ready) || !reads_own_rows(graph, kernel, written))) {
        continue;
      }
      chain.push_back(id);
      for (const int buffer : kernel.writes()) written.insert(buffer);
    }
    std::erase_if(free, is_in_chain);
    if (chain.size() > 1) chains.push_back(std::move(chain));
  }
  return chains;
}

}  // namespace surefit
