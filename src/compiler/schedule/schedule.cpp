#include "compiler/schedule/schedule.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <unordered_map>
#include <utility>

#include "compiler/schedule/chain_rows.h"
#include "compiler/schedule/regions.h"
#include "ir/subgraph.h"

namespace surefit {
namespace {

using Code = Instruction::Code;

constexpr OpDef kCopy{"copy", OpKind::Elementwise, same_as_input, no_gradient, ScalarOp::Cast};

// A variable up to this size is worth copying to save a stage.
constexpr std::size_t kSmallBytes = 4096;

Slot::Role role_of(Value::Origin origin) {
  switch (origin) {
    case Value::Origin::Argument: return Slot::Role::Argument;
    case Value::Origin::State: return Slot::Role::State;
    case Value::Origin::Constant: return Slot::Role::Constant;
    case Value::Origin::Node: break;
  }
  return Slot::Role::Temporary;
}

/// Whether `kernel` reads of `old` only the element that it then stores to `updated`.
bool can_overwrite(const Kernel& kernel, int old, int updated) {
  const std::vector<Store>& stores = kernel.body.stores;
  const auto store = std::find_if(stores.begin(), stores.end(),
                                  [&](const Store& each) { return each.buffer == updated; });
  std::size_t reads = 0;
  Kernel::visit_reads(kernel, [&](int buffer) { reads += buffer == old ? 1 : 0; });
  if (store == stores.end() || reads != 1) return reads == 0;
  return std::any_of(kernel.body.instructions.begin(), kernel.body.instructions.end(),
                     [&](const Instruction& each) {
                       return each.code == Code::Load && each.buffer == old &&
                              each.index == store->index;
                     });
}

class Scheduler {
 public:
  Scheduler(const Graph& graph, std::vector<Kernel> kernels)
      : graph_(graph),
        kernels_(std::move(kernels)),
        after_(kernels_.size()),
        writer_(graph.values.size(), -1),
        readers_(graph.values.size()) {
    for (const Value& value : graph.values)
      slots_.push_back({value.type, role_of(value.origin), value.index});
    std::multimap<int, int> margins;  // A padded buffer's further writers.
    for (int kernel = 0; kernel < std::ssize(kernels_); ++kernel) {
      for (const int buffer : kernels_[kernel].writes()) {
        if (writer_[buffer] < 0) {
          writer_[buffer] = kernel;
        } else {
          margins.emplace(buffer, kernel);
        }
      }
    }
    for (int kernel = 0; kernel < std::ssize(kernels_); ++kernel) {
      std::vector<int> needed = kernels_[kernel].reads();
      for (const Kernel::Overwrite& each : kernels_[kernel].overwrites)
        needed.push_back(each.whole);
      for (const int buffer : needed) {
        if (writer_[buffer] == kernel) continue;
        readers_[buffer].push_back(kernel);
        if (writer_[buffer] >= 0) after_[kernel].insert(writer_[buffer]);
        for (auto [each, end] = margins.equal_range(buffer); each != end; ++each)
          after_[kernel].insert(each->second);
      }
    }
    // Any earlier, the padded buffer would hold its memory for longer.
    for (const auto& [padded_buffer, kernel] : margins)
      after_[kernel] = after_[writer_[padded_buffer]];
    first_writer_ = writer_;
    for (const auto& [padded_buffer, kernel] : margins) first_writer_[padded_buffer] = -1;
  }

  /// A chain's first kernel waits for all that the others wait for, and they get its level.
  void chain_rows(const Target& target) {
    for (const std::vector<int>& chain : find_chains(graph_, kernels_, after_, levels(), target)) {
      for (int chain_position = 0; chain_position < std::ssize(chain); ++chain_position) {
        kernels_[chain[chain_position]].chain = chain[0];
        kernels_[chain[chain_position]].chain_position = chain_position;
        if (chain_position == 0) continue;
        for (const int earlier : std::exchange(after_[chain[chain_position]], {chain[0]})) {
          if (kernels_[earlier].chain != chain[0]) after_[chain[0]].insert(earlier);
        }
      }
    }
  }

  Schedule run(bool merge) {
    resolve_overwrites();
    std::vector<State> updates = graph_.states;
    std::erase_if(updates, [&](const State& state) {
      return !state.changes() || graph_.type(state.before).size() == 0;
    });
    const auto small = std::stable_partition(
        updates.begin(), updates.end(),
        [&](const State& state) { return graph_.type(state.before).bytes() > kSmallBytes; });
    for (auto state = updates.begin(); state != updates.end(); ++state) {
      const int updated = graph_.storage(state->after);
      if (renamed(updated) == state->before) continue;
      if (merge && state >= small && !overwritten_.contains(state->before))
        spare_last_stage(state->before, writer_[updated]);
      write_back(state->before, updated);
    }
    if (merge) align_loops();
    for (Kernel& kernel : kernels_) rename(kernel, [&](int buffer) { return renamed(buffer); });
    return assemble(merge);
  }

 private:
  template <class Rename>
  static void rename(Kernel& kernel, const Rename& to) {
    const auto visit = [&](int& buffer) { buffer = to(buffer); };
    Kernel::visit_reads(kernel, visit);
    Kernel::visit_writes(kernel, visit);
  }

  int renamed(int buffer) const {
    for (auto entry = in_place_.find(buffer); entry != in_place_.end();
         entry = in_place_.find(buffer))
      buffer = entry->second;
    return buffer;
  }

  int add_copy(int from, int to) {
    const TensorType& type = slots_[from].type;
    Kernel copy{.extents = {1, 1, type.size(), 1}};
    const Index index = Index::of(kColumn, type.size());
    copy.body.stores.push_back(
        {to,
         copy.body.add({.code = Code::Load, .dtype = type.dtype, .index = index, .buffer = from}),
         index});
    kernels_.push_back(std::move(copy));
    after_.emplace_back();
    return static_cast<int>(kernels_.size()) - 1;
  }

  /// Each kernel's stage: the first in which all that it waits for is done.
  std::vector<int> levels() const {
    std::vector<int> level(kernels_.size(), 0);
    for (bool changed = true; changed;) {
      changed = false;
      for (std::size_t kernel = 0; kernel < level.size(); ++kernel) {
        for (const int earlier : after_[kernel]) {
          const int first = level[earlier] + (kernels_[kernel].chain == earlier ? 0 : 1);
          if (level[kernel] >= first) continue;
          level[kernel] = first;
          changed = true;
        }
      }
    }
    return level;
  }

  bool any_waits_for(std::vector<int> pending, int kernel) const {
    std::vector<bool> seen(kernels_.size());
    while (!pending.empty()) {
      const int next = pending.back();
      pending.pop_back();
      for (const int earlier : after_[next]) {
        if (earlier == kernel) return true;
        if (!seen[earlier]) pending.push_back(earlier);
        seen[earlier] = true;
      }
    }
    return false;
  }

  /// Two loops of one length that do not wait for each other, as those of a bidirectional layer,
  /// are made to start in the same stage. Their bodies then share their launches.
  void align_loops() {
    std::map<std::int64_t, int> unpaired;  // The latest of each length.
    for (int kernel = 0; kernel < std::ssize(kernels_); ++kernel) {
      const auto* loop = kernels_[kernel].attrs.find<LoopAttrs>();
      if (loop == nullptr || loop->has_condition || loop->length < 2) continue;
      const auto [entry, is_first] = unpaired.try_emplace(loop->length, kernel);
      const int other = std::exchange(entry->second, kernel);
      if (is_first || any_waits_for({kernel}, other) || any_waits_for({other}, kernel)) continue;
      after_[other].merge(after_[kernel]);
      after_[kernel] = after_[other];
      unpaired.erase(entry);
    }
  }

  /// A counter that the last stage reads, such as the position in the epoch, would need one more
  /// stage just for its update. So the last stage reads a copy, which the first stage makes.
  void spare_last_stage(int variable, int writer) {
    const std::vector<int> level = levels();
    const int last = *std::max_element(level.begin(), level.end());
    std::vector<int>& readers = readers_[variable];
    const auto late = std::stable_partition(readers.begin(), readers.end(), [&](int reader) {
      return reader == writer || level[reader] < last;
    });
    if (last == 0 || late == readers.end()) return;
    const int saved = static_cast<int>(slots_.size());
    slots_.push_back({slots_[variable].type, Slot::Role::Temporary});
    const int copy = add_copy(variable, saved);
    for (auto reader = late; reader != readers.end(); ++reader) {
      Kernel::visit_reads(kernels_[*reader],
                          [&](int& buffer) { buffer = buffer == variable ? saved : buffer; });
      after_[*reader].insert(copy);
    }
    readers.erase(late, readers.end());
    readers.push_back(copy);
  }

  /// Lets each kernel that updates part of a tensor do so in that tensor's own memory, if the old
  /// elements can be done with by then. Otherwise the kernel gets a copy.
  void resolve_overwrites() {
    std::vector<std::pair<int, Kernel::Overwrite>> all;
    for (int kernel = 0; kernel < std::ssize(kernels_); ++kernel) {
      for (const Kernel::Overwrite& each : std::exchange(kernels_[kernel].overwrites, {}))
        all.emplace_back(kernel, each);
    }
    if (all.empty()) return;
    // In the order of the graph, so that it is known where each `whole` lies.
    std::ranges::sort(all, {}, [](const auto& entry) { return entry.second.updated; });
    std::map<int, int> kept;  // The values that outlast the run, each with its variable or -1.
    for (const ValueId result : graph_.results) kept[graph_.storage(result)] = -1;
    for (const State& state : graph_.states) kept[graph_.storage(state.after)] = state.before;

    // Of several kernels that start from one tensor, only the last may take it. An earlier one
    // would have to wait for the others, and not just for their copies.
    std::map<int, int> takers;
    for (const auto& [kernel, each] : all) ++takers[each.whole];

    for (const auto& [kernel, each] : all) {
      const auto [whole, updated] = each;
      const bool is_last = --takers[whole] == 0;
      if (slots_[whole].type.size() == 0) continue;
      const int home = renamed(whole);
      const bool may_change = slots_[home].role == Slot::Role::Temporary ||
                              (slots_[home].role == Slot::Role::State &&
                               (!kept.contains(updated) || kept[updated] == home));
      if (may_change && is_last && !kept.contains(whole) &&
          std::ranges::count(readers_[whole], kernel) == 1 &&
          !any_waits_for(readers_[whole], kernel)) {
        overwrite(kernel, whole, updated);
      } else {
        copy_for(kernel, whole, updated);
      }
    }
  }

  void overwrite(int kernel, int whole, int updated) {
    const int home = renamed(whole);
    for (const int reader : readers_[whole]) {
      if (reader != kernel) after_[kernel].insert(reader);
    }
    overwritten_.insert(whole);
    in_place_[updated] = whole;
    // If that is a variable's memory, its new value must wait for these too.
    if (slots_[home].role == Slot::Role::State)
      readers_[home].insert(readers_[home].end(), readers_[updated].begin(),
                            readers_[updated].end());
  }

  void copy_for(int kernel, int whole, int updated) {
    const int copy = first_writer_[updated] = add_copy(whole, updated);
    for (const int earlier : after_[kernel]) {
      if (std::ranges::count(kernels_[earlier].writes(), whole) > 0) after_[copy].insert(earlier);
    }
    after_[kernel].insert(copy);
    *std::ranges::find(readers_[whole], kernel) = copy;
  }

  /// The kernel that computes a variable's new value writes it in place if it can run after
  /// everything that reads the old one. Otherwise a copy does.
  void write_back(int variable, int updated) {
    // A value that was updated in place began in another buffer, and that one takes its position.
    const int origin = renamed(updated);
    int writer = first_writer_[origin];
    if (writer >= 0 && (origin == updated || kernels_[writer].chain < 0) &&
        !overwritten_.contains(variable) && can_overwrite(kernels_[writer], variable, origin) &&
        !any_waits_for(readers_[variable], writer)) {
      in_place_[origin] = variable;
    } else {
      writer = add_copy(updated, variable);
      after_[writer].insert(writer_[updated]);
    }
    for (const int reader : readers_[variable]) {
      if (reader != writer) after_[writer].insert(reader);
    }
  }

  /// A kernel cannot share a launch with a library's matmul. If it has only those for company,
  /// and nothing in the next stage waits for it, it goes there.
  void leave_library_stages(std::vector<int>& level) const {
    const auto is_library = [&](int kernel) {
      return kernels_[kernel].kind == Kernel::Kind::LibraryGemm;
    };
    std::map<int, std::vector<int>> stages;
    for (int kernel = 0; kernel < std::ssize(level); ++kernel)
      stages[level[kernel]].push_back(kernel);
    for (auto& [number, stage] : stages) {
      const auto next = stages.find(number + 1);
      if (next == stages.end() || std::ranges::none_of(stage, is_library)) continue;
      std::erase_if(stage, is_library);
      const auto is_awaited = [&](int kernel) {
        return std::ranges::any_of(next->second,
                                   [&](int later) { return after_[later].contains(kernel); });
      };
      if (std::ranges::any_of(stage, is_awaited)) continue;
      for (const int kernel : stage) ++level[kernel];
      next->second.insert(next->second.end(), stage.begin(), stage.end());
    }
  }

  /// Sorts the kernels into stages, and numbers the slots that are used.
  Schedule assemble(bool merge) {
    Schedule schedule;
    std::vector<int> numbers(slots_.size(), -1);
    const auto number = [&](int buffer) {
      if (numbers[buffer] < 0) {
        numbers[buffer] = static_cast<int>(schedule.slots.size());
        schedule.slots.push_back(slots_[buffer]);
      }
      return numbers[buffer];
    };
    std::vector<int> level = levels();
    if (merge) leave_library_stages(level);
    std::vector<int> order(kernels_.size());
    std::iota(order.begin(), order.end(), 0);
    const auto position = [&](int kernel) {
      return std::pair{level[kernel], kernels_[kernel].chain_position};
    };
    std::ranges::stable_sort(order, {}, position);
    std::pair last{-1, 0};
    for (const int kernel : order) {
      if (std::exchange(last, position(kernel)) != position(kernel) || !merge)
        schedule.stages.emplace_back();
      rename(kernels_[kernel], number);
      schedule.stages.back().push_back(std::move(kernels_[kernel]));
    }
    for (const ValueId result : graph_.results) {
      schedule.results.push_back(number(renamed(graph_.storage(result))));
      Slot& slot = schedule.slots[schedule.results.back()];
      if (slot.role == Slot::Role::Temporary) slot.role = Slot::Role::Result;
    }
    return schedule;
  }

  const Graph& graph_;
  std::vector<Kernel> kernels_;
  std::vector<std::set<int>> after_;  // By kernel: the kernels that it waits for.
  std::vector<int> writer_;           // By value.
  std::vector<int> first_writer_;     // The one that writes all its elements first, or -1.
  std::vector<std::vector<int>> readers_;
  std::vector<Slot> slots_;
  std::unordered_map<int, int> in_place_;  // From a value to the one whose memory it takes over.
  std::set<int> overwritten_;  // The values that a kernel has updated in their own memory.
};

}  // namespace

void separate_outputs(Graph& graph) {
  const auto copy = [&](ValueId value) {
    return graph.add_node(kCopy, {}, {value}, {graph.type(value)})[0];
  };
  std::set<ValueId> taken;
  for (ValueId& result : graph.results) {
    if (graph.type(result).size() == 0) continue;
    if (graph.values[graph.storage(result)].origin == Value::Origin::State) result = copy(result);
    taken.insert(graph.storage(result));
  }
  for (State& state : graph.states) {
    if (!state.changes() || graph.type(state.after).size() == 0) continue;
    const ValueId storage = graph.storage(state.after);
    if (graph.producer(storage) == nullptr || !taken.insert(storage).second)
      state.after = copy(state.after);
  }
}

Schedule schedule_kernels(const Graph& graph, std::vector<Kernel> kernels, bool merge,
                          const Target* chaining) {
  Scheduler scheduler(graph, std::move(kernels));
  if (chaining != nullptr) scheduler.chain_rows(*chaining);
  return scheduler.run(merge);
}

std::string to_string(const Schedule& schedule) {
  static constexpr std::array kRoles{"argument", "variable", "constant", "result", "temporary"};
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
  std::size_t kernels = 0;
  for (std::size_t stage = 0; stage < schedule.stages.size(); ++stage) {
    text += headings[stage];
    text += fmt::format("  stage {}{}\n", stage,
                        continues_chains(schedule.stages[stage]) ? ", chained" : "");
    for (const Kernel& kernel : schedule.stages[stage]) text += to_string(kernel);
    kernels += schedule.stages[stage].size();
  }
  return text + fmt::format("  {} kernels in {} stages, {} bytes of temporaries\n", kernels,
                            schedule.stages.size(),
                            std::accumulate(schedule.blocks.begin(), schedule.blocks.end(),
                                            std::size_t{0}));
}

}  // namespace surefit
