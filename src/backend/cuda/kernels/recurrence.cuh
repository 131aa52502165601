// Recurrent layers. fused/recurrent_kernels.h describes the tensors.
//
// A narrow layer is one kernel for the whole sequence: a block owns kRows samples and keeps the
// recurrent weights on chip, so only h crosses the two barriers of a time step. A wide layer that
// persistent_recurrence.cuh does not take is a launch for each time step: `with_product`, or
// cuBLASLt's GEMM and then `one_step`.

template <class Narrow>
struct ForwardOf {
  long long batch, steps;
  const Narrow* projected;
  const float *kernel, *bias, *first_h, *first_c;
  const unsigned char* mask;
  const float* dropout;
  Narrow* sequence;
  float *last_h, *last_c;
  Narrow* entering;
  float* saved;
};

template <class Narrow>
struct BackwardOf {
  long long batch, steps;
  const Narrow* of_sequence;
  const float *of_last_h, *of_last_c, *transposed_kernel, *saved;
  const unsigned char* mask;
  const float* dropout;
  Narrow *of_projected, *of_product;
  float *of_first_h, *of_first_c, *workspace;
};

using ForwardTensors = ForwardOf<float>;
using BackwardTensors = BackwardOf<float>;

/// A block's GEMM of kRows vectors with a matrix, for which each thread owns the columns
/// `thread + 256 i`. The first kKept weights of each stay in its registers; the others come from
/// the first-level cache every time.
///
/// Column (gate, unit) has weight k at `gate * kGateStride + unit + k * kStrideK`, and meets
/// the vector `gate * kVectorStride` floats into its row.
template <int kUnits, int kGates, int kRows, int kKept, int kGateStride, int kStrideK,
          int kVectorStride>
struct OnChipGemm {
  static constexpr int kColumns = kGates * kUnits;
  static constexpr int kOwned = (kColumns + kBlockThreads - 1) / kBlockThreads;
  static constexpr int kPadded = (kUnits + 3) / 4 * 4;
  static constexpr int kRowFloats = kPadded + (kGates - 1) * kVectorStride;

  const float* columns[kOwned];
  float weights[kOwned][kKept];

  SUREFIT_SCALAR explicit OnChipGemm(const float* matrix) {
#pragma unroll
    for (int i = 0; i < kOwned; ++i) {
      columns[i] = matrix + column(i) / kUnits * kGateStride + column(i) % kUnits;
#pragma unroll
      for (int k = 0; k < kKept; ++k) weights[i][k] = columns[i][k * kStrideK];
    }
  }

  /// Threads past the last column do that one again, and do not store it.
  static SUREFIT_SCALAR int column(int i) {
    return min(int(threadIdx.x) + i * kBlockThreads, kColumns - 1);
  }

  /// `vectors` is [kRows][kRowFloats] and `results` [kRows][kColumns], both in shared memory.
  SUREFIT_SCALAR void multiply(const float* vectors, float* results) const {
    // Independent chains of additions keep the pipeline full.
    constexpr int kChains = kOwned * kRows >= 4 ? 1 : 4;
    float sums[kOwned][kRows][kChains] = {};
#pragma unroll
    for (int k = 0; k < kUnits; k += 4) {
#pragma unroll
      for (int i = 0; i < kOwned; ++i) {
#pragma unroll
        for (int row = 0; row < kRows; ++row) {
          const auto x =
              load<4>(vectors + row * kRowFloats + column(i) / kUnits * kVectorStride + k);
#pragma unroll
          for (int e = 0; e < 4; ++e) {
            if (k + e >= kUnits) continue;
            const float weight =
                k + e < kKept ? weights[i][(k + e) % kKept] : columns[i][(k + e) * kStrideK];
            sums[i][row][e % kChains] = fmaf(x.at[e], weight, sums[i][row][e % kChains]);
          }
        }
      }
    }
#pragma unroll
    for (int i = 0; i < kOwned; ++i) {
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        float total = sums[i][row][0];
#pragma unroll
        for (int chain = 1; chain < kChains; ++chain) total += sums[i][row][chain];
        if (threadIdx.x + i * kBlockThreads < kColumns) results[row * kColumns + column(i)] = total;
      }
    }
  }
};

/// One unit of one sample. Each thread has at most one.
template <int kCell, int kActivation, int kGateActivation, int kUnits, bool kHasSequenceGradient,
          int kPatterns>
struct Recurrent {
  using Step = CellStep<kCell>;
  static constexpr int kGates = Step::kGates;
  static constexpr int kPadded = (kUnits + 3) / 4 * 4;

  long long steps;
  long long sample;
  int unit;

  SUREFIT_SCALAR long long state() const { return sample * kUnits + unit; }
  /// In a tensor with `width` values for each unit.
  SUREFIT_SCALAR long long at(long long step, int width, int which = 0) const {
    return ((sample * steps + step) * width + which) * kUnits + unit;
  }

  struct Dropout {
    float at[kPatterns];
  };

  SUREFIT_SCALAR Dropout dropout_in(const float* all) const {
    Dropout dropout;
#pragma unroll
    for (int i = 0; i < kPatterns; ++i)
      dropout.at[i] = all[(sample * kPatterns + i) * kUnits + unit];
    return dropout;
  }

  /// What a time step reads from memory. The on-chip kernels load it one step ahead.
  struct Operands {
    float values[Step::kSaved];
    float of_output;
    bool is_real;
    float bias[kGates];
  };

  SUREFIT_SCALAR Operands operands(const ForwardTensors& t, long long step) const {
    Operands in{{}, 0, t.mask[sample * t.steps + step] != 0};
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      in.values[gate] = t.projected[at(step, kGates, gate)];
      in.bias[gate] = t.bias[gate * kUnits + unit];
    }
    return in;
  }

  SUREFIT_SCALAR Operands operands(const BackwardTensors& t, long long step) const {
    Operands in{{},
                kHasSequenceGradient ? t.of_sequence[at(step, 1)] : 0,
                t.mask[sample * t.steps + step] != 0};
#pragma unroll
    for (int i = 0; i < Step::kSaved; ++i) in.values[i] = t.saved[at(step, Step::kSaved, i)];
    return in;
  }

  /// `product` has this unit's gates kSpacing apart.
  template <int kSpacing>
  SUREFIT_SCALAR void advance(const ForwardTensors& t, long long step, const Operands& in,
                              const float* product, float& h, float& c) const {
    float gates[kGates];
    float saved[Step::kSaved] = {};
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      gates[gate] = product[gate * kSpacing] + in.bias[gate];
    }
    if (in.is_real) Step{kActivation, kGateActivation}.forward(in.values, gates, saved, h, c);
#pragma unroll
    for (int i = 0; i < Step::kSaved; ++i) t.saved[at(step, Step::kSaved, i)] = saved[i];
    t.sequence[at(step, 1)] = h;
  }

  /// `of_product` must start as zeros.
  SUREFIT_SCALAR void retreat(const BackwardTensors& t, long long step, const Operands& in,
                              float* of_product, float& of_h, float& of_c) const {
    float of_projected[kGates] = {};
    of_h += in.of_output;
    if (in.is_real)
      Step{kActivation, kGateActivation}.backward(in.values, of_projected, of_product, of_h, of_c);
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      t.of_projected[at(step, kGates, gate)] = of_projected[gate];
      if (kCell == kGruCell) t.of_product[at(step, kGates, gate)] = of_product[gate];
    }
  }

  template <int kRows, int kKept>
  static SUREFIT_SCALAR void on_chip(const ForwardTensors& t, long long block, float* shared) {
    const OnChipGemm<kUnits, kGates, kRows, kKept, kUnits, kGates * kUnits,
                     kPatterns == 1 ? 0 : kPadded>
        product(t.kernel);
    float* results = shared + kRows * kPatterns * kPadded;
    const int row = threadIdx.x / kUnits;
    const Recurrent own{t.steps, block * kRows + row, int(threadIdx.x % kUnits)};
    const bool works = row < kRows && own.sample < t.batch;
    float h = works ? t.first_h[own.state()] : 0;
    float c = works ? t.first_c[own.state()] : 0;
    const Dropout dropout = works ? own.dropout_in(t.dropout) : Dropout{};
    Operands next = works ? own.operands(t, 0) : Operands{};
    for (long long step = 0; step < t.steps; ++step) {
      const Operands now = next;
#pragma unroll
      for (int i = 0; i < kPatterns; ++i) {
        if (row < kRows) shared[(row * kPatterns + i) * kPadded + own.unit] = h * dropout.at[i];
        if (works) t.entering[own.at(step, kPatterns, i)] = h * dropout.at[i];
      }
      if (works && step + 1 < t.steps) next = own.operands(t, step + 1);
      __syncthreads();  // All of h is there, and the last step's results have been read.
      product.multiply(shared, results);
      __syncthreads();  // All the results are there, and h has been read.
      if (works)
        own.template advance<kUnits>(t, step, now, results + row * kGates * kUnits + own.unit, h,
                                     c);
    }
    if (!works) return;
    t.last_h[own.state()] = h;
    t.last_c[own.state()] = c;
  }

  /// A thread's column sums over one gate only, and the unit's thread adds the gates up.
  template <int kRows, int kKept>
  static SUREFIT_SCALAR void on_chip(const BackwardTensors& t, long long block, float* shared) {
    const OnChipGemm<kUnits, kGates, kRows, kKept, kUnits * kUnits, kUnits, kPadded> product(
        t.transposed_kernel);
    float* results = shared + kRows * kGates * kPadded;
    const int row = threadIdx.x / kUnits;
    const Recurrent own{t.steps, block * kRows + row, int(threadIdx.x % kUnits)};
    const bool works = row < kRows && own.sample < t.batch;
    float of_h = works ? t.of_last_h[own.state()] : 0;
    float of_c = works ? t.of_last_c[own.state()] : 0;
    const Dropout dropout = works ? own.dropout_in(t.dropout) : Dropout{};
    Operands next = works ? own.operands(t, t.steps - 1) : Operands{};
    for (long long step = t.steps - 1; step >= 0; --step) {
      const Operands now = next;
      float of_product[kGates] = {};
      if (works && step > 0) next = own.operands(t, step - 1);
      if (works) own.retreat(t, step, now, of_product, of_h, of_c);
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) {
        if (row < kRows) shared[(row * kGates + gate) * kPadded + own.unit] = of_product[gate];
      }
      __syncthreads();  // As going forwards.
      product.multiply(shared, results);
      __syncthreads();
      float through[kPatterns] = {};
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate)
        through[gate % kPatterns] += works ? results[(row * kGates + gate) * kUnits + own.unit] : 0;
#pragma unroll
      for (int i = 0; i < kPatterns; ++i) of_h += dropout.at[i] * through[i];
    }
    if (!works) return;
    t.of_first_h[own.state()] = of_h;
    t.of_first_c[own.state()] = of_c;
  }

  /// All that a unit of a wide layer reads for a step, but for the GEMM.
  struct Inputs {
    Operands operands;
    float h, c;
    Dropout dropout;
  };

  /// For steps from -1, which only starts the state.
  SUREFIT_SCALAR Inputs inputs(const ForwardTensors& t, long long step) const {
    return {step >= 0 ? operands(t, step) : Operands{}, (step < 0 ? t.first_h : t.last_h)[state()],
            (step < 0 ? t.first_c : t.last_c)[state()], dropout_in(t.dropout)};
  }

  /// For steps down to -1, which only adds the last GEMM.
  SUREFIT_SCALAR Inputs inputs(const BackwardTensors& t, long long step) const {
    const bool is_last = step == t.steps - 1;
    return {step >= 0 ? operands(t, step) : Operands{},
            (is_last ? t.of_last_h : t.of_first_h)[state()],
            (is_last ? t.of_last_c : t.of_first_c)[state()], dropout_in(t.dropout)};
  }

  SUREFIT_SCALAR void finish(const ForwardTensors& t, long long step, Inputs in,
                             const float* product) const {
    if (step >= 0) advance<1>(t, step, in.operands, product, in.h, in.c);
#pragma unroll
    for (int i = 0; i < kPatterns; ++i) {
      if (step + 1 < t.steps) t.entering[at(step + 1, kPatterns, i)] = in.h * in.dropout.at[i];
    }
    t.last_h[state()] = in.h;
    t.last_c[state()] = in.c;
  }

  SUREFIT_SCALAR void finish(const BackwardTensors& t, long long step, Inputs in,
                             const float* product) const {
#pragma unroll
    for (int i = 0; i < kPatterns; ++i) {
      if (step < t.steps - 1) in.h += in.dropout.at[i] * product[i];
    }
    float of_product[kGates] = {};
    if (step >= 0) retreat(t, step, in.operands, of_product, in.h, in.c);
    t.of_first_h[state()] = in.h;
    t.of_first_c[state()] = in.c;
  }

  /// Where the library leaves a step's GEMM, with the gates kUnits apart.
  SUREFIT_SCALAR const float* product_in(const ForwardTensors& t, long long step) const {
    return t.saved + at(step, Step::kSaved);
  }
  SUREFIT_SCALAR const float* product_in(const BackwardTensors& t, long long) const {
    return t.workspace + sample * kPatterns * kUnits + unit;
  }

  /// A step's GEMM: the first sample's row, or null if there is none, and the weights.
  struct Factors {
    const float *rows, *weights;
  };
  static SUREFIT_SCALAR Factors factors(const ForwardTensors& t, long long step) {
    return {step < 0 ? nullptr : t.entering + step * kPatterns * kUnits, t.kernel};
  }
  static SUREFIT_SCALAR Factors factors(const BackwardTensors& t, long long step) {
    const float* all = kCell == kGruCell ? t.of_product : t.of_projected;
    return {step == t.steps - 1 ? nullptr : all + (step + 1) * kGates * kUnits,
            t.transposed_kernel};
  }

  /// A GEMM has kResults values for each unit: the gates going forwards, and going back one
  /// for each pattern of dropout.
  template <int kResults, class Tensors>
  static SUREFIT_SCALAR void one_step(const Tensors& t, long long block, long long step) {
    const long long item = block * kBlockThreads + threadIdx.x;
    if (item >= t.batch * kUnits) return;
    const Recurrent own{t.steps, item / kUnits, int(item % kUnits)};
    float product[kResults] = {};
#pragma unroll
    for (int i = 0; i < kResults; ++i) {
      if (factors(t, step).rows != nullptr) product[i] = own.product_in(t, step)[i * kUnits];
    }
    own.finish(t, step, own.inputs(t, step), product);
  }

  /// The same with the GEMM. A block's tile of it holds all the results of some units.
  template <int kResults, class Gemm, class Tensors>
  static SUREFIT_SCALAR void with_product(const Tensors& t, long long block, long long step,
                                          float* shared) {
    static_assert(kPatterns == 1, "all of a tile's columns meet the same rows");
    constexpr int kK = kGates / kResults * kUnits;
    constexpr int kTileUnits = Gemm::kColumns / kResults;
    constexpr int kAcross = (kUnits + kTileUnits - 1) / kTileUnits;
    constexpr int kItems = (Gemm::kRows * kTileUnits + kBlockThreads - 1) / kBlockThreads;
    const long long first_sample = block / kAcross * Gemm::kRows;
    const int first_unit = block % kAcross * kTileUnits;
    const auto place = [&](int row, int column) {
      return Recurrent{t.steps, min(first_sample + row, t.batch - 1),
                       min(first_unit + column, kUnits - 1)};
    };
    const auto row_of = [](int i) { return int(threadIdx.x + i * kBlockThreads) / kTileUnits; };
    const int column = threadIdx.x % kTileUnits;
    const auto works = [&](int i) {
      return row_of(i) < Gemm::kRows && first_sample + row_of(i) < t.batch &&
             first_unit + column < kUnits;
    };
    Inputs in[kItems];
    const auto fetch = [&] {
#pragma unroll
      for (int i = 0; i < kItems; ++i)
        in[i] = works(i) ? place(row_of(i), column).inputs(t, step) : Inputs{};
    };

    if (kItems <= 4) fetch();  // They arrive during the GEMM.
    if (const Factors from = factors(t, step); from.rows != nullptr) {
      Gemm product;
      product.template run<kK>(shared, [&](int k) {
#pragma unroll
        for (int i = 0; i < product.left.kPacks; ++i) {
          const long long sample = place(product.left.line(i), 0).sample;
          product.left.packs[i] =
              four_of<kK>(from.rows + sample * t.steps * kK, k + product.left.offset());
        }
#pragma unroll
        for (int i = 0; i < product.right.kPacks; ++i) {
          const int line = product.right.line(i) % Gemm::kColumns;
          const long long result = line / kTileUnits * kUnits + place(0, line % kTileUnits).unit;
          product.right.packs[i] =
              four_of<kK>(from.weights + result * kK, k + product.right.offset());
        }
      });
    }
    if (kItems > 4) fetch();
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (!works(i)) continue;
      float product[kResults] = {};
#pragma unroll
      for (int j = 0; j < kResults; ++j) {
        if (factors(t, step).rows == nullptr) break;
        product[j] = sum_parts<1>(shared + row_of(i) * Gemm::kPitch + j * kTileUnits + column,
                                  Gemm::kWarpsK, Gemm::kRows * Gemm::kPitch)
                         .at[0];
      }
      place(row_of(i), column).finish(t, step, in[i], product);
    }
  }

  /// Elements past the end of the row are replaced by others.
  template <int kLength>
  static SUREFIT_SCALAR Pack<float, 4> four_of(const float* row, int first) {
    if constexpr (kLength % 4 == 0) return load<4>(row + min(first, kLength - 4));
    const auto one = [&](int i) { return row[min(first + i, kLength - 1)]; };
    return {{one(0), one(1), one(2), one(3)}};
  }
};
