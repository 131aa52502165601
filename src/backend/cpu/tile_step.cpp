#include "backend/cpu/tile_step.h"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <span>
#include <utility>

#include "backend/scalar_math.h"
#include "core/dtypes.h"

namespace surefit::cpu {
namespace {

using std::int32_t;
using std::int64_t;

template <class T>
void check_indices(const TileStep& step, const Frame& frame, void* out) {
  const auto* indices = static_cast<const T*>(frame.registers[step.in[0]]);
  const T limit = *static_cast<const T*>(frame.registers[step.in[1]]);
  bool all_inside = true;
  for (int64_t i = 0, count = frame.count(step.level); i < count; ++i) {
    const bool inside = indices[i] >= 0 && indices[i] < limit;
    static_cast<T*>(out)[i] = inside ? indices[i] : 0;
    all_inside &= inside;
  }
  if (!all_inside) frame.bindings.index_failed->store(true, std::memory_order_relaxed);
}

template <class Out, class Function>
void map_positions(const TileStep& step, const Frame& frame, void* out, const Function& function) {
  std::array<int64_t, kTilePoints> at;  // NOLINT(*-member-init)
  step.access.positions(frame, at.data());
  for (int64_t i = 0, count = frame.count(step.level); i < count; ++i)
    static_cast<Out*>(out)[i] = function(at[i], i);
}

void draw(const TileStep& step, const Frame& frame, void* out) {
  const auto key = [&](int word, int64_t point) {
    return static_cast<const int32_t*>(frame.registers[step.in[word]])[point & step.mask[word]];
  };
  if (step.action == TileStep::Action::Permutation) {
    return map_positions<int32_t>(step, frame, out, [&](int64_t at, int64_t i) {
      return scalar::permuted(key(0, i), key(1, i), at, step.literal.integer);
    });
  }
  const auto draw_run = [&](int64_t point, int64_t at, int64_t count) {
    int32_t* to = static_cast<int32_t*>(out) + point;
    for (; count > 0 && at % 4 != 0; --count)
      *to++ = scalar::random_bits(key(0, 0), key(1, 0), at++);
    step.random(to, key(0, 0), key(1, 0), nullptr, at / 4, count);
  };
  if (step.mask[0] == 0 && step.mask[1] == 0) {
    const int64_t count = frame.count(step.level);
    if (const auto first = step.access.single_run(frame)) return draw_run(0, *first, count);
    std::array<int64_t, kTilePoints> starts;  // NOLINT(*-member-init)
    if (step.access.line_starts(frame, starts.data())) {
      const int64_t width = frame.minor.size();
      const std::span lines(starts.data(), count / width);
      if (width % 4 != 0 || std::ranges::any_of(lines, [](int64_t at) { return at % 4 != 0; })) {
        for (int64_t line = 0; line < std::ssize(lines); ++line)
          draw_run(line * width, lines[line], width);
        return;
      }
      // Short lines share a vector of counters.
      std::array<int64_t, kTilePoints / 4> counters;  // NOLINT(*-member-init)
      for (int64_t* next = counters.data(); const int64_t at : lines) {
        std::iota(next, next + width / 4, at / 4);
        next += width / 4;
      }
      return step.random(static_cast<int32_t*>(out), key(0, 0), key(1, 0), counters.data(), 0,
                         count);
    }
  }
  map_positions<int32_t>(step, frame, out, [&](int64_t at, int64_t i) {
    return scalar::random_bits(key(0, i), key(1, i), at);
  });
}

void fill(const TileStep& step, int64_t count, void* out) {
  visit_held(step.dtype, [&]<class T>(T) {
    std::fill_n(static_cast<T*>(out), count,
                std::is_integral_v<T> ? static_cast<T>(step.literal.integer)
                                      : static_cast<T>(step.literal.real));
  });
}

/// Where the access's elements lie in `buffer`, if they lie as in a register.
void* in_place(const Frame& frame, const Access& access, int buffer, std::size_t element_size) {
  const std::optional<int64_t> first = access.single_run(frame);
  if (!first) return nullptr;
  return static_cast<std::byte*>(frame.bindings.addresses[buffer]) +
         *first * static_cast<int64_t>(element_size);
}

void run_strip_loop(const StripLoop& strip_loop, Frame& frame, int64_t count) {
  const auto own = [&](const StripLoop::Port& port) { return frame.storage + port.storage; };
  for (const StripLoop::Port& port : strip_loop.inner) frame.registers[port.reg] = own(port);
  for (const StripLoop::Port& port : strip_loop.ports) {
    if (!port.is_written) continue;
    void* stored = port.buffer < 0 || count < kStrip
                       ? nullptr
                       : in_place(frame, port.access, port.buffer, sizeof(float));
    frame.registers[port.reg] = stored != nullptr ? stored : own(port);
  }
  const int64_t whole = count - count % kStrip;
  strip_loop.run(strip_loop.strip_ops.data(), frame.registers, 0, whole);
  if (whole == count) return;

  // Buffers have no padding, so the last strip runs in the registers' own storage.
  thread_local std::vector<const void*> coords;
  coords.resize(std::max(coords.size(), strip_loop.ports.size()));
  const auto copy_end = [&](const void* to, const void* from) {
    if (to == from) return;
    std::memcpy(static_cast<float*>(const_cast<void*>(to)) + whole,
                static_cast<const float*>(from) + whole, (count - whole) * sizeof(float));
  };
  const void** coord = coords.data();
  for (const StripLoop::Port& port : strip_loop.ports) {
    *coord = std::exchange(frame.registers[port.reg], own(port));
    if (!port.is_written) copy_end(own(port), *coord);
    ++coord;
  }
  strip_loop.run(strip_loop.strip_ops.data(), frame.registers, whole, count);
  coord = coords.data();
  for (const StripLoop::Port& port : strip_loop.ports) {
    if (port.is_written) copy_end(*coord, own(port));
    frame.registers[port.reg] = *coord++;
  }
}

}  // namespace

std::vector<int> TileStep::reads() const {
  if (action == Action::Compiled) return compiled.reads();
  std::vector<int> read(in.begin(), in.end());
  read.insert(read.end(), access.parts.begin(), access.parts.end());
  for (const Terms::Computed& each : terms.computed) read.push_back(each.reg);
  std::erase(read, -1);
  return read;
}

void TileStep::run(Frame& frame) const {
  void* const own = frame.storage + storage;
  const void* const first = in[0] >= 0 ? frame.registers[in[0]] : nullptr;
  const void* result = own;
  const int64_t lines = frame.lines(level);
  const int64_t width = frame.width(level);
  switch (action) {
    case Action::Operation:
    case Action::StripLoop: return run_strip_loop(strip_loop, frame, lines * width);
    case Action::Compiled: return compiled.run(frame);
    case Action::Map: {
      const auto operand = [&](int i) { return in[i] >= 0 ? frame.registers[in[i]] : nullptr; };
      map({own, {first, operand(1), operand(2)}, mask}, lines * width);
      break;
    }
    case Action::Fill: fill(*this, lines * width, own); break;
    case Action::Offsets: terms.evaluate(frame, level, own); break;
    case Action::Load:
      result = may_borrow ? in_place(frame, access, buffer, size_of(dtype)) : nullptr;
      if (result != nullptr) break;
      access.load(frame, frame.bindings.addresses[buffer], dtype, copy, own);
      result = own;
      break;
    case Action::LoadData:
      // The GEMM's own memory is padded, so it can always be borrowed.
      if (lines == 1 || frame.region.stride == width) {
        result = frame.data(size_of(dtype));
      } else {
        copy({own, width}, {frame.data(size_of(dtype)), frame.region.stride}, lines, width);
      }
      break;
    case Action::Position:
      if (dtype == DType::Int64) {
        access.positions(frame, static_cast<int64_t*>(own));
      } else if (const auto start = access.single_run(frame)) {
        std::iota(static_cast<int32_t*>(own), static_cast<int32_t*>(own) + lines * width,
                  static_cast<std::uint32_t>(*start));
      } else {
        map_positions<int32_t>(*this, frame, own,
                               [](int64_t at, int64_t) { return static_cast<int32_t>(at); });
      }
      break;
    case Action::CheckIndex:
      (dtype == DType::Int64 ? check_indices<int64_t> : check_indices<int32_t>)(*this, frame, own);
      break;
    case Action::RandomBits:
    case Action::Permutation: draw(*this, frame, own); break;
    case Action::Repeat:
      if (mask[0] == 0) {
        repeat(own, first, 1, lines * width);
      } else {
        repeat(own, first, lines, width);
      }
      break;
    case Action::Replicate: copy({own, width}, {first, 0}, lines, width); break;
    case Action::Accumulate: return reduce(own, first, lines, width);
    case Action::Store:
      if (first == in_place(frame, access, buffer, size_of(dtype))) return;
      return access.store(frame, frame.bindings.addresses[buffer], dtype, copy, first);
    case Action::StoreData:
      return copy({frame.data(size_of(dtype)), frame.region.stride}, {first, width}, lines, width);
  }
  frame.registers[out] = result;
}

}  // namespace surefit::cpu
