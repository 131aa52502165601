// A block's large tile of a GEMM, whose operands pass through shared memory in slabs of 128 bytes
// of k. Every result adds its terms in the order of k, so the tile's shape changes no bit.

/// A slab of kLines rows of the left operand, or columns of the right. It lies as the operand does
/// in global memory, so that it is filled by chunks of 16 bytes: in strips of 8 chunks, which go
/// along k or else across the lines. The chunks of a strip are permuted (swizzled), so that 8
/// strips can be read at the same place without a bank conflict.
template <class T, int kLines, bool kAlongK>
struct TileOperand {
  static constexpr int kChunk = 16 / sizeof(T);
  static constexpr int kStrip = 8 * kChunk;
  /// Strips that go across form square panels.
  static constexpr int kPanelBytes = kStrip * 128;
  static constexpr int kBytes =
      kAlongK ? kLines * 128 : (kLines + kStrip - 1) / kStrip * kPanelBytes;

  static SUREFIT_SCALAR unsigned offset(unsigned line, unsigned k) {
    const unsigned strip = kAlongK ? line : k, along = kAlongK ? k : line;
    // Floats that go across are read four strips and two chunks at a time.
    const unsigned twist = kAlongK || sizeof(T) == 2 ? strip % 8 : strip % 4 * 2;
    return along / kStrip * kPanelBytes + strip * 128 + (along % kStrip * sizeof(T) ^ twist * 16);
  }

  static SUREFIT_SCALAR void put(char* to, const float (&values)[kChunk]) {
    Pack<unsigned, 4> words;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (sizeof(T) == 2) {
        words.at[i] = to_pair<T>(values[2 * i], values[2 * i + 1]);
      } else {
        words.at[i] = __float_as_uint(values[i]);
      }
    }
    store(reinterpret_cast<unsigned*>(to), words);
  }

  static SUREFIT_SCALAR float at(const char* slab, unsigned line, unsigned k) {
    return *reinterpret_cast<const T*>(slab + offset(line, k));
  }

  /// For 8 lines from `first`, and 4 chunks of k from `k`: lane 4 g + t gets word t of each chunk
  /// of line g.
  static SUREFIT_SCALAR void read(unsigned (&to)[4], const char* slab, unsigned first, unsigned k) {
    const unsigned lane = threadIdx.x % 32;
    const auto words = [&](unsigned line, unsigned from) {
      return reinterpret_cast<const unsigned*>(slab + offset(line, from));
    };
    if constexpr (kAlongK) {
      load_matrices(to, words(first + lane % 8, k + lane / 8 * kChunk));
    } else if constexpr (sizeof(T) == 2) {
      load_matrices_transposed(to, words(first, k + lane));
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) to[i] = *words(first + lane / 4, k + 4 * i + lane % 4);
    }
    if constexpr (sizeof(T) == 4) {
#pragma unroll
      for (unsigned& word : to) word = to_tf32(__uint_as_float(word));
    }
  }
};

/// A stage of shared memory holds a slab of `Left` and then one of `Right`. A warp has 16 kM rows
/// and 8 kN columns of the tile.
template <class T, int kRows, int kColumns, bool kLeftAlongK, bool kRightAlongK, bool kAllowsTf32>
struct TiledGemm {
  using Left = TileOperand<T, kRows, kLeftAlongK>;
  using Right = TileOperand<T, kColumns, kRightAlongK>;
  static constexpr bool kByWarpGroups = kHasWarpGroups && sizeof(T) == 2 && kRows == 128;
  static constexpr int kM = kByWarpGroups ? 1 : 2;
  static constexpr int kRowWarps = kRows / 16 / kM;
  static constexpr int kN = kColumns * kRowWarps / 64;

  float sums[kM][kN][4] = {};

  /// The barrier after which the block may multiply what its threads have written to a stage.
  static SUREFIT_SCALAR void share_stage() {
    if constexpr (kByWarpGroups) publish_to_warp_groups();
    __syncthreads();
  }

  /// Past the first `k_size` steps of k, the stage holds zeros.
  SUREFIT_SCALAR void add(const char* stage, long long k_size) {
    const char* right = stage + Left::kBytes;
    if constexpr (kByWarpGroups) {
      multiply_by_warp_group<T, kLeftAlongK, kRightAlongK>(
          sums[0], stage + Left::offset(threadIdx.x / 128 * 64, 0), right);
    } else if constexpr (sizeof(T) == 2 || (kAllowsTf32 && kHasTf32)) {
      add_on_tensor_cores(stage, right, 0);
      if (k_size > Left::kStrip / 2) add_on_tensor_cores(stage, right, Left::kStrip / 2);
    } else {
      add_in_float32(stage, right, k_size < Left::kStrip ? k_size : Left::kStrip);
    }
  }

  /// Rounds the sums into a tile whose rows are kPitch apart.
  template <int kPitch, class Result>
  SUREFIT_SCALAR void write(Result* tile) const {
    Result* corner =
        tile + (row() + threadIdx.x % 32 / 4) * kPitch + column() + threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < 2 * kM; ++i) {
#pragma unroll
      for (int j = 0; j < kN; ++j) {
        const float* pair = sums[i / 2][j] + i % 2 * 2;
        Result* to = corner + 8 * i * kPitch + 8 * j;
        if constexpr (sizeof(Result) == 2) {
          *reinterpret_cast<unsigned*>(to) = to_pair<Result>(pair[0], pair[1]);
        } else {
          store<2>(to, {{pair[0], pair[1]}});
        }
      }
    }
  }

 private:
  static SUREFIT_SCALAR unsigned row() { return threadIdx.x / 32 % kRowWarps * 16 * kM; }
  static SUREFIT_SCALAR unsigned column() { return threadIdx.x / 32 / kRowWarps * 8 * kN; }

  SUREFIT_SCALAR void add_on_tensor_cores(const char* left, const char* right, int k) {
    unsigned rows[2 * kM][4];
#pragma unroll
    for (int i = 0; i < 2 * kM; ++i) Left::read(rows[i], left, row() + 8 * i, k);
#pragma unroll
    for (int j = 0; j < kN; ++j) {
      unsigned columns[4];
      Right::read(columns, right, column() + 8 * j, k);
#pragma unroll
      for (int e = 0; e < 4; e += 2) {
#pragma unroll
        for (int i = 0; i < kM; ++i) {
          const unsigned a[4] = {rows[2 * i][e], rows[2 * i + 1][e], rows[2 * i][e + 1],
                                 rows[2 * i + 1][e + 1]};
          const unsigned b[2] = {columns[e], columns[e + 1]};
          if constexpr (sizeof(T) == 4) {
            mma_tf32(sums[i][j], a, b);
          } else if constexpr (kIsBFloat16<T>) {
            mma_bfloat16(sums[i][j], a, b);
          } else {
            mma_float16(sums[i][j], a, b);
          }
        }
      }
    }
  }

  SUREFIT_SCALAR void add_in_float32(const char* left, const char* right, int k_size) {
    const unsigned g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
#pragma unroll 2
    for (int k = 0; k < k_size; ++k) {
      float rows[2 * kM];
#pragma unroll
      for (int i = 0; i < 2 * kM; ++i) rows[i] = Left::at(left, row() + 8 * i + g, k);
#pragma unroll
      for (int j = 0; j < 2 * kN; ++j) {
        const float term = Right::at(right, column() + j / 2 * 8 + 2 * t + j % 2, k);
#pragma unroll
        for (int i = 0; i < 2 * kM; ++i) {
          float& sum = sums[i / 2][j / 2][i % 2 * 2 + j % 2];
          sum = fmaf(rows[i], term, sum);
        }
      }
    }
  }
};

template <int kCount, class Result>
SUREFIT_SCALAR Pack<float, kCount> load_floats(const Result* first) {
  if constexpr (sizeof(Result) == 2 && kCount > 1) {
    const auto words = load<kCount / 2>(reinterpret_cast<const unsigned*>(first));
    Pack<float, kCount> values;
#pragma unroll
    for (int i = 0; i < kCount; ++i) values.at[i] = half_of<Result>(words.at[i / 2], i % 2 == 1);
    return values;
  } else if constexpr (sizeof(Result) == 2) {
    return {{*first}};
  } else {
    return load<kCount>(first);
  }
}

template <int kRun>
SUREFIT_SCALAR void store_totals(float* to, const float (&totals)[kRun]) {
#pragma unroll
  for (int i = 0; i < kRun; i += 4)
    store<4>(to + threadIdx.x * kRun + i,
             {{totals[i], totals[i + 1], totals[i + 2], totals[i + 3]}});
}

/// For each of the first kColumns threads, its column of the kRows rows that `store_totals` left.
template <int kRows, int kColumns, class Combine>
SUREFIT_SCALAR float combine_totals(const float* totals, Combine combine) {
  if (threadIdx.x >= kColumns) return 0;
  float total = totals[threadIdx.x];
#pragma unroll 16
  for (int i = 1; i < kRows; ++i) total = combine(total, totals[i * kColumns + threadIdx.x]);
  return total;
}
