// Turns a kernel's program into the steps of a TileProgram.

#include <algorithm>
#include <map>
#include <utility>

#include "backend/cpu/tile_program.h"
#include "core/dtypes.h"

namespace surefit::cpu {
namespace {

using Code = Instruction::Code;
using Action = TileStep::Action;

class TileAssembler {
 public:
  TileAssembler(const Program& program, const TileLayout& layout)
      : program_(program), layout_(layout) {
    for (const Instruction& each : program.instructions)
      varies_in_line_.push_back(varies_in_line(each));
  }

  TileProgram::Code assemble() {
    int phases = 0;
    for (const Instruction& instruction : program_.instructions)
      phases = std::max(phases, instruction.phase);
    for (int phase = 0; phase <= phases; ++phase) {
      begin_phase();
      for (int id = 0; id < program_.size(); ++id) {
        if (program_[id].code == Code::Reduce && program_[id].phase == phase + 1) accumulate(id);
      }
      for (const Store& store : program_.stores) {
        if (phase < phases && phase_of(store, phases) == phase) write(store_step(store));
      }
    }
    write_last_stores(phases);
    return std::move(out_);
  }

 private:
  Level level_of(int id) const {
    const AxisSet axes = program_[id].axes;
    const auto level =
        static_cast<Level>(((axes & axis_bit(layout_.major)) != 0 ? kPerLine : kUniform) |
                           ((axes & axis_bit(layout_.minor)) != 0 ? kPerCoord : kUniform));
    return level == kFull && !varies_in_line_[id] ? kPerLine : level;
  }

  /// A tile across rows often lies within one sample, and what depends only on the sample and the
  /// column, such as an embedding's id, is then the same along each line.
  bool varies_in_line(const Instruction& instruction) const {
    if ((instruction.axes & axis_bit(layout_.minor)) == 0) return false;
    if (layout_.rows == 0 || layout_.reduces_along_lines()) return true;
    if (instruction.code == Code::Axis || instruction.code == Code::Reduce) return true;
    const auto varies = [&](int id) -> bool { return varies_in_line_[id]; };
    const auto term_varies = [&](const Term& term) {
      return term.source == kRow ? term.divisor % layout_.rows != 0 : varies(term.source);
    };
    return std::ranges::any_of(instruction.operands, varies) ||
           std::ranges::any_of(instruction.index.terms, term_varies);
  }

  Level row_level() const { return layout_.major == kRow ? kPerLine : kPerCoord; }

  /// How long a register keeps its elements.
  enum class Scope : std::uint8_t { Region, Block, Tile };

  Scope scope_of(Level level) const {
    const bool along = layout_.reduces_along_lines();
    if (level == kUniform || (level == kPerCoord && along && layout_.whole_rows))
      return Scope::Region;
    return level == (along ? kPerLine : kPerCoord) ? Scope::Block : Scope::Tile;
  }

  /// When a row spans several tiles, each pass over it computes its values anew.
  void begin_phase() {
    out_.phases.emplace_back();
    if (layout_.whole_rows) return;
    std::erase_if(known_, [&](const auto& entry) { return scopes_[entry.second] == Scope::Tile; });
  }

  TileProgram::Steps& steps_for(Scope scope) {
    if (scope == Scope::Region) return out_.for_region;
    return scope == Scope::Block ? out_.phases.back().once : out_.phases.back().each_tile;
  }

  int emit(TileStep step) {
    step.out = out_.registers++;
    scopes_.push_back(scope_of(step.action == Action::Replicate ? kPerCoord : step.level));
    steps_for(scopes_.back()).push_back(std::move(step));
    return out_.registers - 1;
  }

  /// The register with value `id` at `level`, which includes its own.
  int widened(int id, Level level) {
    const Level own = level_of(id);
    if (own == level) return value(id);
    return remember(id, level, [&] {
      const DType dtype = program_[id].dtype;
      return emit({.action = own == kPerCoord ? Action::Replicate : Action::Repeat,
                   .level = level,
                   .dtype = dtype,
                   .in = {value(id), -1, -1},
                   .mask = {own == kUniform ? 0 : -1},
                   .copy = copy_function(held_as(dtype), false),
                   .repeat = repeat_function(dtype)});
    });
  }

  void set_operand(TileStep& step, std::size_t position, int id) {
    const bool is_of_only_line = level_of(id) == kPerLine && step.level == kFull &&
                                 layout_.reduces_along_lines() && layout_.rows == 1;
    const bool is_same_in_line = level_of(id) == kPerCoord && step.level == kPerLine;
    const bool is_uniform = level_of(id) == kUniform || is_of_only_line || is_same_in_line;
    step.mask[position] = is_uniform ? 0 : -1;
    step.in[position] = is_uniform ? value(id) : widened(id, step.level);
  }

  /// The register with the Offsets of `terms`. Indices that have the same terms share it.
  int offsets(const std::vector<Term>& terms, Level level) {
    auto same = std::ranges::find(term_lists_, terms);
    if (same == term_lists_.end()) same = term_lists_.insert(same, terms);
    return remember(program_.size() + static_cast<int>(same - term_lists_.begin()), level, [&] {
      TileStep step{.action = Action::Offsets, .level = level};
      for (const Term& term : terms) {
        if (term.source < kAxisCount) {
          step.terms.of_axis.add(term);
        } else {
          const bool is_wide = program_[term.source].dtype == DType::Int64;
          step.terms.computed.push_back({term, value(term.source), is_wide});
        }
      }
      return emit(std::move(step));
    });
  }

  Access access(const Index& index, Level level) {
    Access result{level, index.offset};
    for (const Level part : {kUniform, kPerLine, kPerCoord, kFull}) {
      std::vector<Term> terms = index.terms;
      std::erase_if(terms, [&](const Term& term) { return level_of(term.source) != part; });
      if (!terms.empty()) result.parts[part] = offsets(terms, part);
    }
    return result;
  }

  template <class Make>
  int remember(int id, Level form, const Make& make) {
    const auto entry = known_.find({id, form});
    if (entry != known_.end()) return entry->second;
    const int reg = make();
    known_[{id, form}] = reg;
    return reg;
  }

  int value(int id) {
    return remember(id, level_of(id), [&] { return emit(step_for(id)); });
  }

  /// A load that is stored needs a copy if another store could overwrite it first. One that is
  /// reduced needs padding after each of its lines.
  bool may_borrow(int load) const {
    const DType dtype = program_[load].dtype;
    const std::vector<Store>& stores = program_.stores;
    const bool is_exposed = std::ranges::count(stores, load, &Store::value) > 0 &&
                            std::ranges::count(stores, program_[load].buffer, &Store::buffer) > 0;
    const auto reduces_it = [&](const Instruction& each) {
      return each.code == Code::Reduce && each.operands[0] == load;
    };
    return dtype == held_as(dtype) && !is_exposed && level_of(load) != kUniform &&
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
    for (std::size_t i = 0; i < operands.size(); ++i) set_operand(step, i, operands[i]);
    step.access = access(instruction.index, step.level);
    switch (instruction.code) {
      case Code::Load:
        step.action = Action::Load;
        step.may_borrow = may_borrow(id);
        break;
      case Code::Position: step.action = Action::Position; break;
      case Code::Gemm: step.action = Action::LoadData; break;
      case Code::Permutation: step.action = Action::Permutation; break;
      case Code::RandomBits:
        step.action = Action::RandomBits;
        step.random = random_function();
        break;
      case Code::Scalar: choose_action(step, instruction); break;
      default: break;
    }
    return step;
  }

  void choose_action(TileStep& step, const Instruction& scalar) const {
    step.op = scalar.op;
    step.from = program_[scalar.operands.back()].dtype;
    Forms forms{Form::Held};
    std::fill_n(forms.begin() + 1, scalar.operands.size() - 1, Form::Array);
    if (step.op == ScalarOp::CheckIndex) {
      step.action = Action::CheckIndex;
    } else if (strip_functions().operation(step.op, step.from, step.dtype, forms) != nullptr) {
      step.action = Action::Operation;
    } else {
      step.action = Action::Map;
      step.map = map_function(step.op, step.from, step.dtype);
    }
  }

  void accumulate(int id) {
    const Instruction& reduce = program_[id];
    const int operand = widened(reduce.operands[0], kFull);
    const int total = emit({.action = Action::Fill,
                            .level = row_level(),
                            .dtype = reduce.dtype,
                            .literal = identity_of(reduce.op, reduce.dtype)});
    known_[{id, row_level()}] = total;
    steps_for(Scope::Tile)
        .push_back({.action = Action::Accumulate,
                    .level = kFull,
                    .dtype = reduce.dtype,
                    .out = total,
                    .in = {operand, -1, -1},
                    .op = reduce.op,
                    .reduce = reduce_function(reduce.op, reduce.dtype, layout_.major != kRow)});
  }

  /// A value for each point is stored in the pass that can first compute it, unless that would
  /// overwrite what a later pass loads.
  int phase_of(const Store& store, int last) const {
    const auto loads_it = [&](const Instruction& each) {
      return each.code == Code::Load && each.buffer == store.buffer;
    };
    const auto waits = [&](const Term& term) { return program_[term.source].phase > 0; };
    const bool must_wait = store.per_row || std::ranges::any_of(program_.instructions, loads_it) ||
                           std::ranges::any_of(store.index.terms, waits);
    return must_wait ? last : program_[store.value].phase;
  }

  TileStep store_step(const Store& store) {
    const Level level = store.per_row ? row_level() : kFull;
    const DType dtype = program_[store.value].dtype;
    return {.action = Action::Store,
            .level = level,
            .dtype = dtype,
            .in = {widened(store.value, level), -1, -1},
            .buffer = store.buffer,
            .access = access(store.index, level),
            .copy = copy_function(dtype, true)};
  }

  void write(const TileStep& store) { steps_for(scope_of(store.level)).push_back(store); }

  /// Every value is computed before the first store, since a store may overwrite what was loaded.
  void write_last_stores(int phase) {
    std::vector<TileStep> stores;
    for (const Store& store : program_.stores) {
      if (phase_of(store, phase) == phase) stores.push_back(store_step(store));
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
      if (store == per_row) out_.phases.emplace_back();
      write(*store);
    }
  }

  const Program& program_;
  const TileLayout& layout_;
  std::vector<bool> varies_in_line_;  // By value.
  TileProgram::Code out_;
  // Registers, by value and level. The lists of terms are numbered after the program's values.
  std::map<std::pair<int, Level>, int> known_;
  std::vector<std::vector<Term>> term_lists_;
  std::vector<Scope> scopes_;  // By register.
};

}  // namespace

TileProgram::Code assemble(const Program& program, const TileLayout& layout) {
  return TileAssembler(program, layout).assemble();
}

}  // namespace surefit::cpu
