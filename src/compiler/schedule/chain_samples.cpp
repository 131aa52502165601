#include "compiler/schedule/chain_samples.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

#include "compiler/sizes.h"

namespace surefit {
namespace {

using std::int64_t;

// A piece of one buffer should be no larger than the first, and must not be larger than the second.
constexpr int64_t kCachedPiece = 128 << 10, kLargestPiece = 8 << 20;
// What a chain leaves for later kernels is all in memory at its end. That may be so many bytes, or
// so many times the largest of those buffers.
constexpr int64_t kMostKeptBytes = 64 << 20, kMostKeptBuffers = 4;

/// The most equal parts of `axis` for which each stays within the same part of a buffer.
int64_t atoms_of(const Index& index, Axis axis, int64_t elements) {
  for (const Term& term : index.terms) {
    if (term.source != axis || term.divisor * term.count != term.extent ||
        term.stride * term.count != elements) {
      continue;
    }
    if (index.lowest() >= 0 && index.highest() < elements) return term.count;
  }
  return 1;
}

/// What a chain's kernels ask of it, and allow.
struct Needs {
  int64_t atoms = 1, most_pieces = 1, threads = 1;
  double cycles = 0;
  int64_t largest = 0;                 ///< The bytes of the largest buffer that it cuts.
  int64_t kept = 0, largest_kept = 0;  ///< Of the buffers that a kernel outside it will read.

  Needs with(const Needs& other) const {
    return {std::gcd(atoms, other.atoms),
            std::min(most_pieces, other.most_pieces),
            std::max(threads, other.threads),
            cycles + other.cycles,
            std::max(largest, other.largest),
            kept + other.kept,
            std::max(largest_kept, other.largest_kept)};
  }

  int64_t pieces_for_caches() const { return std::min(atoms, ceil_div(largest, kCachedPiece)); }

  bool can_be_met() const {
    const int64_t most = std::min(atoms, most_pieces);
    const bool is_balanced = 20 * atoms >= 17 * round_up(atoms, threads);
    return most > 1 && most >= threads && is_balanced && largest <= most * kLargestPiece &&
           kept <= std::max(kMostKeptBytes, kMostKeptBuffers * largest_kept);
  }
};

class ChainFinder {
 public:
  ChainFinder(const Graph& graph, const std::vector<Kernel>& kernels, const ChainTarget& target)
      : graph_(graph),
        target_(target),
        reads_(kernels.size()),
        writers_(graph.values.size()),
        groups_(kernels.size()) {
    // A variable may be updated in place, which other pieces could see too early.
    std::vector<bool> is_update(graph.values.size());
    for (const State& state : graph.states) is_update[graph.storage(state.after)] = true;
    for (int id = 0; id < std::ssize(kernels); ++id) {
      Group& group = groups_[id] = {.kernels = {id}, .needs = survey(kernels[id], id), .heir = id};
      for (const int buffer : kernels[id].writes()) {
        writers_[buffer].push_back(id);
        if (is_update[buffer]) group.needs.atoms = 1;
      }
      if (!kernels[id].overwrites.empty() || !group.needs.can_be_met()) group.needs.atoms = 1;
    }
    note_what_is_kept();
  }

  /// Puts a kernel in the chain of the last that it waits for, if it can, and otherwise after that.
  void place(int id, std::vector<int> earlier) {
    for (int& each : earlier) each = group_of(each);
    std::ranges::sort(earlier, std::greater(), [&](int each) {
      return std::pair{groups_[each].level, each};
    });
    earlier.erase(std::unique(earlier.begin(), earlier.end()), earlier.end());
    Group& own = groups_[id];
    if (!earlier.empty()) own.level = groups_[earlier[0]].level;
    std::optional<Needs> with_last = own.needs;
    for (const int other : earlier) {
      if (with_last && groups_[other].level == own.level) with_last = joined(*with_last, id, other);
    }
    if (!with_last) ++own.level;
    for (const int other : earlier) {
      // A group that nothing else waits for can be put off until this kernel's level.
      Group& group = groups_[other];
      const std::optional<Needs> needs = group.level == own.level || !group.is_awaited
                                             ? joined(own.needs, id, other)
                                             : std::nullopt;
      if (!needs && group.level < own.level) {
        group.is_awaited = true;
        continue;
      }
      own.needs = needs.value_or(own.needs.with(group.needs));
      own.is_awaited = own.is_awaited || group.is_awaited;
      if (own.kernels.size() < group.kernels.size()) std::swap(own.kernels, group.kernels);
      own.kernels.insert(own.kernels.end(), group.kernels.begin(), group.kernels.end());
      group.kernels.clear();
      group.heir = id;
    }
  }

  std::vector<std::vector<int>> finish(std::vector<Kernel>& kernels) {
    std::vector<std::vector<int>> chains;
    for (Group& group : groups_) {
      if (group.kernels.size() < 2) continue;
      const Pieces pieces{group.needs.atoms, count_pieces(group.needs)};
      if (pieces.count < 2) continue;
      for (const int id : group.kernels) kernels[id].pieces = pieces;
      chains.push_back(std::move(group.kernels));
    }
    return chains;
  }

 private:
  /// Kernels on one level. Each kernel starts one, which takes in earlier ones.
  struct Group {
    std::vector<int> kernels;
    Needs needs;
    int heir = -1;
    int level = 0;
    bool is_awaited = false;  ///< By a kernel on a later level.
  };

  int64_t bytes_of(int buffer) const { return static_cast<int64_t>(graph_.type(buffer).bytes()); }

  /// Also notes, for each buffer that the kernel reads, the atoms within which it does so.
  Needs survey(const Kernel& kernel, int id) {
    const ChainFit fit = target_.fit_of(kernel);
    Needs needs{fit.atoms, fit.most_pieces,
                std::min(target_.threads(), target_.tasks_for(fit.cycles)), fit.cycles};
    const Axis axis = kernel.extents[kBatch] > 1 ? kBatch : kRow;
    const auto read = [&](int buffer, int64_t atoms) {
      reads_[id][buffer] = std::gcd(reads_[id][buffer], atoms);
      if (atoms > 1) needs.largest = std::max(needs.largest, bytes_of(buffer));
    };
    for (const Program* program : {&kernel.left, &kernel.right, &kernel.body}) {
      for (const Instruction& each : program->instructions) {
        if (each.code == Instruction::Code::Load)
          read(each.buffer, atoms_of(each.index, axis, elements_of(graph_, each.buffer)));
      }
    }
    for (int i = 0; i < std::ssize(kernel.inputs); ++i)
      read(kernel.inputs[i], i == fit.whole_input ? 1 : fit.atoms);
    for (const Store& store : kernel.body.stores) {
      needs.atoms =
          std::gcd(needs.atoms, atoms_of(store.index, axis, elements_of(graph_, store.buffer)));
    }
    for (const int buffer : kernel.writes())
      needs.largest = std::max(needs.largest, bytes_of(buffer));
    return needs;
  }

  void note_what_is_kept() {
    std::vector<bool> is_kept(writers_.size());
    for (std::size_t id = 0; id < reads_.size(); ++id) {
      for (const auto& [buffer, atoms] : reads_[id]) {
        if (std::gcd(atoms, groups_[id].needs.atoms) > 1 || writers_[buffer].empty() ||
            is_kept[buffer]) {
          continue;
        }
        is_kept[buffer] = true;
        Needs& needs = groups_[writers_[buffer][0]].needs;
        needs.kept += bytes_of(buffer);
        needs.largest_kept = std::max(needs.largest_kept, bytes_of(buffer));
      }
    }
  }

  int group_of(int id) {
    int group = id;
    while (groups_[group].heir != group) group = groups_[group].heir;
    while (id != group) id = std::exchange(groups_[id].heir, group);
    return group;
  }

  /// The needs of kernel `id`'s chain with group `other` in it, if that can be.
  std::optional<Needs> joined(const Needs& own, int id, int other) {
    Needs needs = own.with(groups_[other].needs);
    for (const auto& [buffer, atoms] : reads_[id]) {
      if (std::ranges::any_of(writers_[buffer], [&](int each) { return group_of(each) == other; }))
        needs.atoms = std::gcd(needs.atoms, atoms);
    }
    // Kernels that want few pieces stay apart from those that want many.
    const auto is_content = [&](const Needs& part) {
      constexpr int64_t kManyPieces = 16;
      const int64_t wanted =
          std::min({part.pieces_for_caches(), part.most_pieces, 2 * kManyPieces});
      const int64_t most = std::min(needs.atoms, needs.most_pieces);
      return wanted <= 2 * most || part.largest <= most * 4 * kCachedPiece;
    };
    const bool suits = needs.can_be_met() && is_content(own) && is_content(groups_[other].needs);
    return suits ? std::optional(needs) : std::nullopt;
  }

  int64_t count_pieces(const Needs& needs) const {
    const int64_t threads = target_.threads();
    int64_t count = std::max(needs.pieces_for_caches(), target_.tasks_for(needs.cycles));
    count = std::min(count, needs.most_pieces);
    if (count > threads) count = round_up(count, threads);
    if (count >= needs.atoms) return needs.atoms;
    // Pieces of one atom and of two would load the threads unevenly.
    const int64_t each = needs.atoms / count;
    return each < 4 && count > threads ? ceil_div(needs.atoms, each) : count;
  }

  const Graph& graph_;
  const ChainTarget& target_;
  std::vector<std::map<int, int64_t>> reads_;  // By kernel: atoms by buffer.
  std::vector<std::vector<int>> writers_;      // By buffer.
  std::vector<Group> groups_;
};

}  // namespace

std::vector<std::vector<int>> find_sample_chains(const Graph& graph, std::vector<Kernel>& kernels,
                                                 KernelOrder& order, const ChainTarget& target) {
  if (kernels.size() < 2) return {};
  const std::vector<int>& levels = order.levels();
  const auto position = [&](int id) { return std::pair{levels[id], id}; };
  std::vector<int> ids(kernels.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::sort(ids, {}, position);
  ChainFinder finder(graph, kernels, target);
  for (const int id : ids) finder.place(id, order.awaited_by(id));
  std::vector<std::vector<int>> chains = finder.finish(kernels);
  for (std::vector<int>& chain : chains) std::ranges::sort(chain, {}, position);
  return chains;
}

}  // namespace surefit
