#include "backend/cpu/loop_translator.h"

#include <utility>

#include "backend/cpu/jit/block_builder.h"
#include "core/os/memory.h"

namespace surefit::cpu {
namespace {

using Action = TileStep::Action;
using Argument = CompiledLoop::Argument;
using jit::Node;
using jit::Stream;

class Translator {
 public:
  Translator(const RegisterFacts& facts, int lanes, bool across)
      : facts_(facts), program_{lanes}, across_(across) {}

  void add(const TileStep& step, bool is_wanted) {
    std::array<int, 3> in{-1, -1, -1};
    for (std::size_t i = 0; i < in.size() && step.in[i] >= 0; ++i)
      in[i] = step.mask[i] == 0 ? uniform(step.in[i]) : value(step.in[i]);
    if (step.action == Action::Accumulate) return accumulate(step, in[0]);
    if (step.action != Action::Operation && step.action != Action::Map)
      return body_.store(memory_stream(step), in[0]);
    values_[step.out] = body_.apply(step.op, step.from, step.dtype, in);
    if (!is_wanted) return;
    loop_.outputs.push_back({step.out});
    body_.store(register_stream(step.out, Stream::Kind::Full), values_[step.out]);
  }

  std::optional<CompiledLoop> finish() {
    const jit::MachineCode code = jit::generate(program_);
    loop_.code = os::executable_copy(code.bytes);
    if (loop_.code == nullptr) return std::nullopt;
    loop_.room = code.words;
    loop_.words = std::move(program_.words);
    loop_.lanes = program_.lanes;
    loop_.cycles_per_point = 0.1 * static_cast<double>(program_.streams.size()) +
                             0.4 * static_cast<double>(program_.body.size()) / program_.lanes;
    return std::move(loop_);
  }

 private:
  int word_for(Argument argument) {
    argument.word = static_cast<int>(program_.words.size());
    program_.words.push_back(0);
    loop_.arguments.push_back(argument);
    return argument.word;
  }

  int walk(Argument::Kind kind, int reg = -1) {
    const auto [entry, is_new] = walks_.try_emplace({kind, reg}, program_.walks.size());
    const bool is_table = kind == Argument::Kind::LineTable;
    if (is_new) program_.walks.push_back({word_for({.kind = kind, .reg = reg}), is_table});
    loop_.ignores_lines = loop_.ignores_lines && !is_table;
    return entry->second;
  }

  int add_stream(const Stream& stream) {
    program_.streams.push_back(stream);
    return static_cast<int>(program_.streams.size()) - 1;
  }

  int register_stream(int reg, Stream::Kind kind) {
    const bool is_full = kind == Stream::Kind::Full;
    loop_.ignores_lines = loop_.ignores_lines && is_full;
    loop_.uses_tiles = loop_.uses_tiles || is_full;
    return add_stream({kind, word_for({.kind = Argument::Kind::Register, .reg = reg}),
                       DType::Float32, is_full ? walk(Argument::Kind::Width) : -1});
  }

  /// For a step that loads or stores.
  int memory_stream(const TileStep& step) {
    using enum Argument::Kind;
    const auto bytes = static_cast<std::int64_t>(size_of(step.dtype));
    if (step.action == Action::LoadData || step.action == Action::StoreData) {
      return add_stream({Stream::Kind::Full, word_for({.kind = Data, .element_bytes = bytes}),
                         step.dtype, walk(DataStride)});
    }
    const int lines = step.access.parts[kPerLine];
    const bool is_listed = has_table(*facts_.makers[lines]);
    if (step.action == Action::Load) loop_.loaded_buffers.push_back(step.buffer);
    const auto address = [&](Argument::Kind kind) {
      return word_for({kind, 0, -1, step.buffer, step.access, bytes, is_listed});
    };
    return add_stream({Stream::Kind::Full, address(Buffer), step.dtype,
                       walk(is_listed ? LineTable : LineStride, lines),
                       across_ ? address(Ahead) : -1, step.action == Action::Store});
  }

  int uniform(int reg) {
    const TileStep& maker = *facts_.makers[reg];
    if (maker.action == Action::Fill && maker.level == kUniform)
      return body_.literal(maker.literal, maker.dtype);
    // The value for a line counts as uniform in a tile that has no other line.
    const auto [entry, is_new] = uniforms_.try_emplace(reg);
    if (is_new) {
      entry->second = body_.add({.kind = Node::Kind::Word,
                                 .number = word_for({.kind = Argument::Kind::Value, .reg = reg})});
    }
    return entry->second;
  }

  int value(int reg) {
    const auto known = values_.find(reg);
    if (known != values_.end()) return known->second;
    const TileStep& maker = *facts_.makers[reg];
    if (maker.action == Action::Repeat && maker.mask[0] == 0) return uniform(maker.in[0]);
    const int stream =
        !facts_.streamed.contains(reg)      ? register_stream(reg, Stream::Kind::Full)
        : maker.action == Action::Repeat    ? register_stream(maker.in[0], Stream::Kind::PerLine)
        : maker.action == Action::Replicate ? register_stream(maker.in[0], Stream::Kind::PerCoord)
                                            : memory_stream(maker);
    return values_[reg] = body_.load(stream);
  }

  /// Along a line, two accumulators take turns, so that neither waits for its last result.
  void accumulate(const TileStep& step, int term) {
    const auto held = [](jit::BlockBuilder& block, int number) {
      return block.add({.kind = Node::Kind::Held, .number = number});
    };
    const auto hold = [](jit::BlockBuilder& block, int number, int value) {
      block.add({.kind = Node::Kind::Hold, .in = {value, -1, -1, -1}, .number = number});
    };
    const auto combine = [&](jit::BlockBuilder& block, int a, int b) {
      return block.apply(step.op, step.dtype, step.dtype, {a, b, -1});
    };
    const Literal identity = identity_of(step.op, step.dtype);
    const int first = program_.accumulators;
    const int last = across_ ? first : first + 1;
    program_.accumulators = last + 1;
    program_.across = across_;
    for (int i = first; i <= last; ++i) hold(start_, i, start_.literal(identity, step.dtype));

    if (!across_)
      term = body_.add({Node::Kind::Inside, {term, body_.literal(identity, step.dtype), -1, -1}});
    const int sum = combine(body_, held(body_, first), term);
    if (!across_) hold(body_, first, held(body_, last));
    hold(body_, last, sum);

    int part = held(finish_, first);
    if (!across_)
      part = finish_.fold_lanes(step.op, step.dtype, combine(finish_, part, held(finish_, last)));
    const int totals =
        register_stream(step.out, across_ ? Stream::Kind::PerCoord : Stream::Kind::PerLine);
    finish_.store(totals, combine(finish_, finish_.load(totals), part));
  }

  const RegisterFacts& facts_;
  jit::VectorProgram program_;
  bool across_;
  jit::BlockBuilder start_{program_, program_.start};
  jit::BlockBuilder body_{program_, program_.body};
  jit::BlockBuilder finish_{program_, program_.finish};
  CompiledLoop loop_;
  std::map<int, int> values_, uniforms_;  // Nodes of the body, by register.
  std::map<std::pair<Argument::Kind, int>, int> walks_;
};

}  // namespace

bool has_table(const TileStep& offsets) {
  return !offsets.terms.of_axis.stride() || !offsets.terms.computed.empty();
}

std::optional<CompiledLoop> translate(const std::vector<const TileStep*>& steps,
                                      const std::set<int>& wanted, const RegisterFacts& facts,
                                      int lanes, bool across) {
  Translator translator(facts, lanes, across);
  for (const TileStep* step : steps) translator.add(*step, wanted.contains(step->out));
  return translator.finish();
}

}  // namespace surefit::cpu
