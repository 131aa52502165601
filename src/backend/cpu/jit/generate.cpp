// The loops around a VectorProgram's blocks.

#include <algorithm>

#include "backend/cpu/jit/block_writer.h"
#include "backend/cpu/vector_ops.h"

namespace surefit::cpu::jit {
namespace {

using namespace x86;

constexpr int kCoord = LoopRegisters::kCoord, kLine = LoopRegisters::kLine;
// The lines of a run, when the loop goes across.
constexpr int kFirstLine = kRsi, kEndOfLines = kR8;
constexpr std::array kFree{kR9, kR10, kR11, kRbx, kRbp, kR12, kR13, kR14, kR15};
// The caller expects those after the first three to be kept.
constexpr std::size_t kFirstKept = 3;
static_assert(kFree.size() == VectorProgram::kMostWalks);

class Generator {
 public:
  explicit Generator(const VectorProgram& program) : program_(program) {
    for (std::size_t i = 0; i < program.walks.size(); ++i)
      registers_.positions.push_back(kFree.at(taken_++));
    for (std::size_t i = 0; i < program.streams.size(); ++i)
      registers_.bases.push_back(taken_ < kFree.size() ? kFree[taken_++] : -1);
  }

  MachineCode generate() {
    for (std::size_t i = kFirstKept; i < taken_; ++i) out_.push(kFree[i]);
    for (std::size_t i = 0; i < program_.streams.size(); ++i) {
      if (registers_.bases[i] >= 0)
        out_.integer(Integer::Move, registers_.bases[i], word(program_.streams[i].word));
    }
    write_tail_mask(out_, program_.lanes);
    program_.across ? write_runs() : write_lines();
    for (std::size_t i = taken_; i-- > kFirstKept;) out_.pop(kFree[i]);
    out_.leave();
    return {out_.code(), words_};
  }

 private:
  static Operand word(int number) { return LoopRegisters::word(number); }

  void write(const Block& block, bool is_tail) {
    words_ = std::max(words_, write_block(out_, program_, registers_, block, is_tail));
  }

  void find_line() {
    for (std::size_t i = 0; i < program_.walks.size(); ++i) {
      const int position = registers_.positions[i];
      out_.integer(Integer::Move, position, word(program_.walks[i].word));
      if (program_.walks[i].has_table) {
        out_.integer(Integer::Move, position, {.base = position, .index = kLine, .scale = 8});
      } else {
        out_.integer(Integer::Multiply, position, {kLine});
      }
    }
  }

  /// `visit(is_tail)` writes the work of one vector.
  template <class Visit>
  void for_each_vector(const Visit& visit) {
    out_.clear(kCoord);
    out_.integer(Integer::Compare, kCoord, word(kWholeWidth));
    const std::size_t none_whole = out_.jump_ahead(Condition::NotLess);
    const std::size_t again = out_.here();
    visit(false);
    repeat_while_less(kCoord, static_cast<std::int8_t>(program_.lanes), word(kWholeWidth), again);
    out_.land(none_whole);
    out_.clear(LoopRegisters::kSpare);
    out_.integer(Integer::Compare, LoopRegisters::kSpare, word(kTailWidth));
    const std::size_t no_tail = out_.jump_ahead(Condition::NotLess);
    visit(true);
    out_.land(no_tail);
  }

  void repeat_while_less(int counter, std::int8_t step, const Operand& end, std::size_t start) {
    out_.add(counter, step);
    out_.integer(Integer::Compare, counter, end);
    out_.jump_back(Condition::Less, start);
  }

  void write_lines() {
    out_.clear(kLine);
    const std::size_t next_line = out_.here();
    find_line();
    write(program_.start, false);
    for_each_vector([&](bool is_tail) {
      write(program_.body, is_tail);
      for (const int position : registers_.positions)
        out_.add(position, static_cast<std::int8_t>(program_.lanes));
    });
    write(program_.finish, false);
    repeat_while_less(kLine, 1, word(kLines), next_line);
  }

  /// A processor does not foresee the order of a loop across.
  void fetch_ahead() {
    for (const Stream& stream : program_.streams) {
      if (stream.ahead < 0) continue;
      out_.integer(Integer::Move, LoopRegisters::kSpare, word(stream.ahead));
      out_.prefetch({.base = LoopRegisters::kSpare,
                     .index = registers_.positions[stream.walk],
                     .scale = static_cast<int>(size_of(stream.dtype))},
                    stream.is_written);
    }
  }

  void write_runs() {
    out_.clear(kFirstLine);
    const std::size_t next_run = out_.here();
    out_.integer(Integer::Address, kEndOfLines, {-1, kFirstLine, kReducedLines});
    out_.integer(Integer::Compare, kEndOfLines, word(kLines));
    out_.integer(Integer::MoveIfGreater, kEndOfLines, word(kLines));
    for_each_vector([&](bool is_tail) {
      write(program_.start, is_tail);
      out_.integer(Integer::Move, kLine, {kFirstLine});
      const std::size_t next_line = out_.here();
      find_line();
      for (const int position : registers_.positions)
        out_.integer(Integer::Add, position, {kCoord});
      fetch_ahead();
      write(program_.body, is_tail);
      repeat_while_less(kLine, 1, {kEndOfLines}, next_line);
      write(program_.finish, is_tail);
    });
    repeat_while_less(kFirstLine, kReducedLines, word(kLines), next_run);
  }

  const VectorProgram& program_;
  Assembler out_;
  LoopRegisters registers_;
  std::size_t taken_ = 0;  // Of kFree.
  std::int64_t words_ = 0;
};

}  // namespace

MachineCode generate(const VectorProgram& program) { return Generator(program).generate(); }

}  // namespace surefit::cpu::jit
