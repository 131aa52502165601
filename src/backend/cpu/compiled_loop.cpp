#include "backend/cpu/compiled_loop.h"

#include <algorithm>
#include <array>
#include <utility>

#include "backend/cpu/jit/vector_program.h"

namespace surefit::cpu {
namespace {

using std::int64_t;
using Kind = CompiledLoop::Argument::Kind;

// Eight lanes from the middle of it select the first so many.
constexpr std::array<std::int32_t, 16> kFirstLanes{-1, -1, -1, -1, -1, -1, -1, -1};

int64_t as_word(const void* address) { return reinterpret_cast<std::intptr_t>(address); }

const Offsets& offsets_in(const Frame& frame, int reg) {
  return *static_cast<const Offsets*>(frame.registers[reg]);
}

int64_t word_for(const CompiledLoop::Argument& argument, const Frame& frame) {
  switch (argument.kind) {
    case Kind::Value: return *static_cast<const std::int32_t*>(frame.registers[argument.reg]);
    case Kind::Register: return as_word(frame.registers[argument.reg]);
    case Kind::Data: return as_word(frame.data(argument.element_bytes));
    case Kind::Width: return frame.minor.size();
    case Kind::DataStride: return frame.region.stride;
    case Kind::LineStride: return offsets_in(frame, argument.reg).step;
    case Kind::LineTable: return as_word(offsets_in(frame, argument.reg).table());
    case Kind::Buffer:
    case Kind::Ahead: break;
  }
  int64_t first = argument.access.offset;
  for (const Level level : {kUniform, kPerLine, kPerCoord}) {
    const int part = argument.access.parts[level];
    if (part >= 0 && (level != kPerLine || !argument.has_table))
      first += offsets_in(frame, part).first;
  }
  if (argument.kind == Kind::Ahead) {
    const Offsets& lines = offsets_in(frame, argument.access.parts[kPerLine]);
    // A run of lines later, or more if they are short.
    constexpr int64_t kLeastElements = 1024;
    first += std::max(kReducedLines * lines.step, kLeastElements);
  }
  return as_word(frame.bindings.addresses[argument.buffer]) + first * argument.element_bytes;
}

}  // namespace

std::vector<int> CompiledLoop::reads() const {
  std::vector<int> read;
  for (const Argument& argument : arguments) {
    read.push_back(argument.reg);
    read.insert(read.end(), argument.access.parts.begin(), argument.access.parts.end());
  }
  std::erase_if(
      read, [&](int reg) { return reg < 0 || std::ranges::count(outputs, reg, &Output::reg) > 0; });
  return read;
}

void CompiledLoop::run(Frame& frame) const {
  thread_local Scratch scratch;
  auto* given = scratch.reserve<int64_t>(room);
  std::ranges::copy(words, given);
  for (const Output& output : outputs) frame.registers[output.reg] = frame.storage + output.storage;
  int64_t lines = frame.major.size();
  int64_t width = frame.minor.size();
  bool is_one_line = ignores_lines;
  for (const Argument& argument : arguments) {
    const int64_t word = given[argument.word] = word_for(argument, frame);
    if (argument.kind == Kind::DataStride || argument.kind == Kind::LineStride)
      is_one_line = is_one_line && word == width;
  }
  if (is_one_line) width *= std::exchange(lines, 1);
  const int64_t tail = width & (lanes - 1);
  given[jit::kLines] = lines;
  given[jit::kWholeWidth] = width - tail;
  given[jit::kTailWidth] = tail;
  given[jit::kTailMask] = lanes == 16 ? (1 << tail) - 1 : as_word(&kFirstLanes[8 - tail]);
  reinterpret_cast<void (*)(int64_t*)>(const_cast<void*>(code.get()))(given);
}

}  // namespace surefit::cpu
