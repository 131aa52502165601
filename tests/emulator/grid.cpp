// Runs a kernel one block at a time, with a fiber for each thread. In a cooperative launch, a block
// that waits for others is set aside with its shared memory.

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <list>
#include <memory>
#include <span>
#include <vector>

#include "emulator.h"

// Saves this stack in *from and resumes `to`. swapcontext would make a system call each time.
extern "C" __attribute__((visibility("hidden"))) void switch_stacks(void** from, void* to);
asm(R"(
  .pushsection .text
switch_stacks:
  .irp name, rbp, rbx, r12, r13, r14, r15
  push %\name
  .endr
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  .irp name, r15, r14, r13, r12, rbx, rbp
  pop %\name
  .endr
  pop %rax
  jmp *%rax
  .popsection
)");

namespace emulator {
namespace {

constexpr int kSavedRegisters = 6;
// Not a power of two, which would put the tops of all stacks in the same cache sets.
constexpr std::size_t kStackWords = 8192 + 40;

enum class State { Ready, AtExchange, AtBarrier, Paused, Done };

struct Fiber {
  void* stack_pointer;
  State state;
  unsigned waits_on;  // The exchange's mask, or the barrier's site.
  Offer offer;
};

struct Block {
  unsigned number;
  bool backwards;
  std::vector<char> shared;  // While it is set aside.
  std::array<Fiber, kMaxThreads> fibers;
  alignas(16) void* stacks[kMaxThreads][kStackWords];
};

// The driver runs one kernel at a time, under its lock.
Fiber* fibers;
std::uint64_t barriers_passed;
std::array<Offer, kWarpSize> offers;
void* scheduler;
Runtime runtime;
const Kernel* running;
void* const* running_parameters;

void yield(State state, unsigned waits_on) {
  Fiber& fiber = fibers[runtime.thread.x];
  fiber.state = state;
  fiber.waits_on = waits_on;
  switch_stacks(&fiber.stack_pointer, scheduler);
}

void fiber_main() {
  running->run(running_parameters);
  yield(State::Done, 0);
}

void barrier(int site) { yield(State::AtBarrier, site); }

void pause() { yield(State::Paused, 0); }

const Offer* exchange(unsigned mask, const Offer& offer) {
  if ((mask >> runtime.thread.x % kWarpSize & 1) == 0) die("a lane is missing from its own mask");
  fibers[runtime.thread.x].offer = offer;
  yield(State::AtExchange, mask);
  return offers.data();
}

/// Releases the lanes of one exchange that all have reached. False if no lane is at an exchange.
bool release_exchange(std::span<Fiber> warp) {
  bool waiting = false;
  for (const Fiber& candidate : warp) {
    if (candidate.state != State::AtExchange) continue;
    waiting = true;
    const unsigned mask = candidate.waits_on;
    unsigned arrived = 0;
    unsigned live = 0;
    for (std::size_t lane = 0; lane < warp.size(); ++lane) {
      if (warp[lane].state != State::Done) live |= 1U << lane;
      if (warp[lane].state == State::AtExchange && warp[lane].waits_on == mask)
        arrived |= 1U << lane;
    }
    if (arrived != (mask & live)) continue;
    std::memset(offers.data(), 0xff, sizeof offers);
    for (std::size_t lane = 0; lane < warp.size(); ++lane) {
      if ((arrived >> lane & 1) == 0) continue;
      offers[lane] = warp[lane].offer;
      warp[lane].state = State::Ready;
    }
    return true;
  }
  if (waiting) die("a shuffle, vote or __syncwarp is not reached by every live lane in its mask");
  return false;
}

/// Runs a warp until each of its lanes is at a barrier or done.
void run_warp(unsigned first, unsigned count, bool backwards) {
  do {
    for (unsigned i = 0; i < count; ++i) {
      runtime.thread.x = first + (backwards ? count - 1 - i : i);
      const Fiber& fiber = fibers[runtime.thread.x];
      if (fiber.state == State::Ready) switch_stacks(&scheduler, fiber.stack_pointer);
    }
  } while (release_exchange({&fibers[first], count}));
}

/// False if every thread is done.
bool release_barrier(std::span<Fiber> block) {
  const Fiber* first = nullptr;
  for (Fiber& fiber : block) {
    if (fiber.state == State::Done) continue;
    if (first == nullptr) first = &fiber;
    if (fiber.waits_on != first->waits_on) die("threads wait at different calls of __syncthreads");
    fiber.state = State::Ready;
  }
  ++barriers_passed;
  return first != nullptr;
}

bool release_half(std::span<Fiber> half) {
  const auto waits = [](const Fiber& fiber) {
    return fiber.state == State::AtBarrier && static_cast<int>(fiber.waits_on) == kHalfBlockSite;
  };
  return std::ranges::all_of(half, waits) && release_barrier(half);
}

void start(Block& block, unsigned threads) {
  std::fill(running->shared_begin, running->shared_end, '\xff');
  for (unsigned i = 0; i < threads; ++i) {
    // fiber_main must find the stack aligned as it is after a call.
    void** entry = &block.stacks[i][kStackWords - 2];
    *entry = reinterpret_cast<void*>(fiber_main);
    block.fibers[i] = {entry - kSavedRegisters, State::Ready};
  }
}

/// Runs a block as far as it can go. False if it had to be set aside.
bool advance(Block& block, unsigned threads) {
  runtime.block.x = block.number;
  fibers = block.fibers.data();
  const std::span all(fibers, threads);
  const unsigned warps = (threads + kWarpSize - 1) / kWarpSize;
  while (true) {
    for (unsigned i = 0; i < warps; ++i) {
      const unsigned first = (block.backwards ? warps - 1 - i : i) * kWarpSize;
      run_warp(first, std::min<unsigned>(kWarpSize, threads - first), block.backwards);
    }
    if (release_half(all.first(threads / 2)) || release_half(all.last(threads / 2))) continue;
    if (std::ranges::count(all, State::Paused, &Fiber::state) > 0) break;
    if (!release_barrier(all)) return true;
  }
  for (Fiber& fiber : all) {
    if (fiber.state == State::Paused) fiber.state = State::Ready;
  }
  block.shared.assign(running->shared_begin, running->shared_end);
  return false;
}

void run_blocks(unsigned blocks, unsigned threads, bool is_cooperative) {
  static unsigned launches = 0;
  // Only the pages of a stack that are used take memory. Never destroyed, like the context.
  static auto& idle = *new std::list<std::unique_ptr<Block>>;
  std::list<std::unique_ptr<Block>> waiting;
  ++launches;
  for (unsigned number = blocks; number-- > 0;) {
    if (idle.empty()) idle.push_back(std::make_unique_for_overwrite<Block>());
    Block& block = *idle.front();
    block.number = number;
    block.backwards = (number + launches) % 2 == 0;
    start(block, threads);
    if (advance(block, threads)) continue;
    if (!is_cooperative) die("a block waits for others, and the launch is not cooperative");
    waiting.splice(waiting.end(), idle, idle.begin());
  }
  while (!waiting.empty()) {
    const std::uint64_t before = barriers_passed;
    for (auto next = waiting.begin(); next != waiting.end();) {
      const auto block = next++;
      std::ranges::copy((*block)->shared, running->shared_begin);
      if (advance(**block, threads)) idle.splice(idle.begin(), waiting, block);
    }
    if (barriers_passed == before) die("blocks wait for each other for ever");
  }
}

void on_fault(int signal) {
  die(signal == SIGILL   ? "a misaligned access, or an index past the end of an array"
      : signal == SIGFPE ? "an integer division by zero, or one that overflows"
                         : "an access outside every allocation");
}

}  // namespace

void die(const char* message) {
  std::fprintf(stderr, "CUDA emulator: %s\n", message);
  if (running != nullptr) {
    std::fprintf(stderr, "  in kernel %s, block %u of %u, thread %u\n", running->name,
                 runtime.block.x, runtime.grid_size.x, runtime.thread.x);
  }
  std::abort();
}

void run_grid(Kernel& kernel, unsigned blocks, unsigned threads, void* const* parameters,
              bool is_cooperative) {
  constexpr std::array kFaults{SIGSEGV, SIGILL, SIGFPE};
  std::array<void (*)(int), kFaults.size()> handlers{};
  for (std::size_t i = 0; i < kFaults.size(); ++i) handlers[i] = std::signal(kFaults[i], on_fault);

  runtime = {{}, {}, {threads, 1, 1}, {blocks, 1, 1}, barrier, exchange, pause};
  *kernel.runtime = &runtime;
  running = &kernel;
  running_parameters = parameters;
  run_blocks(blocks, threads, is_cooperative);
  running = nullptr;
  for (std::size_t i = 0; i < kFaults.size(); ++i) std::signal(kFaults[i], handlers[i]);
}

}  // namespace emulator
