// Attention and its gradients, with the scores only ever in registers.
//
// A block owns 128 rows of one head, 16 for each warp, and the other side's rows pass by through
// shared memory, kChunk at a time, while the next chunk is on its way. It owns queries for the
// result and for their gradient, and keys for the gradients of keys and values. So every sum has
// one owner, and a fixed order.
//
// A warp meets the others 16 at a time, in a Tile. Lane 4 g + t holds its own rows 2 g and 2 g + 1,
// and the others 4 t + [0, 4): neighbours, which share one draw of Philox. The rows are permuted on
// their way into shared memory to bring that about.

template <class T, int kWidth, int kChunk, bool kAllowsTf32>
struct Attention {
  int first_sample, batch, heads, queries, keys;
  int query_stack, key_stack;  // How many operands share a tensor with these. So do the gradients.
  float scale, unseen;
  bool causal, has_mask, drops;
  long long mask_strides[4];
  int keep_threshold;
  float kept_scale;
  const T *query, *key, *value;
  const unsigned char* mask;
  const int* random_key;

  SUREFIT_SCALAR void result(T* output, float* largest, float* total, unsigned block,
                             void* shared) const {
    // The softmax is rescaled once for this many tiles.
    constexpr int kGroup = kChunk < 64 ? kChunk / 16 : 4;
    const Place at = place<false>(block);
    const Operand others[2] = {{key, key_stack}, {value, key_stack}};
    const int end = is_triangular() ? min(keys, at.of_block + 128) : keys;
    fetch(buffer(shared, 0), others, at, 0, keys);
    const Rows own = load_rows({query, query_stack}, at, queries);
    Sums sums = {};
    float top[2] = {lowest(), lowest()};
    float powers[2] = {};
#pragma unroll 1
    for (int first = 0; first < end; first += kChunk) {
      unsigned* chunk = buffer(shared, first);
      receive(chunk);
      __syncthreads();  // All of this chunk is there, and the last one has been read.
      if (first + kChunk < end)
        fetch(buffer(shared, first + kChunk), others, at, first + kChunk, keys);
#pragma unroll 1
      for (int row = 0; row < kChunk; row += 16 * kGroup) {
        if (!meets<false>(at.of_warp, first + row)) break;
        Tile tiles[kGroup];
#pragma unroll
        for (int i = 0; i < kGroup; ++i) {
          tiles[i] = multiply(own, chunk + (row + 16 * i) * kPitch);
          to_scores<false>(tiles[i], at, first + row + 16 * i);
        }
        follow_top(tiles, top, powers, sums);
#pragma unroll
        for (int i = 0; i < kGroup; ++i) {
          const unsigned kept = draw<false>(at, first + row + 16 * i);
#pragma unroll
          for (int e = 0; e < 8; ++e) {
            const float power = __expf(tiles[i].at[e] - top[e / 4]);
            powers[e / 4] += power;
            tiles[i].at[e] = (kept >> e & 1) != 0 ? power : 0;
          }
          accumulate(sums, tiles[i], chunk + (kChunk + row + 16 * i) * kPitch);
        }
      }
    }
    float factors[2];
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      powers[r] += __shfl_xor_sync(kWholeWarp, powers[r], 1);
      powers[r] += __shfl_xor_sync(kWholeWarp, powers[r], 2);
      factors[r] = kept_scale / powers[r];
      if (at.own + r >= queries || threadIdx.x % 4 != 0) continue;
      const long long row = row_of(at, at.own + r, queries);
      largest[row] = top[r];
      total[row] = powers[r];
    }
    store_rows(output, 1, at, queries, sums, factors);
  }

  /// What the gradients need of each query: `largest`, `total` and `delta`.
  using Statistics = const float* [3];

  /// The blocks that own keys come first.
  SUREFIT_SCALAR void gradients(T* of_query, T* of_key, T* of_value, const T* upstream,
                                const Statistics& statistics, unsigned block, void* shared) const {
    const unsigned of_keys = batch * heads * ((keys + 127) / 128);
    if (block < of_keys) {
      gradient<true>(of_key, of_value, upstream, statistics, block, shared);
    } else {
      gradient<false>(of_query, nullptr, upstream, statistics, block - of_keys, shared);
    }
  }

 private:
  static constexpr bool kIsHalf = sizeof(T) == 2;
  static constexpr bool kInTf32 = !kIsHalf && kAllowsTf32 && kHasTf32;
  static constexpr int kWords = kWidth * sizeof(T) / 4;
  static constexpr int kPitch = kWords + 4;              // Spreads a column over the banks.
  static constexpr int kRowWords = 2 * kChunk * kPitch;  // The chunk's statistics follow these.
  static constexpr int kPacks = kWords / 4;

  struct Place {
    int sample, head;
    int of_block, of_warp, own;  // The first row of each.
  };
  struct Operand {
    const T* first;
    int stack;
  };
  struct Rows {
    unsigned at[kWords / 8][4];
  };
  struct Tile {
    float at[8];  // Own row e / 4, and other e % 4.
  };
  using Sums = float[kWidth / 8][4];

  static SUREFIT_SCALAR float lowest() { return __uint_as_float(0xFF800000U); }

  /// Writes the gradient of the keys and that of the values, or that of the queries alone.
  template <bool kOwnsKeys>
  SUREFIT_SCALAR void gradient(T* of_own, T* of_value, const T* upstream,
                               const Statistics& statistics, unsigned block, void* shared) const {
    const int own_count = kOwnsKeys ? keys : queries;
    const int other_count = kOwnsKeys ? queries : keys;
    const Place at = place<kOwnsKeys>(block);
    const Operand sides[2][2] = {{{query, query_stack}, {upstream, 1}},
                                 {{key, key_stack}, {value, key_stack}}};
    const int begin = kOwnsKeys && is_triangular() ? at.of_block : 0;
    const int end = !kOwnsKeys && is_triangular() ? min(keys, at.of_block + 128) : other_count;
    const bool fetches_statistics = kOwnsKeys && threadIdx.x < kChunk;
    const auto fetch_from = [&](int first) {
      if (first >= end) return;
      unsigned* chunk = buffer(shared, first - begin);
      fetch(chunk, sides[!kOwnsKeys], at, first, other_count);
      if (!fetches_statistics) return;
#pragma unroll
      for (int i = 0; i < 3; ++i) {
        copy_word_async(chunk + kRowWords + i * kChunk + threadIdx.x,
                        statistics[i] + row_of(at, first + threadIdx.x, queries));
      }
    };
    fetch_from(begin);
    const Rows scoring = load_rows(sides[kOwnsKeys][0], at, own_count);
    const Rows weighing = load_rows(sides[kOwnsKeys][1], at, own_count);
    Pack<float, 4> largest, share, delta;  // By the query's place in a tile.
    if constexpr (!kOwnsKeys) {
#pragma unroll
      for (int r = 0; r < 2; ++r) {
        const long long row = row_of(at, at.own + r, queries);
        largest.at[r] = statistics[0][row];
        share.at[r] = 1 / statistics[1][row];
        delta.at[r] = statistics[2][row];
      }
    }
    Sums own_sums = {}, value_sums = {};
#pragma unroll 1
    for (int first = begin; first < end; first += kChunk) {
      unsigned* chunk = buffer(shared, first - begin);
      auto* staged = reinterpret_cast<float*>(chunk + kRowWords);
      receive(chunk);
      if (fetches_statistics) staged[kChunk + threadIdx.x] = 1 / staged[kChunk + threadIdx.x];
      __syncthreads();  // All of this chunk is there, and the last one has been read.
      fetch_from(first + kChunk);
#pragma unroll 1
      for (int row = 0; row < kChunk; row += 16) {
        if (!meets<kOwnsKeys>(at.of_warp, first + row)) continue;
        Tile weights = multiply(scoring, chunk + row * kPitch);
        Tile of_scores = multiply(weighing, chunk + (kChunk + row) * kPitch);
        const unsigned seen = to_scores<kOwnsKeys>(weights, at, first + row);
        const unsigned kept = draw<kOwnsKeys>(at, first + row);
        if constexpr (kOwnsKeys) {
          const float* own = staged + row + threadIdx.x % 4 * 4;
          largest = load<4>(own);
          share = load<4>(own + kChunk);
          delta = load<4>(own + 2 * kChunk);
        }
#pragma unroll
        for (int e = 0; e < 8; ++e) {
          const int q = kOwnsKeys ? e % 4 : e / 4;
          const float weight = __expf(weights.at[e] - largest.at[q]) * share.at[q];
          const float factor = (kept >> e & 1) != 0 ? kept_scale : 0;
          // Only under a mask can a key that is not seen have any weight.
          of_scores.at[e] = !has_mask || (seen >> e & 1) != 0
                                ? weight * fmaf(of_scores.at[e], factor, -delta.at[q])
                                : 0;
          weights.at[e] = drops ? weight * factor : weight;
        }
        accumulate(own_sums, of_scores, chunk + row * kPitch);
        if constexpr (kOwnsKeys) accumulate(value_sums, weights, chunk + (kChunk + row) * kPitch);
      }
    }
    const int stack = sides[kOwnsKeys][0].stack;
    store_rows(of_own, stack, at, own_count, own_sums, {scale, scale});
    if constexpr (kOwnsKeys) store_rows(of_value, stack, at, own_count, value_sums, {1, 1});
  }

  /// Whether later keys can be left out. Under a mask a query may see nothing, and then weighs all.
  SUREFIT_SCALAR bool is_triangular() const { return causal && !has_mask; }

  /// In a triangle, the blocks with the most work come first. Warps that are four apart share a
  /// scheduler, so they get rows from opposite ends.
  template <bool kOwnsKeys>
  SUREFIT_SCALAR Place place(unsigned block) const {
    const unsigned parts = ((kOwnsKeys ? keys : queries) + 127) / 128, all_heads = batch * heads;
    const unsigned head = is_triangular() ? block % all_heads : block / parts;
    const unsigned turn = is_triangular() ? block / all_heads : block % parts;
    const int first = (kOwnsKeys ? turn : parts - 1 - turn) * 128;
    // The shuffle tells the compiler that a warp does not diverge on this.
    const int warp = __shfl_sync(kWholeWarp, int(threadIdx.x / 32), 0);
    const int of_warp = first + (warp < 4 ? warp : 11 - warp) * 16;
    return {int(head / heads), int(head % heads), first, of_warp,
            of_warp + int(threadIdx.x % 32 / 4 * 2)};
  }

  /// A time past the end stands for the last one.
  SUREFIT_SCALAR long long row_of(const Place& at, int time, int count, int stack = 1) const {
    return (static_cast<long long>(at.sample) * count + min(time, count - 1)) * (stack * heads) +
           at.head;
  }

  /// Whether these own rows and 16 others have any weight between them.
  template <bool kOwnsKeys>
  SUREFIT_SCALAR bool meets(int own, int other) const {
    const int first_query = kOwnsKeys ? other : own;
    const int first_key = kOwnsKeys ? own : other;
    return first_query < queries && first_key < keys &&
           (!is_triangular() || first_key <= first_query);
  }

  static SUREFIT_SCALAR unsigned operand(unsigned word) {
    if constexpr (kInTf32) return to_tf32(__uint_as_float(word));
    return word;
  }

  static SUREFIT_SCALAR void mma(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    const unsigned b[2] = {b0, b1};
    if constexpr (kIsBFloat16<T>) {
      mma_bfloat16(c, a, b);
    } else if constexpr (kIsHalf) {
      mma_float16(c, a, b);
    } else if constexpr (kInTf32) {
      mma_tf32(c, a, b);
    } else {
      mma_float32(c, a, b);
    }
  }

  /// Among four neighbouring lanes, word i of lane t changes places with word t of lane i. So
  /// memory is met 16 bytes at a time.
  static SUREFIT_SCALAR void transpose_words(unsigned (&words)[4]) {
#pragma unroll
    for (int bit = 1; bit <= 2; ++bit) {
      const bool is_upper = (threadIdx.x & bit) != 0;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if ((i & bit) != 0) continue;
        const unsigned got = __shfl_xor_sync(kWholeWarp, is_upper ? words[i] : words[i + bit], bit);
        words[i] = is_upper ? got : words[i];
        words[i + bit] = is_upper ? words[i + bit] : got;
      }
    }
  }

  SUREFIT_SCALAR Rows load_rows(const Operand& from, const Place& at, int count) const {
    const T* row = from.first + row_of(at, at.own + threadIdx.x % 2, count, from.stack) * kWidth;
    Pack<unsigned, 4> packs[kWords / 8];
#pragma unroll
    for (int step = 0; step < kWords / 8; ++step)
      packs[step] =
          load<4>(reinterpret_cast<const unsigned*>(row) + 8 * step + threadIdx.x / 2 % 2 * 4);
    Rows rows;
#pragma unroll
    for (int step = 0; step < kWords / 8; ++step) {
#pragma unroll
      for (int i = 0; i < 4; ++i) rows.at[step][i] = operand(packs[step].at[i]);
      transpose_words(rows.at[step]);
    }
    return rows;
  }

  /// Where the chunk lies that starts so many rows after the first one.
  static SUREFIT_SCALAR unsigned* buffer(void* shared, int rows) {
    return static_cast<unsigned*>(shared) + unsigned(rows) / kChunk % 2 * (kRowWords + 3 * kChunk);
  }

  /// Calls `visit(side, row, word)` for the packs of a chunk that this thread copies.
  template <class Visit>
  static SUREFIT_SCALAR void for_own_packs(const Visit& visit) {
#pragma unroll
    for (int turn = 0; turn < kChunk * kPacks; turn += kBlockThreads) {
      const unsigned item = turn + threadIdx.x;
      if (item >= kChunk * kPacks) break;
#pragma unroll
      for (int side = 0; side < 2; ++side) visit(side, item / kPacks, item % kPacks * 4);
    }
  }

  /// Starts to copy a chunk of each operand to shared memory.
  SUREFIT_SCALAR void fetch(unsigned* chunk, const Operand (&from)[2], const Place& at, int first,
                            int count) const {
    for_own_packs([&](int side, unsigned row, int word) {
      const int other = row / 16 * 16 + row % 8 / 2 * 4 + row / 8 % 2 * 2 + row % 2;
      const T* start =
          from[side].first + row_of(at, first + other, count, from[side].stack) * kWidth;
      copy_async(chunk + (side * kChunk + row) * kPitch + word,
                 reinterpret_cast<const unsigned*>(start) + word);
    });
  }

  /// Waits for this thread's copies, and rounds them for the tensor cores.
  static SUREFIT_SCALAR void receive(unsigned* chunk) {
    commit_copies();
    wait_for_copies<0>();
    if constexpr (kInTf32) {
      for_own_packs([&](int side, unsigned row, int word) {
        unsigned* place = chunk + (side * kChunk + row) * kPitch + word;
        Pack<unsigned, 4> pack = load<4>(place);
#pragma unroll
        for (int i = 0; i < 4; ++i) pack.at[i] = operand(pack.at[i]);
        store(place, pack);
      });
    }
  }

  /// The dot products of the warp's rows with 16 staged ones.
  static SUREFIT_SCALAR Tile multiply(const Rows& own, const unsigned* others) {
    const int lane = threadIdx.x % 32;
    float c[2][4] = {};
#pragma unroll
    for (int step = 0; step < kWords / 8; ++step) {
      unsigned b[4];
      load_matrices(b, others + (lane / 16 * 8 + lane % 8) * kPitch + step * 8 + lane / 8 % 2 * 4);
      mma(c[0], own.at[step], b[0], b[1]);
      mma(c[1], own.at[step], b[2], b[3]);
    }
    return {{c[0][0], c[0][1], c[1][0], c[1][1], c[0][2], c[0][3], c[1][2], c[1][3]}};
  }

  /// Adds 16 staged rows, weighted by the tile.
  static SUREFIT_SCALAR void accumulate(Sums& sums, const Tile& tile, const unsigned* others) {
    const int lane = threadIdx.x % 32;
    const float(&w)[8] = tile.at;
    if constexpr (kIsHalf) {
      const unsigned a[4] = {to_pair<T>(w[0], w[1]), to_pair<T>(w[4], w[5]), to_pair<T>(w[2], w[3]),
                             to_pair<T>(w[6], w[7])};
#pragma unroll
      for (int n = 0; n < kWidth / 8; n += 2) {
        unsigned b[4];
        load_matrices_transposed(b, others + lane % 16 * kPitch + (n + lane / 16) * 4);
        mma(sums[n], a, b[0], b[1]);
        mma(sums[n + 1], a, b[2], b[3]);
      }
    } else {
#pragma unroll
      for (int j = 0; j < 4; j += 2) {
        const auto word = [&](int e) { return operand(__float_as_uint(w[j + e])); };
        const unsigned a[4] = {word(0), word(4), word(1), word(5)};
        const unsigned* b = others + (4 * j + lane % 4 * 2) * kPitch + lane / 4;
#pragma unroll
        for (int n = 0; n < kWidth / 8; ++n) mma(sums[n], a, b[8 * n], b[kPitch + 8 * n]);
      }
    }
  }

  /// Scales and masks a tile of dot products. Returns a bit for each element that is seen.
  template <bool kOwnsKeys>
  SUREFIT_SCALAR unsigned to_scores(Tile& tile, const Place& at, int first) const {
    const int count = kOwnsKeys ? queries : keys;
    const bool is_below_diagonal = kOwnsKeys ? at.of_warp < first : first < at.of_warp;
    if (!has_mask && (!causal || is_below_diagonal) &&
        (count % kChunk == 0 || first + 16 <= count)) {
#pragma unroll
      for (int e = 0; e < 8; ++e) tile.at[e] *= scale;
      return 0xFF;
    }
    const unsigned char* of_head = mask + at.sample * mask_strides[0] + at.head * mask_strides[1];
    unsigned seen = 0;
#pragma unroll
    for (int e = 0; e < 8; ++e) {
      const int other = first + threadIdx.x % 4 * 4 + e % 4;
      const int q = min(kOwnsKeys ? other : at.own + e / 4, queries - 1);
      const int k = min(kOwnsKeys ? at.own + e / 4 : other, keys - 1);
      const bool sees = (!causal || k <= q) &&
                        (!has_mask || of_head[q * mask_strides[2] + k * mask_strides[3]] != 0);
      seen |= sees ? 1U << e : 0;
      tile.at[e] = sees ? tile.at[e] * scale : unseen;
      if (count % kChunk != 0 && other >= count) tile.at[e] = lowest();
    }
    return seen;
  }

  /// A bit for each element of a tile that dropout keeps.
  template <bool kOwnsKeys>
  SUREFIT_SCALAR unsigned draw(const Place& at, int first) const {
    if (!drops) return 0xFF;
    // Where lanes own keys, two share each four of them, and each draws for two of the queries.
    const int other = first + threadIdx.x % 4 * 4;
    const int half = at.own / 2 % 2;
    const op::Wide head = op::Wide(first_sample + at.sample) * heads + at.head;
    unsigned bits = 0;
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const int q = kOwnsKeys ? other + 2 * half + r : at.own + r;
      const op::Wide four =
          (head * queries + q) * ((keys + 3) / 4) + (kOwnsKeys ? at.own : other) / 4;
      const Pack<int, 4> draws = random_pack(random_key[0], random_key[1], 4 * four);
#pragma unroll
      for (int k = 0; k < 4; ++k)
        bits |= draws.at[k] < keep_threshold ? 1U << (kOwnsKeys ? 4 * k + r : 4 * r + k) : 0;
    }
    if constexpr (!kOwnsKeys) return bits;
    bits <<= 2 * half;
    return (bits | __shfl_xor_sync(kWholeWarp, bits, 4)) >> 8 * half;
  }

  /// Raises each row's largest score to that of the tiles, and shrinks its sums to match.
  template <int kGroup>
  static SUREFIT_SCALAR void follow_top(const Tile (&tiles)[kGroup], float (&top)[2],
                                        float (&powers)[2], Sums& sums) {
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      float most = top[r];
#pragma unroll
      for (int i = 0; i < 4 * kGroup; ++i) most = fmaxf(most, tiles[i / 4].at[4 * r + i % 4]);
      most = fmaxf(most, __shfl_xor_sync(kWholeWarp, most, 1));
      most = fmaxf(most, __shfl_xor_sync(kWholeWarp, most, 2));
      const float shrink = __expf(top[r] - most);
      top[r] = most;
      powers[r] *= shrink;
#pragma unroll
      for (int i = 0; i < kWidth / 4; ++i) sums[i / 2][2 * r + i % 2] *= shrink;
    }
  }

  SUREFIT_SCALAR void store_rows(T* to, int stack, const Place& at, int count, const Sums& sums,
                                 const float (&factors)[2]) const {
    const int t = threadIdx.x % 4;
    const auto element = [&](int n, int r, int i) { return sums[n][2 * r + i] * factors[r]; };
#pragma unroll
    for (int n = 0; n < kWidth / 8; n += 2) {
      if constexpr (kIsHalf) {
        Pack<unsigned, 4> pack;
#pragma unroll
        for (int i = 0; i < 4; ++i)
          pack.at[i] = to_pair<T>(element(n + i / 2, i % 2, 0), element(n + i / 2, i % 2, 1));
        transpose_words(pack.at);
        T* row = to + row_of(at, at.own + t % 2, count, stack) * kWidth;
        if (at.own + t % 2 < count) store(reinterpret_cast<unsigned*>(row) + 4 * (n + t / 2), pack);
      } else {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int r = i % 2, tile = n + i / 2;
          T* row = to + row_of(at, at.own + r, count, stack) * kWidth;
          if (at.own + r < count)
            store<2>(row + 8 * tile + 2 * t, {{element(tile, r, 0), element(tile, r, 1)}});
        }
      }
    }
  }
};
