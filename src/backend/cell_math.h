// One time step of a recurrent cell, forwards and backwards, for every device.
//
// It has no include guard and no namespace: the CPU includes it once for each instruction set, and
// NVRTC compiles its text. Before it come SUREFIT_CELL, the type Real (a float, or a vector of
// them) with + - * /, and splat, real_sigmoid, real_expm1, real_tanh and if_positive.

// The values of Cell and CellActivation.
enum CellCode : int { kSimpleCell, kLstmCell, kGruCell };
enum ActivationCode : int { kLinear, kTanh, kSigmoid, kHardSigmoid, kRelu, kElu, kSelu, kSoftsign };

inline constexpr float kSeluScale = 1.05070098F;
inline constexpr float kSeluAlpha = 1.67326324F;

/// NaN stays NaN.
SUREFIT_CELL Real at_least_zero(Real x) { return if_positive(splat(0) - x, splat(0), x); }
SUREFIT_CELL Real magnitude(Real x) { return if_positive(x, x, splat(0) - x); }

SUREFIT_CELL Real activate(int activation, Real x) {
  const Real one = splat(1);
  switch (activation) {
    case kTanh: return real_tanh(x);
    case kSigmoid: return real_sigmoid(x);
    case kHardSigmoid: return one - at_least_zero(one - at_least_zero(x / splat(6) + splat(0.5F)));
    case kRelu: return at_least_zero(x);
    case kElu: return if_positive(x, x, real_expm1(x));
    case kSelu: return splat(kSeluScale) * if_positive(x, x, splat(kSeluAlpha) * real_expm1(x));
    case kSoftsign: return x / (one + magnitude(x));
    default: return x;
  }
}

/// The activation's derivative, from its result.
SUREFIT_CELL Real slope_at(int activation, Real y) {
  const Real one = splat(1);
  switch (activation) {
    case kTanh: return one - y * y;
    case kSigmoid: return y * (one - y);
    case kHardSigmoid: return if_positive(y * (one - y), splat(1.0F / 6), splat(0));
    case kRelu: return if_positive(y, one, splat(0));
    case kElu: return if_positive(y, one, y + one);
    case kSelu: return if_positive(y, splat(kSeluScale), y + splat(kSeluScale * kSeluAlpha));
    case kSoftsign: return (one - magnitude(y)) * (one - magnitude(y));
    default: return one;
  }
}

template <int kCell>
struct CellStep {
  static constexpr int kGates = kCell == kLstmCell ? 4 : kCell == kGruCell ? 3 : 1;
  /// LSTM: i, f, the candidate, o, and c before. GRU: z, r, the candidate, its share of the
  /// recurrent product, and h before. Simple: h after.
  static constexpr int kSaved = kCell == kSimpleCell ? 1 : 5;

  int activation;
  int gate_activation;

  /// `product` is h times the recurrent kernel, plus the bias. Advances `h` and `c`.
  SUREFIT_CELL void forward(const Real* projected, const Real* product, Real* saved, Real& h,
                            Real& c) const {
    if constexpr (kCell == kSimpleCell) {
      h = saved[0] = activate(activation, projected[0] + product[0]);
    } else {
      saved[0] = activate(gate_activation, projected[0] + product[0]);
      saved[1] = activate(gate_activation, projected[1] + product[1]);
      if constexpr (kCell == kLstmCell) {
        saved[2] = activate(activation, projected[2] + product[2]);
        saved[3] = activate(gate_activation, projected[3] + product[3]);
        saved[4] = c;
        c = saved[1] * c + saved[0] * saved[2];
        h = saved[3] * activate(activation, c);
      } else {
        saved[2] = activate(activation, projected[2] + saved[1] * product[2]);
        saved[3] = product[2];
        saved[4] = h;
        h = saved[0] * h + (splat(1) - saved[0]) * saved[2];
      }
    }
  }

  /// Takes the gradients `of_h` and `of_c` back over the step, but for the part of `of_h` that
  /// comes through the recurrent product.
  SUREFIT_CELL void backward(const Real* saved, Real* of_projected, Real* of_product, Real& of_h,
                             Real& of_c) const {
    if constexpr (kCell == kSimpleCell) {
      of_projected[0] = of_h * slope_at(activation, saved[0]);
    } else if constexpr (kCell == kLstmCell) {
      const Real squashed = activate(activation, saved[1] * saved[4] + saved[0] * saved[2]);
      of_c = of_c + of_h * saved[3] * slope_at(activation, squashed);
      of_projected[0] = of_c * saved[2] * slope_at(gate_activation, saved[0]);
      of_projected[1] = of_c * saved[4] * slope_at(gate_activation, saved[1]);
      of_projected[2] = of_c * saved[0] * slope_at(activation, saved[2]);
      of_projected[3] = of_h * squashed * slope_at(gate_activation, saved[3]);
      of_c = of_c * saved[1];
    } else {
      of_projected[2] = of_h * (splat(1) - saved[0]) * slope_at(activation, saved[2]);
      of_projected[1] = of_projected[2] * saved[3] * slope_at(gate_activation, saved[1]);
      of_projected[0] = of_h * (saved[4] - saved[2]) * slope_at(gate_activation, saved[0]);
    }
    for (int gate = 0; gate < kGates; ++gate) of_product[gate] = of_projected[gate];
    if constexpr (kCell == kGruCell) {
      of_product[2] = of_projected[2] * saved[1];
      of_h = of_h * saved[0];
    } else {
      of_h = splat(0);
    }
  }
};
