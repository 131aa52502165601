#include "compiler/schedule/schedule.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <utility>

#include "compiler/schedule/chain_rows.h"
#include "compiler/schedule/chain_samples.h"
#include "compiler/schedule/kernel_order.h"
#include "ir/subgraph.h"
#include "ops/convolution.h"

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
        writer_(graph.values.size(), -1),
        readers_(graph.values.size()),
        in_place_(graph.values.size(), -1),
        is_overwritten_(graph.values.size()),
        order_(follow_buffers(), std::vector<int>(kernels_.size(), -1)) {}

  /// A chain's first kernel waits for all that the others wait for, and they get its level.
  void chain_rows(const Target& target) {
    const ChainTarget* of_samples = target.chain_target();
    const std::vector<std::vector<int>> chains =
        of_samples != nullptr ? find_sample_chains(graph_, kernels_, order_, *of_samples)
                              : find_chains(graph_, kernels_, order_, target);
    if (chains.empty()) return;
    std::vector<std::vector<int>> after(kernels_.size());
    for (int kernel = 0; kernel < std::ssize(kernels_); ++kernel)
      after[kernel] = order_.awaited_by(kernel);
    std::vector<int> leaders(kernels_.size(), -1);
    for (const std::vector<int>& chain : chains) {
      for (int position = 0; position < std::ssize(chain); ++position) {
        const int kernel = chain[position];
        leaders[kernel] = kernels_[kernel].chain = chain[0];
        kernels_[kernel].chain_position = position;
        if (position == 0) continue;
        for (const int earlier : std::exchange(after[kernel], {chain[0]})) {
          if (leaders[earlier] != chain[0]) after[chain[0]].push_back(earlier);
        }
      }
    }
    order_ = KernelOrder(std::move(after), std::move(leaders));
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
      if (merge && state >= small && !is_overwritten_[state->before])
        spare_last_stage(state->before, writer_[updated]);
      write_back(state->before, updated);
    }
    if (merge) align_loops();
    return assemble(merge);
  }

 private:
  /// Notes who writes and who reads each buffer, and returns the kernels that each one waits for.
  std::vector<std::vector<int>> follow_buffers() {
    std::multimap<int, int> margins;  // A padded buffer's further writers.
    for (int kernel = 0; kernel < std::ssize(kernels_); ++kernel) {
      Kernel::visit_writes(kernels_[kernel], [&](int buffer) {
        if (writer_[buffer] < 0) writer_[buffer] = kernel;
        if (writer_[buffer] != kernel) margins.emplace(buffer, kernel);
      });
    }
    std::vector<std::vector<int>> after(kernels_.size());
    for (int kernel = 0; kernel < std::ssize(kernels_); ++kernel) {
      std::vector<int> needed = kernels_[kernel].reads();
      for (const Kernel::Overwrite& each : kernels_[kernel].overwrites)
        needed.push_back(each.whole);
      for (const int buffer : needed) {
        if (writer_[buffer] == kernel) continue;
        readers_[buffer].push_back(kernel);
        if (writer_[buffer] >= 0) after[kernel].push_back(writer_[buffer]);
        for (auto [each, end] = margins.equal_range(buffer); each != end; ++each)
          after[kernel].push_back(each->second);
      }
    }
    first_writer_ = writer_;
    for (const auto& [padded_buffer, kernel] : margins) {
      // Any earlier, the padded buffer would hold its memory for longer.
      after[kernel] = after[writer_[padded_buffer]];
      first_writer_[padded_buffer] = -1;
    }
    return after;
  }

  /// The buffers after the graph's values are the copies of variables.
  Slot slot_of(int buffer) const {
    const std::int64_t copy = buffer - std::ssize(graph_.values);
    if (copy >= 0) return {graph_.type(saved_[copy]), Slot::Role::Temporary};
    const Value& value = graph_.values[buffer];
    return {value.type, role_of(value.origin), value.index};
  }

  Slot::Role role(ValueId value) const { return role_of(graph_.values[value].origin); }

  /// The buffer in whose memory `buffer` lies. It shortens the way there for the next time.
  int renamed(int buffer) {
    int home = buffer;
    while (in_place_[home] >= 0) home = in_place_[home];
    while (buffer != home) buffer = std::exchange(in_place_[buffer], home);
    return home;
  }

  int add_copy(int from, int to) {
    const TensorType& type = graph_.type(from);
    Kernel copy{.extents = {1, 1, type.size(), 1}};
    const Index index = Index::of(kColumn, type.size());
    copy.body.stores.push_back(
        {to,
         copy.body.add({.code = Code::Load, .dtype = type.dtype, .index = index, .buffer = from}),
         index});
    kernels_.push_back(std::move(copy));
    return order_.add();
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
      if (is_first || order_.any_waits_for({kernel}, other) ||
          order_.any_waits_for({other}, kernel)) {
        continue;
      }
      const std::vector<int> awaited_by_other = order_.awaited_by(other);
      order_.wait(other, order_.awaited_by(kernel));
      order_.wait(kernel, awaited_by_other);
      unpaired.erase(entry);
    }
  }

  /// A counter that the last stage reads, such as the position in the epoch, would need one more
  /// stage just for its update. So the last stage reads a copy, which the first stage makes.
  void spare_last_stage(int variable, int writer) {
    std::vector<int>& readers = readers_[variable];
    const auto late = std::partition(readers.begin(), readers.end(), [&](int reader) {
      return reader == writer || !order_.is_last(reader);
    });
    if (late == readers.end()) return;
    const int saved = static_cast<int>(in_place_.size());
    in_place_.push_back(-1);
    saved_.push_back(variable);
    const int copy = add_copy(variable, saved);
    for (auto reader = late; reader != readers.end(); ++reader) {
      Kernel::visit_reads(kernels_[*reader],
                          [&](int& buffer) { buffer = buffer == variable ? saved : buffer; });
      order_.wait(*reader, {copy});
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
      if (graph_.type(whole).size() == 0) continue;
      const int home = renamed(whole);
      const bool may_change =
          role(home) == Slot::Role::Temporary ||
          (role(home) == Slot::Role::State && (!kept.contains(updated) || kept[updated] == home));
      if (may_change && is_last && !kept.contains(whole) &&
          std::ranges::count(readers_[whole], kernel) == 1 &&
          !order_.any_waits_for(readers_[whole], kernel)) {
        overwrite(kernel, whole, updated);
      } else {
        copy_for(kernel, whole, updated);
      }
    }
  }

  void overwrite(int kernel, int whole, int updated) {
    const int home = renamed(whole);
    order_.wait(kernel, readers_[whole]);
    is_overwritten_[whole] = true;
    in_place_[updated] = whole;
    // If that is a variable's memory, its new value must wait for these too.
    if (role(home) == Slot::Role::State)
      readers_[home].insert(readers_[home].end(), readers_[updated].begin(),
                            readers_[updated].end());
  }

  void copy_for(int kernel, int whole, int updated) {
    const int copy = first_writer_[updated] = add_copy(whole, updated);
    std::vector<int> writers = order_.awaited_by(kernel);
    std::erase_if(writers, [&](int earlier) {
      return std::ranges::count(kernels_[earlier].writes(), whole) == 0;
    });
    order_.wait(copy, std::move(writers));
    order_.wait(kernel, {copy});
    *std::ranges::find(readers_[whole], kernel) = copy;
  }

  /// The kernel that computes a variable's new value writes it in place if it can run after
  /// everything that reads the old one. Otherwise a copy does.
  void write_back(int variable, int updated) {
    // A value that was updated in place began in another buffer, and that one takes its position.
    const int origin = renamed(updated);
    int writer = first_writer_[origin];
    if (writer >= 0 && (origin == updated || kernels_[writer].chain < 0) &&
        !is_overwritten_[variable] && can_overwrite(kernels_[writer], variable, origin) &&
        !order_.any_waits_for(readers_[variable], writer)) {
      in_place_[origin] = variable;
    } else {
      writer = add_copy(updated, variable);
      order_.wait(writer, {writer_[updated]});
    }
    order_.wait(writer, readers_[variable]);
  }

  /// A kernel cannot share a launch with a library's call. If it has only those for company,
  /// and nothing in the next stage waits for it, it goes there.
  void leave_library_stages(std::vector<int>& level) const {
    const auto is_library = [&](int kernel) {
      return kernels_[kernel].kind == Kernel::Kind::LibraryGemm ||
             kernels_[kernel].op == &kLibraryConv;
    };
    struct Company {
      bool has_library = false;
      int needed_in = std::numeric_limits<int>::max();  // The first later stage that waits for it.
      int destination = 0;
    };
    if (level.empty()) return;
    std::vector<Company> stages(std::ranges::max(level) + 1);
    for (int kernel = 0; kernel < std::ssize(level); ++kernel) {
      Company& stage = stages[level[kernel]];
      stage.has_library = stage.has_library || is_library(kernel);
      if (is_library(kernel)) continue;
      for (const int later : order_.waiting_for(kernel)) {
        if (level[later] > level[kernel]) stage.needed_in = std::min(stage.needed_in, level[later]);
      }
    }
    for (int number = 0, first_moving = 0; number < std::ssize(stages); ++number) {
      const int next = number + 1;
      if (next < std::ssize(stages) && stages[number].has_library &&
          stages[number].needed_in > next) {
        stages[next].needed_in = std::min(stages[next].needed_in, stages[number].needed_in);
      } else {
        while (first_moving < next) stages[first_moving++].destination = number;
      }
    }
    for (int kernel = 0; kernel < std::ssize(level); ++kernel) {
      if (!is_library(kernel)) level[kernel] = stages[level[kernel]].destination;
    }
  }

  /// Sorts the kernels into stages, and numbers the slots that are used.
  Schedule assemble(bool merge) {
    Schedule schedule;
    std::vector<int> numbers(in_place_.size(), -1);
    const auto number = [&](int buffer) {
      const int home = renamed(buffer);
      if (numbers[home] < 0) {
        numbers[home] = static_cast<int>(schedule.slots.size());
        schedule.slots.push_back(slot_of(home));
      }
      return numbers[home];
    };
    const auto renumber = [&](int& buffer) { buffer = number(buffer); };
    std::vector<int> level = order_.levels();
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
      Kernel::visit_reads(kernels_[kernel], renumber);
      Kernel::visit_writes(kernels_[kernel], renumber);
      schedule.stages.back().push_back(std::move(kernels_[kernel]));
    }
    for (const ValueId result : graph_.results) {
      schedule.results.push_back(number(graph_.storage(result)));
      Slot& slot = schedule.slots[schedule.results.back()];
      if (slot.role == Slot::Role::Temporary) slot.role = Slot::Role::Result;
    }
    return schedule;
  }

  const Graph& graph_;
  std::vector<Kernel> kernels_;
  // By value.
  std::vector<int> writer_;
  std::vector<int> first_writer_;  // The one that writes all its elements first, or -1.
  std::vector<std::vector<int>> readers_;
  std::vector<int> in_place_;         // The buffer whose memory it takes over, or -1.
  std::vector<bool> is_overwritten_;  // Whether a kernel has updated it in its own memory.

  std::vector<ValueId> saved_;  // The variables that `spare_last_stage` has copied.
  KernelOrder order_;           // The last member, since `follow_buffers` fills the others.
};

}  // namespace

void separate_outputs(Graph& graph) {
  const auto copy = [&](ValueId value) {
    return graph.add_node(kCopy, {}, {value}, {graph.type(value)})[0];
  };
  std::vector<bool> is_taken(graph.values.size());
  for (ValueId& result : graph.results) {
    if (graph.type(result).size() == 0) continue;
    const ValueId storage = graph.storage(result);
    is_taken[storage] = true;
    if (graph.values[storage].origin == Value::Origin::State) result = copy(result);
  }
  for (State& state : graph.states) {
    if (!state.changes() || graph.type(state.after).size() == 0) continue;
    const ValueId storage = graph.storage(state.after);
    if (graph.producer(storage) == nullptr || is_taken[storage]) state.after = copy(state.after);
    is_taken[storage] = true;
  }
}

Schedule schedule_kernels(const Graph& graph, std::vector<Kernel> kernels, bool merge,
                          const Target* chaining) {
  Scheduler scheduler(graph, std::move(kernels));
  if (chaining != nullptr) scheduler.chain_rows(*chaining);
  return scheduler.run(merge);
}

}  // namespace surefit
