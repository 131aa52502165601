// Turns a kernel's program into the steps of a TileProgram, and gives their registers storage.

#include <algorithm>
#include <map>
#include <utility>

#include "backend/cpu/tile_program.h"
#include "core/dtypes.h"

namespace surefit::cpu {

using Code = Instruction::Code;
using Action = TileStep::Action;

class TileAssembler {
 public:
  TileAssembler(const Program& program, TileProgram& out)
      : program_(program), out_(out), layout_(out.layout_) {}

  void assemble() {
    int stages = 0;
    for (const Instruction& instruction : program_.instructions)
      stages = std::max(stages, instruction.stage);
    for (int stage = 0; stage <= stages; ++stage) {
      begin_phase();
      for (int id = 0; id < program_.size(); ++id) {
        if (program_[id].code == Code::Reduce && program_[id].stage == stage + 1) accumulate(id);
      }
    }
    write_stores();
    allocate_storage();
  }

 private:
  Level level_of(int id) const {
    const AxisSet axes = program_[id].axes;
    return static_cast<Level>(((axes & axis_bit(layout_.major)) != 0 ? kPerLine : kUniform) |
                              ((axes & axis_bit(layout_.minor)) != 0 ? kPerPlace : kUniform));
  }

  Level row_level() const { return layout_.major == kRow ? kPerLine : kPerPlace; }
  /// Whether a register of this level holds for all the tiles of a block of rows.
  bool lasts(Level level) const {
    return level == kUniform || (layout_.rows > 0 && level == row_level());
  }

  /// When a row spans several tiles, each pass over it computes its values anew.
  void begin_phase() {
    out_.phases_.emplace_back();
    if (layout_.whole_rows) return;
    std::erase_if(known_, [&](const auto& entry) { return !lasts(levels_[entry.second]); });
  }

  std::vector<TileStep>& steps_for(Level level) {
    if (level == kUniform) return out_.uniform_;
    return lasts(level) ? out_.phases_.back().once : out_.phases_.back().each_tile;
  }

  int emit(TileStep step) {
    step.out = out_.registers_++;
    levels_.push_back(step.level);
    steps_for(step.level).push_back(std::move(step));
    return out_.registers_ - 1;
  }

  /// The register with value `id` at `level`, which includes its own.
  int widened(int id, Level level) {
    const Level own = level_of(id);
    if (own == level) return value(id);
    return remember(id, level, [&] {
      const DType dtype = program_[id].dtype;
      return emit({.action = own == kPerPlace ? Action::Replicate : Action::Repeat,
                   .level = level,
                   .dtype = dtype,
                   .in = {value(id), -1, -1},
                   .mask = {own == kUniform ? 0 : -1},
                   .copy = copy_function(held_as(dtype), false),
                   .repeat = repeat_function(dtype)});
    });
  }

  void set_operand(TileStep& step, std::size_t position, int id) {
    const bool is_uniform = level_of(id) == kUniform;
    step.mask[position] = is_uniform ? 0 : -1;
    if (!is_uniform || step.level == kUniform) {
      step.in[position] = widened(id, step.level);
      return;
    }
    step.in[position] = remember(id, kSplat, [&] {
      const DType dtype = program_[id].dtype;
      return emit({.action = Action::Splat,
                   .level = kUniform,
                   .dtype = dtype,
                   .in = {value(id), -1, -1},
                   .repeat = repeat_function(dtype)});
    });
  }

  Access access(const Index& index, Level level) {
    std::vector<Access::Source> sources;
    for (const Term& term : index.terms) {
      const int reg = term.source < kAxisCount ? -1 : value(term.source);
      if (reg >= 0) pinned_.push_back(reg);
      sources.push_back({level_of(term.source), reg, program_[term.source].dtype == DType::Int64});
    }
    return {index, sources, level};
  }

  template <class Make>
  int remember(int id, unsigned form, const Make& make) {
    const auto entry = known_.find({id, form});
    if (entry != known_.end()) return entry->second;
    const int reg = make();
    known_[{id, form}] = reg;
    return reg;
  }

  int value(int id) {
    return remember(id, level_of(id), [&] { return emit(step_for(id)); });
  }

  /// A load that is stored needs a copy, since another store could overwrite it first. One that is
  /// reduced needs padding after each of its lines.
  bool may_borrow(int load) const {
    const auto stores_it = [&](const Store& store) { return store.value == load; };
    const auto reduces_it = [&](const Instruction& each) {
      return each.code == Code::Reduce && each.operands[0] == load;
    };
    return std::none_of(program_.stores.begin(), program_.stores.end(), stores_it) &&
           (layout_.whole_vectors ||
            std::none_of(program_.instructions.begin(), program_.instructions.end(), reduces_it));
  }

  TileStep step_for(int id) {
    const Instruction& instruction = program_[id];
    TileStep step{.action = Action::Fill,
                  .level = level_of(id),
                  .dtype = instruction.dtype,
                  .literal = instruction.literal,
                  .buffer = instruction.buffer,
                  .copy = copy_function(instruction.dtype, false)};
    const std::vector<int>& operands = instruction.operands;
    for (std::size_t i = 0; i < step.in.size() && !operands.empty(); ++i)
      set_operand(step, i, operands[i < operands.size() ? i : 0]);
    step.access = access(instruction.index, step.level);
    switch (instruction.code) {
      case Code::Load:
        step.action = Action::Load;
        step.may_borrow = may_borrow(id);
        break;
      case Code::Position: step.action = Action::Position; break;
      case Code::Product: step.action = Action::LoadData; break;
      case Code::Permutation: step.action = Action::Permutation; break;
      case Code::RandomBits:
        step.action = Action::RandomBits;
        step.random = random_function();
        break;
      case Code::Scalar:
        step.action = instruction.op == ScalarOp::CheckIndex ? Action::CheckIndex : Action::Map;
        if (step.action == Action::Map)
          step.map =
              map_function(instruction.op, program_[operands.back()].dtype, instruction.dtype);
        break;
      default: break;
    }
    return step;
  }

  void accumulate(int id) {
    const Instruction& reduce = program_[id];
    const int operand = widened(reduce.operands[0], kFull);
    const int total = emit({.action = Action::Fill,
                            .level = row_level(),
                            .dtype = reduce.dtype,
                            .literal = identity_of(reduce.op, reduce.dtype)});
    known_[{id, row_level()}] = total;
    steps_for(kFull).push_back(
        {.action = Action::Accumulate,
         .level = kFull,
         .dtype = reduce.dtype,
         .out = total,
         .in = {operand, -1, -1},
         .reduce = reduce_function(reduce.op, reduce.dtype, layout_.major != kRow)});
  }

  /// Every value is computed before the first store, since a store may overwrite what was loaded.
  void write_stores() {
    std::vector<TileStep> stores;
    for (const Store& store : program_.stores) {
      const Level level = store.per_row ? row_level() : kFull;
      const DType dtype = program_[store.value].dtype;
      stores.push_back({.action = Action::Store,
                        .level = level,
                        .dtype = dtype,
                        .in = {widened(store.value, level), -1, -1},
                        .buffer = store.buffer,
                        .access = access(store.index, level),
                        .copy = copy_function(dtype, true)});
    }
    if (program_.result >= 0) {
      const DType dtype = program_[program_.result].dtype;
      stores.push_back({.action = Action::StoreData,
                        .level = kFull,
                        .dtype = dtype,
                        .in = {widened(program_.result, kFull), -1, -1},
                        .copy = copy_function(dtype, true)});
    }
    const auto per_row = std::stable_partition(
        stores.begin(), stores.end(), [](const TileStep& step) { return step.level == kFull; });
    for (auto store = stores.begin(); store != stores.end(); ++store) {
      if (store == per_row) out_.phases_.emplace_back();
      steps_for(store->level).push_back(*store);
    }
  }

  /// Registers that change from tile to tile share storage once their last reader has run.
  void allocate_storage() {
    // Room for a tile of int64 and its padding. Not a multiple of 4 KiB, which would put the same
    // element of every register in one set of the cache.
    constexpr std::size_t kTileBytes = (kTilePoints + 2 * kPadding) * 8 + 64;
    constexpr std::size_t kUniformBytes = kPadding * 8;
    std::vector<TileStep*> steps;
    for (TileStep& step : out_.uniform_) steps.push_back(&step);
    for (TileProgram::Phase& phase : out_.phases_) {
      for (TileStep& step : phase.once) steps.push_back(&step);
      for (TileStep& step : phase.each_tile) steps.push_back(&step);
    }
    std::vector<const TileStep*> last_reader(levels_.size());
    for (const TileStep* step : steps) {
      for (const int reg : step->in) {
        if (reg >= 0 && !lasts(levels_[reg])) last_reader[reg] = step;
      }
    }
    for (const int reg : pinned_) last_reader[reg] = nullptr;

    std::vector<std::size_t> offsets(levels_.size());
    std::vector<std::size_t> free;
    for (TileStep* step : steps) {
      if (step->out >= 0 && step->action != Action::Accumulate) {
        const bool reuses = !free.empty() && !lasts(step->level);
        offsets[step->out] = reuses ? free.back() : out_.storage_;
        if (reuses) {
          free.pop_back();
        } else {
          out_.storage_ += step->level == kUniform ? kUniformBytes : kTileBytes;
        }
      }
      if (step->out >= 0) step->storage = offsets[step->out];
      for (const int reg : step->in) {
        if (reg < 0 || last_reader[reg] != step) continue;
        last_reader[reg] = nullptr;
        free.push_back(offsets[reg]);
      }
    }
  }

  // Beside the four levels, the form of a uniform value that fills a whole vector.
  static constexpr unsigned kSplat = 4;

  const Program& program_;
  TileProgram& out_;
  const TileLayout& layout_;
  std::map<std::pair<int, unsigned>, int> known_;  // Registers, by value and form.
  std::vector<Level> levels_;                      // By register.
  std::vector<int> pinned_;                        // Registers that indices read.
};

TileProgram::TileProgram(const Program& program, const TileLayout& layout) : layout_(layout) {
  TileAssembler(program, *this).assemble();
}

}  // namespace surefit::cpu
