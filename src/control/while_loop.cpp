#include <algorithm>

#include "control/closure.h"
#include "control/operations.h"
#include "control/pull_back.h"
#include "core/errors.h"
#include "ops/indexing.h"
#include "ops/promotion.h"
#include "ops/windows.h"
#include "surefit/control_flow.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

using Condition = std::function<Tensor(const Tensors&)>;

constexpr std::size_t kSteering = 2;  // The condition and the count come before the user's carry.

Tensor counter(std::int64_t value) { return scalar_of({.integer = value}, DType::Int32); }

Tensors trace_while(const Condition& condition, const TensorFunction& body, const Tensors& carry,
                    std::int64_t bound, const Tensor& most_iterations = {}) {
  const auto goes_on = [&](const Tensors& now, const Tensor& count) {
    const auto ask = [&] {
      return Tensors{cast(single("while_loop: the condition", condition(now)), DType::Bool)};
    };
    if (!most_iterations.defined()) return ask()[0];
    return cond(count < most_iterations, ask, [] { return Tensors{Tensor(false)}; })[0];
  };
  const Tensors first = concatenated({{goes_on(carry, counter(0)), counter(0)}, carry});
  const Closure closure = trace_closure(
      [&](const Tensors& given) {
        const Tensors before = part_of(given, kSteering, carry.size());
        const Tensors after = body(before);
        require_same_carry("while_loop", before, after);
        const Tensor count = given[1] + 1;
        return concatenated({{goes_on(after, count), count}, after});
      },
      types_of(first));
  const Environment environment({&closure, 1});
  const LoopAttrs attrs{.body = Subgraph(environment.close(closure, first.size(), first.size())),
                        .carried = static_cast<int>(first.size() + environment.assigned().size()),
                        .length = bound,
                        .has_condition = true};
  const Tensors outputs = invoke_all(kWhile, environment.inputs(first, first.size()), attrs);
  return part_of(environment.finish(outputs, first.size()), kSteering, carry.size());
}

/// Memory is planned before the number of iterations is known, so the loop keeps nothing for its
/// gradient. That goes back through the iterations in segments: it runs the loop again up to the
/// end of the last segment, keeps that segment's carries on a stack of fixed size, and then pops
/// them.
class WhileGradient {
 public:
  explicit WhileGradient(const GradArgs& args)
      : a_(args), loop_(args.attrs.as<LoopAttrs>()), paths_(args), wanted_(paths_.carried) {
    wanted_.insert(wanted_.end(), paths_.others.begin(), paths_.others.end());
    constexpr std::size_t kStackBytes = std::size_t{16} << 20;
    constexpr std::size_t kWholeStackBytes = std::size_t{256} << 20;
    std::size_t bytes = 0;
    for (const Tensor& input : first_carry()) bytes += type_of(input).bytes();
    is_one_segment_ = loop_.length != LoopAttrs::kUnbounded &&
                      std::cmp_less_equal(loop_.length, kWholeStackBytes / bytes);
    segment_ = is_one_segment_ ? std::max<std::int64_t>(loop_.length, 1)
                               : std::clamp(static_cast<int>(kStackBytes / bytes), 8, 4096);
  }

  Tensors run() const {
    Tensors sums;
    for (const int i : paths_.others) sums.push_back(zeros_like(a_.inputs[i]));
    // Each of these lists has the number of iterations that are left, and then the gradients.
    Tensors state = concatenated({{a_.outputs[1]}, upstreams_of(a_, paths_.carried), sums});
    if (is_one_segment_) {
      state = through_segment(state, counter(0), first_carry());
    } else {
      const auto last_segment = [&](const Tensors& now) {
        const Tensor start = floor_divide(now[0] - 1, segment_) * segment_;
        const auto step = [&](const Tensors& carry) { return next_carry(carry); };
        const auto is_early = [&](const Tensors& carry) { return carry[1] < start; };
        return through_segment(now, start, while_loop(is_early, step, first_carry()));
      };
      state = while_loop([](const Tensors& now) { return now[0] > 0; }, last_segment, state);
    }
    return placed_at(wanted_, part_of(state, 1, wanted_.size()), a_.inputs.size());
  }

 private:
  Tensors first_carry() const { return part_of(a_.inputs, 0, loop_.carried); }
  Tensors arguments(const Tensors& carry) const {
    return concatenated({carry, part_of(a_.inputs, carry.size(), a_.inputs.size() - carry.size())});
  }
  Tensors next_carry(const Tensors& carry) const { return replay(*loop_.body, arguments(carry)); }

  /// The carries that enter the iterations from `start`, which `carry` enters, up to `end`.
  Tensors stacks(const Tensors& carry, const Tensor& start, const Tensor& end) const {
    const std::size_t count = carry.size();
    Tensors state = carry;
    for (const Tensor& x : carry)
      state.push_back(zeros(joined({{segment_}, x.shape()}), x.dtype()));
    const auto push = [&](const Tensors& now) {
      Tensors next = next_carry(part_of(now, 0, count));
      for (std::size_t i = 0; i < count; ++i)
        next.push_back(update_slice(now[count + i], now[1] - start, expand_dims(now[i], 0), 0));
      return next;
    };
    const auto is_inside = [&](const Tensors& now) { return now[1] < end; };
    return part_of(trace_while(is_inside, push, state, segment_), count, count);
  }

  Tensors through_segment(const Tensors& state, const Tensor& start, const Tensors& carry) const {
    const Tensors kept = stacks(carry, start, state[0]);
    const std::size_t count = paths_.carried.size();
    const auto pop = [&](const Tensors& now) {
      Tensors entering;
      for (const Tensor& stack : kept)
        entering.push_back(gather_unchecked(stack, now[0] - 1 - start));
      Tensors found = pull_back(*loop_.body, arguments(entering), wanted_,
                                placed_at(paths_.carried, part_of(now, 1, count), kept.size()));
      for (std::size_t i = count; i < found.size(); ++i) found[i] = now[1 + i] + found[i];
      return concatenated({{now[0] - 1}, found});
    };
    return trace_while([&](const Tensors& now) { return now[0] > start; }, pop, state, segment_);
  }

  const GradArgs& a_;
  const LoopAttrs& loop_;
  GradientPaths paths_;
  std::vector<int> wanted_;
  bool is_one_segment_ = false;
  std::int64_t segment_ = 0;  ///< In iterations.
};

}  // namespace

SUREFIT_OP(
    kWhile, .name = "while", .kind = OpKind::Control,
    .infer = [](const Types&,
                const Attrs& attrs) { return attrs.as<LoopAttrs>().body.result_types(); },
    .gradient = [](const GradArgs& a) { return WhileGradient(a).run(); });

Tensors while_loop(const Condition& condition, const TensorFunction& body, const Tensors& carry,
                   const Tensor& most_iterations) {
  Tensor most;
  std::int64_t bound = LoopAttrs::kUnbounded;
  if (most_iterations.defined()) {
    if (is_floating(most_iterations.dtype()))
      fail("while_loop: the most iterations are an integer, got {}",
           to_string(most_iterations.dtype()));
    if (!is_traced(most_iterations) && most_iterations.size() == 1) {
      const EagerScope eager;
      bound = std::max<std::int64_t>(most_iterations.item<std::int64_t>(), 0);
    }
    most = single("while_loop: the most iterations", most_iterations);
  }
  if (dispatch().tracer != nullptr) return trace_while(condition, body, carry, bound, most);

  Tensors now = carry;
  for (std::int64_t count = 0; count != bound; ++count) {
    if (!cast(single("while_loop: the condition", condition(now)), DType::Bool).item<bool>()) break;
    Tensors next = body(now);
    require_same_carry("while_loop", now, next);
    now = std::move(next);
  }
  return now;
}

}  // namespace surefit
