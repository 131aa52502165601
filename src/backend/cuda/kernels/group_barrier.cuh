// Barriers within half a block, and among the blocks of a cooperative launch, which are all
// resident together.

// The emulator brings its own.
#ifndef SUREFIT_EMULATOR
SUREFIT_SCALAR void sync_half_block() {
  asm volatile("bar.sync %0, %1;" ::"r"(1 + threadIdx.x / (kBlockThreads / 2)),
               "n"(kBlockThreads / 2)
               : "memory");
}

SUREFIT_SCALAR unsigned load_acquiring(const unsigned* word) {
  unsigned value;
  asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
  return value;
}

SUREFIT_SCALAR void add_releasing(unsigned* word, unsigned value) {
  asm volatile("red.release.gpu.global.add.u32 [%0], %1;" ::"l"(word), "r"(value) : "memory");
}

SUREFIT_SCALAR void let_others_run() {}
#endif

/// The threads of a block that work in step: all of them, or each half by itself.
template <int kCount>
struct Teams {
  static constexpr int kTeams = kCount;
  static constexpr int kThreads = kBlockThreads / kTeams;

  static SUREFIT_SCALAR unsigned number() { return kTeams == 1 ? 0 : threadIdx.x / kThreads; }
  static SUREFIT_SCALAR unsigned thread() { return threadIdx.x % kThreads; }
  static SUREFIT_SCALAR void sync() {
    if constexpr (kTeams == 1) {
      __syncthreads();
    } else {
      sync_half_block();
    }
  }
};

/// A barrier among teams of several blocks. The arrivals of one round add kRound to the counter in
/// all. So the counter must be zero before its first launch, and never needs a reset.
template <class Team>
class GroupBarrier {
 public:
  /// This team is number `member` of `members`. No round can end before it has read the counter.
  SUREFIT_SCALAR GroupBarrier(unsigned* counter, int member, int members)
      : counter_(counter),
        share_(member == 0 ? kRound - (members - 1) : 1),
        goal_(Team::thread() == kWaiter ? load_acquiring(counter) / kRound * kRound : 0) {}

  /// What the team has stored so far will be seen by every team that has waited.
  SUREFIT_SCALAR void arrive() {
    Team::sync();
    if (Team::thread() == kSender) add_releasing(counter_, share_);
    goal_ += kRound;
  }

  SUREFIT_SCALAR void wait() const {
    while (Team::thread() == kWaiter && static_cast<int>(load_acquiring(counter_) - goal_) < 0)
      let_others_run();
    Team::sync();
  }

 private:
  static constexpr unsigned kRound = 1 << 16;
  // The last warps have the least to store.
  static constexpr unsigned kSender = Team::kThreads - 32;
  static constexpr unsigned kWaiter = Team::kThreads - 64;

  unsigned* counter_;
  unsigned share_, goal_;
};
