// A wide recurrent layer, or its gradient, as one cooperative launch for the whole sequence.
//
// Each group of blocks holds all the recurrent weights (spread_gemm.cuh), and takes a tile of
// samples through every time step, and then its next tile. The state stays in registers. Groups
// never wait for each other.

SUREFIT_SCALAR void prefetch_to_l2([[maybe_unused]] const void* address) {
#ifndef SUREFIT_EMULATOR
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

SUREFIT_SCALAR void idle_for([[maybe_unused]] long long cycles) {
#ifndef SUREFIT_EMULATOR
  const long long end = clock64() + cycles;
  while (clock64() < end) {
  }
#endif
}

/// kWidth elements as they were loaded. Widening them at once would wait for the load.
template <class T, int kWidth>
struct Loaded {
  static constexpr int kBytes = sizeof(T) * kWidth;
  Pack<unsigned, (kBytes + 3) / 4> words{};

  SUREFIT_SCALAR void read(const T* first) {
    if constexpr (kBytes == 2) {
      words.at[0] = first->bits;
    } else {
      words = load<kBytes / 4>(reinterpret_cast<const unsigned*>(first));
    }
  }

  SUREFIT_SCALAR float operator[](int e) const {
    if constexpr (sizeof(T) == 2) {
      return half_of<T>(words.at[e / 2], e % 2 == 1);
    } else {
      return __uint_as_float(words.at[e]);
    }
  }
};

template <class T, int kWidth>
SUREFIT_SCALAR void store_as(T* first, const Pack<float, kWidth>& values) {
  Pack<T, kWidth> rounded;
#pragma unroll
  for (int e = 0; e < kWidth; ++e) rounded.at[e] = T(values.at[e]);
  store(first, rounded);
}

/// kWidth neighbouring units of one sample. An idle strip has zeros, and touches no tensor.
///
/// A sequence has one turn more than it has steps. Every turn but the first starts with a GEMM, and
/// every turn but the last ends with the values for the next.
template <int kCell, int kActivation, int kGateActivation, int kUnits, bool kHasSequenceGradient,
          class Narrow, int kWidth>
struct Strip {
  using Forward = ForwardOf<Narrow>;
  using Backward = BackwardOf<Narrow>;
  using Step = CellStep<kCell>;
  using Values = Pack<float, kWidth>;
  static constexpr int kGates = Step::kGates;

  bool works;
  long long sample, first_row;
  int unit;
  Values h{}, c{}, dropout{};  // Going back, the gradients of h and c.

  struct Operands {
    Loaded<Narrow, kWidth> projected[kGates], of_output;
    Loaded<float, kWidth> saved[Step::kSaved];
    unsigned is_real = 0;
  } in;

  struct Results {
    Values stored[Step::kSaved]{}, published[kGates]{};
  };

  SUREFIT_SCALAR long long state() const { return sample * kUnits + unit; }
  /// In a tensor with `width` values for each unit.
  SUREFIT_SCALAR long long at(int step, int width, int which = 0) const {
    return (first_row + step) * (width * kUnits) + unit + which * kUnits;
  }

  SUREFIT_SCALAR void start(const float* first_h, const float* first_c, const float* dropouts) {
    h = load<kWidth>(first_h + state());
    c = load<kWidth>(first_c + state());
    dropout = load<kWidth>(dropouts + state());
  }
  SUREFIT_SCALAR void end(float* last_h, float* last_c) const {
    store(last_h + state(), h);
    store(last_c + state(), c);
  }

  // Going forwards, turn n computes step n - 1.

  static SUREFIT_SCALAR const float* weights_in(const Forward& t) { return t.kernel; }
  static SUREFIT_SCALAR const float* bias_in(const Forward& t) { return t.bias; }
  SUREFIT_SCALAR void start(const Forward& t) { start(t.first_h, t.first_c, t.dropout); }
  SUREFIT_SCALAR void end(const Forward& t) const { end(t.last_h, t.last_c); }

  /// Calls `use` with each operand of the turn and its address. Returns its step.
  template <class Use>
  SUREFIT_SCALAR int each_operand(const Forward& t, int turn, const Use& use) {
    if (turn == 0 || turn > t.steps) return -1;
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate)
      use(in.projected[gate], t.projected + at(turn - 1, kGates, gate));
    return turn - 1;
  }

  SUREFIT_SCALAR Results compute(const Forward&, const Values (&product)[kGates]) {
    Results results;
#pragma unroll
    for (int e = 0; e < kWidth; ++e) {
      float projected[kGates], gates[kGates], saved[Step::kSaved];
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) {
        projected[gate] = in.projected[gate][e];
        gates[gate] = product[gate].at[e];
      }
      float new_h = h.at[e], new_c = c.at[e];
      Step{kActivation, kGateActivation}.forward(projected, gates, saved, new_h, new_c);
#pragma unroll
      for (int i = 0; i < Step::kSaved; ++i) results.stored[i].at[e] = in.is_real ? saved[i] : 0;
      h.at[e] = in.is_real ? new_h : h.at[e];
      c.at[e] = in.is_real ? new_c : c.at[e];
      results.published[0].at[e] = h.at[e] * dropout.at[e];
    }
    return results;
  }

  SUREFIT_SCALAR void write(const Forward& t, int turn, const Results& results) const {
    if (turn < t.steps) store_as(t.entering + at(turn, 1), results.published[0]);
    if (turn == 0) return;
#pragma unroll
    for (int i = 0; i < Step::kSaved; ++i)
      store(t.saved + at(turn - 1, Step::kSaved, i), results.stored[i]);
    store_as(t.sequence + at(turn - 1, 1), h);
  }

  // Going back, turn n computes the nth step from the end.

  static SUREFIT_SCALAR const float* weights_in(const Backward& t) { return t.transposed_kernel; }
  static SUREFIT_SCALAR const float* bias_in(const Backward&) { return nullptr; }
  SUREFIT_SCALAR void start(const Backward& t) { start(t.of_last_h, t.of_last_c, t.dropout); }
  SUREFIT_SCALAR void end(const Backward& t) const { end(t.of_first_h, t.of_first_c); }

  template <class Use>
  SUREFIT_SCALAR int each_operand(const Backward& t, int turn, const Use& use) {
    const int step = t.steps - 1 - turn;
    if (step < 0) return -1;
#pragma unroll
    for (int i = 0; i < Step::kSaved; ++i) use(in.saved[i], t.saved + at(step, Step::kSaved, i));
    if (kHasSequenceGradient) use(in.of_output, t.of_sequence + at(step, 1));
    return step;
  }

  SUREFIT_SCALAR Results compute(const Backward&, const Values (&product)[1]) {
    Results results;
#pragma unroll
    for (int e = 0; e < kWidth; ++e) {
      float saved[Step::kSaved], of_projected[kGates], of_product[kGates];
#pragma unroll
      for (int i = 0; i < Step::kSaved; ++i) saved[i] = in.saved[i][e];
      h.at[e] += dropout.at[e] * product[0].at[e];
      if (kHasSequenceGradient) h.at[e] += in.of_output[e];
      float of_h = h.at[e], of_c = c.at[e];
      Step{kActivation, kGateActivation}.backward(saved, of_projected, of_product, of_h, of_c);
#pragma unroll
      for (int gate = 0; gate < kGates; ++gate) {
        results.stored[gate].at[e] = in.is_real ? of_projected[gate] : 0;
        results.published[gate].at[e] = in.is_real ? of_product[gate] : 0;
      }
      h.at[e] = in.is_real ? of_h : h.at[e];
      c.at[e] = in.is_real ? of_c : c.at[e];
    }
    return results;
  }

  SUREFIT_SCALAR void write(const Backward& t, int turn, const Results& results) const {
    const int step = t.steps - 1 - turn;
    if (step < 0) return;
#pragma unroll
    for (int gate = 0; gate < kGates; ++gate) {
      store_as(t.of_projected + at(step, kGates, gate), results.stored[gate]);
      if (kCell == kGruCell)
        store_as(t.of_product + at(step, kGates, gate), results.published[gate]);
    }
  }

  /// A turn without a step passes the state on, as a masked step does.
  template <class Tensors>
  SUREFIT_SCALAR void read(const Tensors& t, int turn) {
    in = {};
    const int step =
        each_operand(t, turn, [](auto& operand, const auto* address) { operand.read(address); });
    if (step >= 0) in.is_real = t.mask[first_row + step];
  }
};

template <class Strip, class Gemm, class Tensors>
SUREFIT_SCALAR void persistent_recurrence(const Tensors& t, Gemm& gemm, int groups) {
  using Team = typename Gemm::Team;
  constexpr int kWidth = sizeof(typename Strip::Values) / 4;
  constexpr int kItems =
      (Gemm::kRows * Gemm::kOwned / kWidth + Team::kThreads - 1) / Team::kThreads;
  gemm.keep(Strip::weights_in(t), Strip::bias_in(t));
  // Teams that are half a step apart want different parts of the multiprocessor.
  if (Team::number() == 1) idle_for(500 * kItems * kWidth);
  const auto row_of = [](int i) { return Gemm::template row_of<kWidth>(i); };
  const auto column_of = [](int i) { return Gemm::template column_of<kWidth>(i); };

  // The last block's second team may be one too many.
  if (gemm.group() >= groups) return;
  for (long long first = gemm.group() * Gemm::kRows; first < t.batch;
       first += groups * Gemm::kRows) {
    Strip strips[kItems];
    const auto each_working = [&](const auto& act) {
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        if (strips[i].works) act(strips[i]);
      }
    };
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      Strip& strip = strips[i];
      strip.sample = first + row_of(i);
      strip.first_row = strip.sample * t.steps;
      strip.unit = gemm.first_unit() + column_of(i);
      strip.works = row_of(i) < Gemm::kRows && strip.sample < t.batch && strip.unit < Gemm::kUnits;
    }
    each_working([&](Strip& strip) {
      strip.start(t);
      strip.read(t, 0);
    });
#pragma unroll 1
    for (int turn = 0; turn <= t.steps; ++turn) {
      if (turn > 0) {
        gemm.multiply([&] {
          each_working([&](Strip& strip) {
            strip.each_operand(t, turn + 1, [](auto&, const void* at) { prefetch_to_l2(at); });
          });
        });
      }
      typename Strip::Values published[kItems][Gemm::kInputs] = {};
      typename Strip::Results results[kItems];
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        if (!strips[i].works) continue;
        typename Strip::Values product[Gemm::kResults] = {};
#pragma unroll
        for (int j = 0; j < Gemm::kResults; ++j) {
          if (turn > 0)
            product[j] = gemm.template result<kWidth>(row_of(i), j * Gemm::kOwned + column_of(i));
        }
        results[i] = strips[i].compute(t, product);
#pragma unroll
        for (int j = 0; j < Gemm::kInputs; ++j) published[i][j] = results[i].published[j];
      }
      if (turn < t.steps) gemm.publish(published);
      // The group waits for none of this, so it comes after the block's arrival.
      each_working([&](Strip& strip) { strip.read(t, turn + 1); });
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        if (strips[i].works) strips[i].write(t, turn, results[i]);
      }
    }
    each_working([&](Strip& strip) { strip.end(t); });
  }
}
