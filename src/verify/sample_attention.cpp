#include "verify/sample_attention.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "backend/scalar_math.h"
#include "fused/attention.h"

namespace surefit::verify {
namespace {

using std::int64_t;

/// Each row of an output is a weighted sum of the other side's rows.
class AttentionSampler {
 public:
  AttentionSampler(const Kernel& kernel, Buffers& buffers, bool tf32)
      : a_(kernel.attrs.as<Attention>()),
        mask_strides_(a_.mask_strides()),
        kernel_(kernel),
        buffers_(buffers),
        is_half_(a_.dtype != DType::Float32),
        product_error_(tf32 && !is_half_ ? 0x1p-10 : 0x1p-19) {}

  Samples sample(Coverage coverage) {
    sample_rows(coverage);
    if (a_.kind == Attention::AttentionKind::Gradients) {
      owns_keys_ = true;
      sample_rows(coverage);
    }
    return std::move(samples_);
  }

 private:
  void sample_rows(Coverage coverage) {
    const int64_t count = owns_keys_ ? a_.keys : a_.queries;
    for (const int64_t row : choose_positions(a_.batch * count * a_.heads, 1 << 20, coverage)) {
      sample_ = row / a_.heads / count;
      head_ = row % a_.heads;
      own_ = row / a_.heads % count;
      for (auto& [input, values] : rows_) values.clear();
      if (a_.kind == Attention::AttentionKind::Result) {
        add_result(own_);
      } else {
        add_gradients(own_, owns_keys_);
      }
    }
  }

  double read(Attention::Input input, int64_t position) {
    return buffers_.element(kernel_.inputs[input], position);
  }
  int64_t row_of(Attention::Input input, int64_t time) const {
    const bool of_keys = input == Attention::kKey || input == Attention::kValue;
    const int64_t step = sample_ * (of_keys ? a_.keys : a_.queries) + time;
    return (step * a_.stack_of(input) + a_.layer_of(input)) * a_.heads + head_;
  }

  /// One time's row of an operand, for this sample and head. The operand's rows come from the
  /// device together: the one that is sampled, or all those of the other side.
  const double* vector_of(Attention::Input input, int64_t time) {
    const bool of_keys = input == Attention::kKey || input == Attention::kValue;
    const bool is_own = of_keys == owns_keys_;
    const int64_t first = is_own ? own_ : 0;
    std::vector<double>& values = rows_[input];
    if (values.empty()) {
      const int64_t count = is_own ? 1 : of_keys ? a_.keys : a_.queries;
      places_.resize(count * a_.width);
      for (int64_t i = 0; i < count; ++i)
        std::iota(places_.begin() + i * a_.width, places_.begin() + (i + 1) * a_.width,
                  row_of(input, first + i) * a_.width);
      buffers_.elements(kernel_.inputs[input], places_, values);
    }
    return values.data() + (time - first) * a_.width;
  }

  Interval dot(Attention::Input left, int64_t query, Attention::Input right, int64_t key) {
    const double* first = vector_of(left, query);
    const double* second = vector_of(right, key);
    double sum = 0;
    double magnitudes = 0;
    for (int64_t i = 0; i < a_.width; ++i) {
      const double term = first[i] * second[i];
      sum += term;
      magnitudes += std::abs(term);
    }
    return Interval::around(sum, product_error_ * magnitudes);
  }

  bool sees(int64_t query, int64_t key) {
    const Ints& s = mask_strides_;
    return (!a_.causal || key <= query) &&
           read(Attention::kMask, sample_ * s[0] + head_ * s[1] + query * s[2] + key * s[3]) != 0;
  }

  static Interval combine(ScalarOp op, Interval a, Interval b = Interval::exactly(0)) {
    return apply(op, DType::Float32, a, b, {});
  }
  static Interval times(Interval a, double b) {
    return combine(ScalarOp::Multiply, a, Interval::exactly(b));
  }
  static Interval power(Interval score, Interval largest) {
    return combine(ScalarOp::Exp, combine(ScalarOp::Subtract, score, largest));
  }

  Interval score(int64_t query, int64_t key) {
    return sees(query, key) ? times(dot(Attention::kQuery, query, Attention::kKey, key), a_.scale)
                            : Interval::exactly(Attention::kUnseen);
  }

  double kept(int64_t query, int64_t key) {
    if (a_.dropout == 0) return 1;
    const int draw = scalar::random_bits(
        static_cast<int>(read(Attention::kRandomKey, 0)),
        static_cast<int>(read(Attention::kRandomKey, 1)),
        (((a_.first_sample + sample_) * a_.heads + head_) * a_.queries + query) *
                a_.draws_per_query() +
            key);
    return draw < a_.keep_threshold() ? 1 / (1 - a_.dropout) : 0;
  }

  /// Some columns of a row of an output. The weights are rounded to the operands' format.
  void add_row(int output, int64_t row, const std::vector<Interval>& weights,
               Attention::Input others) {
    const Interval rounding = Interval::around(1, is_half_ ? 0x1p-8 : 2 * product_error_);
    std::vector<Interval> rounded(weights.size());
    std::ranges::transform(weights, rounded.begin(), [&](Interval weight) {
      const Interval near = combine(ScalarOp::Multiply, weight, rounding);
      // A float16 has steps of 2^-24 at the least.
      return a_.dtype == DType::Float16 ? combine(ScalarOp::Add, near, Interval::around(0, 0x1p-24))
                                        : near;
    });
    const double* matrix = vector_of(others, 0);
    for (const int64_t column : choose_positions(a_.width, 1 << 20)) {
      Sum sum(false);
      for (int64_t i = 0; i < std::ssize(rounded); ++i)
        sum.add(rounded[i], Interval::exactly(matrix[i * a_.width + column]));
      samples_.push_back({kernel_.outputs[output], row * a_.width + column, sum.total(a_.dtype)});
    }
  }

  void add_result(int64_t query) {
    std::vector<Interval> weights(a_.keys);
    Interval largest = Interval::exactly(std::numeric_limits<float>::lowest());
    for (int64_t key = 0; key < a_.keys; ++key) {
      weights[key] = score(query, key);
      largest = combine(ScalarOp::Maximum, largest, weights[key]);
    }
    Sum powers(false);
    for (Interval& weight : weights) powers.add(weight = power(weight, largest));
    const Interval total = powers.total(DType::Float32);
    for (int64_t key = 0; key < a_.keys; ++key)
      weights[key] = times(combine(ScalarOp::Divide, weights[key], total), kept(query, key));
    const int64_t row = row_of(Attention::kUpstream, query);  // The result lies as that does.
    add_row(0, row, weights, Attention::kValue);
    samples_.push_back({kernel_.outputs[1], row, largest});
    samples_.push_back({kernel_.outputs[2], row, total});
  }

  void add_gradients(int64_t own, bool owns_keys) {
    std::vector<Interval> weights;
    std::vector<Interval> of_scores;
    for (int64_t other = 0; other < (owns_keys ? a_.queries : a_.keys); ++other) {
      const auto [query, key] = owns_keys ? std::pair{other, own} : std::pair{own, other};
      const auto statistic = [&, row = row_of(Attention::kLargest, query)](Attention::Input input) {
        return Interval::exactly(read(input, row));
      };
      const Interval weight =
          combine(ScalarOp::Divide, power(score(query, key), statistic(Attention::kLargest)),
                  statistic(Attention::kTotal));
      const double factor = kept(query, key);
      const Interval of_weight =
          combine(ScalarOp::Subtract,
                  times(dot(Attention::kUpstream, query, Attention::kValue, key), factor),
                  statistic(Attention::kDelta));
      weights.push_back(times(weight, factor));
      of_scores.push_back(
          times(combine(ScalarOp::Multiply, weight, of_weight), sees(query, key) ? a_.scale : 0));
    }
    const auto add = [&](Attention::Input of, const std::vector<Interval>& by,
                         Attention::Input others) {
      add_row(of - a_.layer_of(of), row_of(of, own), by, others);
    };
    if (owns_keys) {
      add(Attention::kKey, of_scores, Attention::kQuery);
      add(Attention::kValue, weights, Attention::kUpstream);
    } else {
      add(Attention::kQuery, of_scores, Attention::kKey);
    }
  }

  Attention a_;
  Ints mask_strides_;
  const Kernel& kernel_;
  Buffers& buffers_;
  bool is_half_;
  double product_error_;  // As a share of a term.
  bool owns_keys_ = false;
  int64_t sample_ = 0, head_ = 0;
  int64_t own_ = 0;  // The query or the key whose row is sampled.
  std::map<Attention::Input, std::vector<double>> rows_;
  std::vector<int64_t> places_;
  Samples samples_;
};

}  // namespace

Samples sample_attention(const Kernel& kernel, Buffers& buffers, bool tf32, Coverage coverage) {
  return AttentionSampler(kernel, buffers, tf32).sample(coverage);
}

}  // namespace surefit::verify
