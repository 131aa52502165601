// A block's tile of a GEMM, with the operands passing through shared memory, so that its
// warps share what is loaded. The caller loads each slab of kSlab steps of k into registers, while
// the slab before it is being multiplied.

/// kLines rows of the left operand, or columns of the right. A thread moves packs of four along k.
template <int kLines, int kSlab>
struct Slab {
  static constexpr int kPitch = kSlab + 4;  // Spreads reads over the banks.
  static constexpr int kWords = kLines * kPitch;
  static constexpr int kLinesAtOnce = kBlockThreads * 4 / kSlab;
  static constexpr int kPacks = (kLines + kLinesAtOnce - 1) / kLinesAtOnce;

  Pack<float, 4> packs[kPacks];

  /// Where pack i lies.
  static SUREFIT_SCALAR int line(int i) { return threadIdx.x * 4 / kSlab + i * kLinesAtOnce; }
  static SUREFIT_SCALAR int offset() { return threadIdx.x * 4 % kSlab; }

  /// Only the first `k_size` steps of k are real.
  template <bool kInTf32>
  SUREFIT_SCALAR void write(unsigned* to, int k_size) const {
#pragma unroll
    for (int i = 0; i < kPacks; ++i) {
      Pack<unsigned, 4> words;
#pragma unroll
      for (int e = 0; e < 4; ++e) {
        const bool is_real = k_size >= kSlab || offset() + e < k_size;
        const float x = is_real ? packs[i].at[e] : 0;
        if constexpr (kInTf32) {
          words.at[e] = to_tf32(x);
        } else {
          words.at[e] = __float_as_uint(x);
        }
      }
      if (kLines % kLinesAtOnce == 0 || line(i) < kLines)
        store(to + line(i) * kPitch + offset(), words);
    }
  }

  /// For 8 lines from `first`, and 16 of k: lane 4 g + t gets g, at k + t + 4 [0, 4).
  static SUREFIT_SCALAR void read(unsigned (&to)[4], const unsigned* from, int first, int k) {
    const int lane = threadIdx.x % 32;
    load_matrices(to, from + (first + lane % 8) * kPitch + k + lane / 8 * 4);
  }
};

/// A warp has 16 kM rows and 8 kN columns. The warps that are left over share out k.
template <int kM, int kN, int kRowWarps, int kColumnWarps, int kSlab, bool kAllowsTf32>
struct StagedGemm {
  static constexpr int kRows = 16 * kM * kRowWarps;
  static constexpr int kColumns = 8 * kN * kColumnWarps;
  static constexpr int kWarpsK = kBlockThreads / 32 / kRowWarps / kColumnWarps;
  static constexpr int kPitch = kColumns + 4;
  using Left = Slab<kRows, kSlab>;
  using Right = Slab<kColumns, kSlab>;

  Left left;
  Right right;

  /// `load(k)` fills `left` and `right` from step k on. This leaves kWarpsK partial tiles in
  /// shared memory, one after another, with rows kPitch apart.
  template <long long kK, class Load>
  SUREFIT_SCALAR void run(float* shared, const Load& load) {
    auto* words = reinterpret_cast<unsigned*>(shared);
    const int warp = threadIdx.x / 32;
    const int part = warp % kWarpsK;
    const int column = warp / kWarpsK % kColumnWarps * 8 * kN;
    const int row = warp / kWarpsK / kColumnWarps * 16 * kM;
    float sums[kM][kN][4] = {};
    load(0);
#pragma unroll 1
    for (int k = 0; k < kK; k += kSlab) {
      const int k_size = kK % kSlab == 0 ? kSlab : kK - k;
      left.template write<kInTf32>(words, k_size);
      right.template write<kInTf32>(words + Left::kWords, k_size);
      __syncthreads();
      if (k + kSlab < kK) load(k + kSlab);
#pragma unroll
      for (int step = 0; step < kSlab; step += 16 * kWarpsK) {
        if (step + 16 * part < k_size) add(sums, words, row, column, step + 16 * part);
      }
      __syncthreads();  // The slab has been read.
    }
    float* corner = shared + (part * kRows + row + threadIdx.x % 32 / 4) * kPitch + column +
                    threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < 2 * kM; ++i) {
#pragma unroll
      for (int j = 0; j < kN; ++j) {
        const float* pair = sums[i / 2][j] + i % 2 * 2;
        store<2>(corner + 8 * i * kPitch + 8 * j, {{pair[0], pair[1]}});
      }
    }
    __syncthreads();
  }

 private:
  static constexpr bool kInTf32 = kAllowsTf32 && kHasTf32;

  static SUREFIT_SCALAR void add(float (&sums)[kM][kN][4], const unsigned* words, int row,
                                 int column, int k) {
    unsigned rows[2 * kM][4];
#pragma unroll
    for (int i = 0; i < 2 * kM; ++i) Left::read(rows[i], words, row + 8 * i, k);
#pragma unroll
    for (int j = 0; j < kN; ++j) {
      unsigned columns[4];
      Right::read(columns, words + Left::kWords, column + 8 * j, k);
#pragma unroll
      for (int e = 0; e < 4; e += 2) {
#pragma unroll
        for (int i = 0; i < kM; ++i) {
          const unsigned a[4] = {rows[2 * i][e], rows[2 * i + 1][e], rows[2 * i][e + 1],
                                 rows[2 * i + 1][e + 1]};
          const unsigned b[2] = {columns[e], columns[e + 1]};
          if constexpr (kInTf32) {
            mma_tf32(sums[i][j], a, b);
          } else {
            mma_float32(sums[i][j], a, b);
          }
        }
      }
    }
  }
};
