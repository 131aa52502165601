// Orders a TileProgram's steps so that operations are neighbours, and joins those into strip loops.

#include <algorithm>
#include <map>
#include <set>
#include <span>
#include <utility>

#include "backend/cpu/tile_program.h"
#include "core/dtypes.h"

namespace surefit::cpu {
namespace {

using Action = TileStep::Action;
using Steps = TileProgram::Steps;

/// Sorts by level, and lets any other step pass the operations that it does not need.
void bring_operations_together(Steps& steps) {
  std::ranges::stable_sort(steps, {}, &TileStep::level);
  Steps ordered;
  Steps waiting;
  Steps last;
  const auto flush = [&](Steps& some) {
    std::ranges::move(some, std::back_inserter(ordered));
    some.clear();
  };
  const auto is_waiting = [&](int reg) {
    return std::ranges::find(waiting, reg, &TileStep::out) != waiting.end();
  };
  for (TileStep& step : steps) {
    const bool is_operation = step.action == Action::Operation;
    const bool is_compiled = step.action == Action::Compiled;
    const bool is_last = (step.out < 0 && !is_compiled) || step.action == Action::Accumulate;
    if (is_compiled || (!waiting.empty() && waiting[0].level != step.level)) flush(waiting);
    if (!is_operation && !is_last && std::ranges::any_of(step.reads(), is_waiting)) flush(waiting);
    (is_operation ? waiting : is_last ? last : ordered).push_back(std::move(step));
  }
  flush(waiting);
  flush(last);
  steps = std::move(ordered);
}

class StripLoopWriter {
 public:
  StripLoopWriter(TileProgram::Code& code, const TileLayout& layout) : readers_(code.registers) {
    for (Steps* steps : code.lists()) {
      for (const TileStep& step : *steps) {
        times_[&step] = static_cast<int>(times_.size());
        all_.push_back(&step);
        for (const int reg : step.reads()) readers_[reg].push_back(&step);
      }
    }
    reductions_overrun_ = !layout.whole_vectors;
  }

  TileStep strip_loop_of(std::span<const TileStep> operations) const {
    StripLoop strip_loop{.run = functions_.run};
    // First the strip ops, as if every value were in a register. `ends` says where each is
    // complete.
    std::vector<StripOp> strip_ops;
    std::vector<std::size_t> ends;
    std::set<int> arrays;
    int held = -1;
    for (const TileStep& step : operations) {
      append(step, std::exchange(held, step.out), strip_ops, arrays);
      ends.push_back(strip_ops.size());
    }
    for (std::size_t i = 0; i < operations.size(); ++i) {
      const int reg = operations[i].out;
      strip_loop.strip_ops.insert(
          strip_loop.strip_ops.end(),
          strip_ops.begin() + static_cast<std::ptrdiff_t>(i == 0 ? 0 : ends[i - 1]),
          strip_ops.begin() + static_cast<std::ptrdiff_t>(ends[i]));
      const bool is_reread = arrays.erase(reg) > 0;
      const bool outlives = std::ranges::any_of(readers_[reg], [&](const TileStep* reader) {
        return times_.at(reader) > times_.at(&operations.back());
      });
      if (outlives) strip_loop.ports.push_back(port_of(operations[i]));
      if (is_reread && !outlives) strip_loop.inner.push_back({reg});
      if (is_reread || outlives) strip_loop.strip_ops.push_back({functions_.put, {reg, reg}});
    }
    strip_loop.strip_ops.push_back({functions_.stop});
    for (const int reg : arrays) strip_loop.ports.push_back({reg});
    for (StripOp& strip_op : strip_loop.strip_ops) {
      for (std::size_t i = 0; i < strip_op.masks.size(); ++i) {
        if (std::ranges::count(strip_loop.inner, strip_op.registers[i], &StripLoop::Port::reg) > 0)
          strip_op.masks[i] = 0;
      }
    }
    return {.action = Action::StripLoop,
            .level = operations[0].level,
            .strip_loop = std::move(strip_loop)};
  }

 private:
  /// Adds the strip ops for `step` after one that leaves `held`, and notes the arrays that they
  /// read.
  void append(const TileStep& step, int held, std::vector<StripOp>& strip_ops,
              std::set<int>& arrays) const {
    const auto count = static_cast<std::size_t>(std::ranges::count_if(step.in, is_register));
    const auto form_of = [&](std::size_t i) {
      return i >= count ? Form::Absent : step.mask[i] == 0 ? Form::Scalar : Form::Array;
    };
    const auto holding = [&](std::size_t position) {
      Forms forms{form_of(0), form_of(1), form_of(2)};
      forms[position] = Form::Held;
      return functions_.operation(step.op, step.from, step.dtype, forms);
    };
    const auto read = [&](std::size_t i) {
      // A uniform value that this strip loop makes is read as the first element of its strip.
      if (form_of(i) == Form::Array || step.level == kUniform) arrays.insert(step.in[i]);
      return step.in[i];
    };
    std::size_t position = 0;
    while (position < count && (step.in[position] != held || holding(position) == nullptr))
      ++position;
    if (position == count) {
      position = 0;
      const bool is_array = form_of(0) == Form::Array;
      strip_ops.push_back(
          {is_array ? functions_.take_array : functions_.take_scalar, {read(0), -1}});
    }
    StripOp& strip_op = strip_ops.emplace_back(StripOp{holding(position), {-1, -1}});
    for (std::size_t i = 0, next = 0; i < count; ++i) {
      if (i != position) strip_op.registers[next++] = read(i);
    }
  }

  static bool is_register(int reg) { return reg >= 0; }

  StripLoop::Port port_of(const TileStep& maker) const {
    StripLoop::Port port{.reg = maker.out, .is_written = true};
    for (const TileStep* reader : readers_[maker.out]) {
      if (reader->action == Action::Accumulate && reductions_overrun_)
        return {.reg = maker.out, .is_written = true};
      if (reader->action == Action::Store && may_store_early(*reader, maker)) {
        port.buffer = reader->buffer;
        port.access = reader->access;
      }
    }
    return port;
  }

  /// Whether the store's coordinate is known by then, and all that needs the buffer's old elements
  /// done.
  bool may_store_early(const TileStep& store, const TileStep& maker) const {
    const auto is_later = [&](const TileStep* step) { return times_.at(step) > times_.at(&maker); };
    return store.dtype == held_as(store.dtype) &&
           std::ranges::none_of(all_, [&](const TileStep* step) {
             if (step->action == Action::Offsets)
               return is_later(step) && std::ranges::count(store.access.parts, step->out) > 0;
             if (step->action == Action::Compiled)
               return is_later(step) &&
                      std::ranges::count(step->compiled.loaded_buffers, store.buffer) > 0;
             return step->action == Action::Load && step->buffer == store.buffer &&
                    (is_later(step) || std::ranges::any_of(readers_[step->out], is_later));
           });
  }

  StripFunctions functions_ = strip_functions();
  std::vector<const TileStep*> all_;
  std::map<const TileStep*, int> times_;
  std::vector<std::vector<const TileStep*>> readers_;  // By register.
  bool reductions_overrun_ = true;                     // They read on to a whole vector.
};

}  // namespace

void form_strip_loops(TileProgram::Code& code, const TileLayout& layout) {
  const std::vector<Steps*> lists = code.lists();
  for (Steps* steps : lists) bring_operations_together(*steps);
  const StripLoopWriter writer(code, layout);
  std::vector<Steps> joined;
  for (const Steps* steps : lists) {
    Steps& out = joined.emplace_back();
    for (auto first = steps->begin(); first != steps->end();) {
      const auto end = std::find_if(first, steps->end(), [&](const TileStep& step) {
        return step.action != Action::Operation || step.level != first->level;
      });
      out.push_back(first == end ? *first : writer.strip_loop_of({first, end}));
      first = std::max(end, first + 1);
    }
  }
  for (std::size_t i = 0; i < lists.size(); ++i) *lists[i] = std::move(joined[i]);
}

}  // namespace surefit::cpu
