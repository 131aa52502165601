// The GEMM of a time step, with its weights spread over the shared memory of a group of blocks.
//
// A group has one team from each of its blocks, and takes kRows samples. Each block owns kOwned
// units. Its team publishes kInputs values for each of them, and then computes kResults values for
// each from what the whole group has published.
//
// Both operands are held as float16, which has TF32's 11 significant bits in half the bytes. They
// get float32's range from powers of two: one for each result's weights, and one for each sample.
// Only a value under 2^-21 of the largest beside it is rounded more coarsely than by TF32, and its
// error is at most 2^-31 of that largest.

// The emulator brings its own.
#ifndef SUREFIT_EMULATOR
SUREFIT_SCALAR unsigned to_float16_pair(float low, float high) {
  unsigned pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

SUREFIT_SCALAR unsigned multiply_float16_pairs(unsigned a, unsigned b) {
  unsigned pair;
  asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(pair) : "r"(a), "r"(b));
  return pair;
}
#endif

/// A warp has 16 kM rows and 8 kN results, and the warps that are left over share out k. They add
/// their sums into shared memory in kFolds turns. A warp has kDepth loads of each row in flight.
template <class OwnTeam, int kAllUnits, int kUnitInputs, int kUnitResults, int kOwnedUnits, int kM,
          int kN, int kRowWarps, int kColumnWarps, int kFolds, int kDepth>
class SpreadGemm {
 public:
  using Team = OwnTeam;
  static constexpr int kUnits = kAllUnits, kOwned = kOwnedUnits;
  static constexpr int kInputs = kUnitInputs, kResults = kUnitResults;
  static constexpr int kRows = 16 * kM * kRowWarps;
  static constexpr int kMembers = (kUnits + kOwned - 1) / kOwned;
  /// Each result of each owned unit has a line of weights.
  static constexpr int kLines = kResults * kOwned;

 private:
  // A packet is 16 bytes of one row, which come from one block. A chunk is four packets.
  static constexpr int kPadded = (kUnits + 7) / 8 * 8;
  static constexpr int kPackets = kInputs * kPadded / 8;
  static constexpr int kChunks = (kPackets + 3) / 4;
  static constexpr int kWarpsK = Team::kThreads / 32 / kRowWarps / kColumnWarps;
  static constexpr int kParts = kWarpsK / kFolds;
  // These three spread accesses over the banks.
  static constexpr int kLinePitch = (kChunks | 1) * 16;
  static constexpr int kSumPitch = kLines | 8;
  static constexpr int kFactorPitch = kRows + 8;

  // The largest value of a line or a row is brought to 2^kTop. A block publishes its own largest as
  // 2^kPublishedTop, which leaves half of float16's range to the factor that makes up the rest.
  static constexpr int kTop = 14;
  static constexpr int kPublishedTop = 7;

 public:
  /// What a group publishes for one step. There are two, which take turns.
  struct Message {
    unsigned words[kChunks][kRows][16];
    int exponents[kRows][kMembers];
  };

  struct Scratch {
    float row_scales[kRows];
    int own_exponents[kRows];
    union {
      unsigned factors[kMembers][kFactorPitch];
      float sums[kParts][kRows][kSumPitch];
    };
  };

  struct Shared {
    unsigned weights[kLines][kLinePitch];
    float line_scales[kLines], bias[kLines];
    Scratch scratches[Team::kTeams];
  };

  /// Each group has 128 bytes of `counters`, and two of `messages`.
  SUREFIT_SCALAR SpreadGemm(unsigned* counters, unsigned* messages, unsigned block, float* shared)
      : group_(block / kMembers * Team::kTeams + Team::number()),
        member_(block % kMembers),
        barrier_(counters + 32 * group_, member_, kMembers),
        messages_(reinterpret_cast<Message*>(messages) + 2 * group_),
        shared_(*reinterpret_cast<Shared*>(shared)),
        scratch_(shared_.scratches[Team::number()]) {}

  SUREFIT_SCALAR int group() const { return group_; }
  SUREFIT_SCALAR int first_unit() const { return member_ * kOwned; }

  /// `matrix` is [kResults, kUnits, kInputs, kUnits], and `bias` is [kResults, kUnits] or null.
  /// A warp takes whole lines into its registers.
  SUREFIT_SCALAR void keep(const float* matrix, const float* bias) {
    const auto result_of = [&](int line) {
      return line / kOwned * kUnits + min(first_unit() + line % kOwned, kUnits - 1);
    };
    for (int line = threadIdx.x; line < kLines; line += kBlockThreads)
      shared_.bias[line] = bias != nullptr ? bias[result_of(line)] : 0;
    constexpr int kPacks = (kChunks + 3) / 4;
    constexpr int kRounds = (kLines / 8 * kPacks + 27) / 28;
    constexpr int kAtOnce = (kLines / 8 + kRounds - 1) / kRounds;
    const int lane = threadIdx.x % 32;
#pragma unroll 1
    for (int round = 0; round < kRounds; ++round) {
      // Groups start at different lines, and so in different parts of the cache.
      const int first = (round + group_ / Team::kTeams) % kRounds * 8 * kAtOnce + threadIdx.x / 32;
      const auto line_of = [&](int i) { return min(first + 8 * i, kLines - 1); };
      Pack<float, 4> packs[kAtOnce][kPacks];
      int exponents[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const float* from = matrix + result_of(line_of(i)) * kInputs * kUnits;
#pragma unroll
        for (int j = 0; j < kPacks; ++j) packs[i][j] = weights_at(from, 128 * j + 4 * lane);
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) exponents[i] = largest_among<32>(exponent_of(packs[i]));
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        // Threads that share a place store the same value.
        const int line = line_of(i);
        shared_.line_scales[line] = power_of_two(exponents[i] - kTop);
#pragma unroll
        for (int j = 0; j < kPacks; ++j) {
          if (const int word = 64 * j + 2 * lane; word < 16 * kChunks)
            store_scaled(shared_.weights[line] + word, packs[i][j],
                         power_of_two(kTop - exponents[i]));
        }
      }
    }
    if (Team::thread() < kRows) scratch_.own_exponents[Team::thread()] = kLeastExponent;
    __syncthreads();
  }

  /// A thread's item i is kWidth neighbouring units of one sample. It may lie past the last row.
  template <int kWidth>
  static SUREFIT_SCALAR int row_of(int i) {
    return (Team::thread() + i * Team::kThreads) / (kOwned / kWidth);
  }
  template <int kWidth>
  static SUREFIT_SCALAR int column_of(int i) {
    return (Team::thread() + i * Team::kThreads) % (kOwned / kWidth) * kWidth;
  }

  /// Units past the last must have zeros. A `multiply` must come between two calls.
  template <int kItems, int kWidth>
  SUREFIT_SCALAR void publish(const Pack<float, kWidth> (&values)[kItems][kInputs]) {
    turn_ ^= 1;
    Message& message = messages_[turn_];
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (row_of<kWidth>(i) < kRows)
        atomicMax(scratch_.own_exponents + row_of<kWidth>(i), exponent_of(values[i]));
    }
    Team::sync();
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      const int row = row_of<kWidth>(i);
      const int unit = first_unit() + column_of<kWidth>(i);
      if (row >= kRows || unit >= kPadded) continue;
      const int exponent = scratch_.own_exponents[row];
      if (column_of<kWidth>(i) == 0) message.exponents[row][member_] = exponent;
#pragma unroll
      for (int input = 0; input < kInputs; ++input) {
        const unsigned k = input * kPadded + unit;
        store_scaled(reinterpret_cast<unsigned short*>(message.words[k / 32][row]) + k % 32,
                     values[i][input], power_of_two(kPublishedTop - exponent));
      }
    }
    barrier_.arrive();
    if (Team::thread() < kRows) scratch_.own_exponents[Team::thread()] = kLeastExponent;
  }

  /// Waits for the group, and multiplies what it has published. `meanwhile` is called once the
  /// first loads are on their way.
  template <class Meanwhile>
  SUREFIT_SCALAR void multiply(const Meanwhile& meanwhile) {
    constexpr int kTrips = (kChunks + kWarpsK - 1) / kWarpsK;
    const int warp = Team::thread() / 32;
    const int part = warp / (kRowWarps * kColumnWarps);
    const int first_line = warp / kRowWarps % kColumnWarps * 8 * kN;
    const int g = Team::thread() % 32 / 4;
    const int t = Team::thread() % 4;
    const int row = warp % kRowWarps * 16 * kM + g;
    const bool works = 8 * kN * (kColumnWarps - 1) < kLines || first_line < kLines;
    const Message& message = messages_[turn_];

    // The order of k within a chunk is free, so each lane takes a whole packet of both operands.
    Pack<unsigned, 4> ring[kDepth][2 * kM];
    const auto fetch = [&](int trip) {
      const int chunk = trip * kWarpsK + part;
      const bool is_real = trip + 1 < kTrips || 4 * chunk + t < kPackets;
#pragma unroll
      for (int i = 0; i < 2 * kM; ++i) {
        ring[trip % kDepth][i] =
            is_real ? load<4>(message.words[chunk][row + 8 * i] + 4 * t) : Pack<unsigned, 4>{};
      }
    };
    barrier_.wait();
    set_factors(message, [&] {
#pragma unroll
      for (int trip = 0; trip < kDepth && trip < kTrips; ++trip) fetch(trip);
      meanwhile();
    });

    float sums[kM][kN][4] = {};
    if (works) {
#pragma unroll
      for (int trip = 0; trip < kTrips; ++trip) {
        const int chunk = trip * kWarpsK + part;
        if (trip + 1 == kTrips && chunk >= kChunks) break;
        const unsigned* factors = scratch_.factors[(4U * chunk + t) % (kPadded / 8) / (kOwned / 8)];
        unsigned a[kM][2][4];
#pragma unroll
        for (int i = 0; i < 2 * kM; ++i) {
#pragma unroll
          for (int e = 0; e < 4; ++e) {
            a[i / 2][e / 2][e % 2 * 2 + i % 2] =
                multiply_float16_pairs(ring[trip % kDepth][i].at[e], factors[row + 8 * i]);
          }
        }
        if (trip + kDepth < kTrips) fetch(trip + kDepth);
        Pack<unsigned, 4> b[kN];
#pragma unroll
        for (int j = 0; j < kN; ++j)
          b[j] = load<4>(shared_.weights[min(first_line + 8 * j, kLines - 8) + g] + 16 * chunk +
                         4 * t);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
#pragma unroll
          for (int j = 0; j < kN; ++j) {
#pragma unroll
            for (int i = 0; i < kM; ++i)
              mma_float16(sums[i][j], a[i][half], {b[j].at[2 * half], b[j].at[2 * half + 1]});
          }
        }
      }
    }
    Team::sync();  // The factors have been read, and the sums take their place.
#pragma unroll
    for (int fold = 0; fold < kFolds; ++fold) {
      if (part / kParts == fold) put(sums, part % kParts, row, first_line + 2 * t, fold > 0);
      Team::sync();
    }
  }

  /// Of the last `multiply`, for kWidth lines from `line` on. Valid until the next `publish`.
  template <int kWidth>
  SUREFIT_SCALAR Pack<float, kWidth> result(int row, int line) const {
    auto total = sum_parts<kWidth>(scratch_.sums[0][row] + line, kParts, kRows * kSumPitch);
    const auto scales = load<kWidth>(shared_.line_scales + line);
    const auto bias = load<kWidth>(shared_.bias + line);
#pragma unroll
    for (int e = 0; e < kWidth; ++e)
      total.at[e] = fmaf(total.at[e] * scales.at[e], scratch_.row_scales[row], bias.at[e]);
    return total;
  }

 private:
  // From here up, every scale and its inverse are normal floats.
  static constexpr int kLeastExponent = kTop - 126;

  static SUREFIT_SCALAR float power_of_two(int exponent) {
    return __int_as_float((exponent + 127) << 23);
  }

  /// That of the largest value. Infinities and NaN stay what they are under any scale.
  template <int kCount, int kWidth>
  static SUREFIT_SCALAR int exponent_of(const Pack<float, kWidth> (&packs)[kCount]) {
    float largest = 0;
#pragma unroll
    for (int i = 0; i < kCount * kWidth; ++i)
      largest = fmaxf(largest, fabsf(packs[i / kWidth].at[i % kWidth]));
    return max((__float_as_int(largest) >> 23) - 127, kLeastExponent);
  }

  template <int kLanes>
  static SUREFIT_SCALAR int largest_among(int x) {
#pragma unroll
    for (int distance = 1; distance < kLanes; distance *= 2)
      x = max(x, __shfl_xor_sync(kWholeWarp, x, distance));
    return x;
  }

  template <int kWidth>
  static SUREFIT_SCALAR void store_scaled(void* to, const Pack<float, kWidth>& x, float scale) {
    if constexpr (kWidth == 1) {
      *static_cast<unsigned short*>(to) = to_float16_pair(x.at[0] * scale, 0);
    } else {
      Pack<unsigned, kWidth / 2> pairs;
#pragma unroll
      for (int e = 0; e < kWidth; e += 2)
        pairs.at[e / 2] = to_float16_pair(x.at[e] * scale, x.at[e + 1] * scale);
      store(static_cast<unsigned*>(to), pairs);
    }
  }

  /// Four weights from `k` on, where k counts the padding, which is zeros.
  static SUREFIT_SCALAR Pack<float, 4> weights_at(const float* line, unsigned k) {
    const int unit = k % kPadded;
    const float* first = line + k / kPadded * kUnits + unit;
    Pack<float, 4> pack{};
    if (k >= 8 * kPackets || unit >= kUnits) return pack;
    if (kUnits % 4 == 0) return load<4>(first);
#pragma unroll
    for (int e = 0; e < 4; ++e) pack.at[e] = unit + e < kUnits ? first[e] : 0;
    return pack;
  }

  /// Finds the factors that bring all the blocks' parts of a row to one scale.
  template <class Meanwhile>
  SUREFIT_SCALAR void set_factors(const Message& message, const Meanwhile& meanwhile) {
    constexpr int kLanes = Team::kThreads / (kRows <= 32 ? kRows : kRows <= 64 ? 64 : 128);
    constexpr int kEach = (kMembers + kLanes - 1) / kLanes;
    const int row = min(int(Team::thread()) / kLanes, kRows - 1);
    const auto member = [](int i) {
      return min(int(Team::thread()) % kLanes + i * kLanes, kMembers - 1);
    };
    int exponents[kEach];
#pragma unroll
    for (int i = 0; i < kEach; ++i) exponents[i] = message.exponents[row][member(i)];
    meanwhile();
    int largest = kLeastExponent;
#pragma unroll
    for (int i = 0; i < kEach; ++i) largest = max(largest, exponents[i]);
    largest = largest_among<kLanes>(largest);
    // Threads that share a place store the same value.
    scratch_.row_scales[row] = power_of_two(largest - kTop);
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const float factor = power_of_two(max(exponents[i] - largest, -100) + kTop - kPublishedTop);
      scratch_.factors[member(i)][row] = to_float16_pair(factor, factor);
    }
    Team::sync();
  }

  SUREFIT_SCALAR void put(const float (&sums)[kM][kN][4], int part, int row, int line, bool adds) {
#pragma unroll
    for (int j = 0; j < kN; ++j) {
      if (8 * kN * kColumnWarps > kLines && line + 8 * j >= kLines) break;
#pragma unroll
      for (int i = 0; i < 2 * kM; ++i) {
        float* to = scratch_.sums[part][row + 8 * i] + line + 8 * j;
        Pack<float, 2> pair{{sums[i / 2][j][i % 2 * 2], sums[i / 2][j][i % 2 * 2 + 1]}};
        if (adds) {
          const auto before = load<2>(to);
          pair = {{before.at[0] + pair.at[0], before.at[1] + pair.at[1]}};
        }
        store(to, pair);
      }
    }
  }

  int group_, member_;
  GroupBarrier<Team> barrier_;
  Message* messages_;
  int turn_ = 0;
  Shared& shared_;
  Scratch& scratch_;
};
