// The gradient of a scan is a scan in the other direction. It carries the gradients of the carry,
// and takes the values that the first scan saved as its rows.

#include <algorithm>

#include "control/closure.h"
#include "control/pull_back.h"
#include "control/scan.h"
#include "ops/layout.h"
#include "surefit/control_flow.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

/// One iteration's share in the gradient of an input that all iterations use, such as a weight.
///
/// Mostly that is a sum of small matrix products. Their operands are kept instead, and give one
/// large product after the loop, which is many times quicker.
struct Share {
  std::size_t products = 0;
  bool has_rest = false;
};

/// Appends the operands of the products in the sum `x` to `operands`, and returns the other terms.
Tensor take_products(const Trace& trace, const Tensor& x, Tensors& operands) {
  const std::optional<Node> node = trace.producer(x);
  if (!node) return x;
  const auto input = [&](std::size_t i) { return trace.tensor_of(node->inputs[i]); };
  const OpDef& op = *node->op;
  if (op.kind == OpKind::Matmul && x.rank() == 2) {
    // The left operand is the transposed input of a layer, which may be a saved row as it is.
    const std::optional<Node> left = trace.producer(input(0));
    const bool is_transposed = left && left->attrs.find<TransposeAttrs>() != nullptr;
    operands.push_back(is_transposed ? trace.tensor_of(left->inputs[0]) : transpose(input(0)));
    operands.push_back(input(1));
    return {};
  }
  const bool reshapes = op.kind == OpKind::Reshape && node->attrs.find<ShapeAttrs>() != nullptr;
  const bool adds = op.kind == OpKind::Elementwise && op.scalar == ScalarOp::Add &&
                    input(0).shape() == input(1).shape();
  if (!reshapes && !adds) return x;
  Tensor rest;
  for (std::size_t i = 0; i < node->inputs.size(); ++i) {
    const Tensor term = take_products(trace, input(i), operands);
    if (term.defined())
      rest = rest.defined() ? rest + reshape(term, x.shape()) : reshape(term, x.shape());
  }
  return rest;
}

class ScanGradient {
 public:
  explicit ScanGradient(const GradArgs& args)
      : a_(args), loop_(args.attrs.as<LoopAttrs>()), body_(*loop_.body), paths_(args) {
    for (const int i : paths_.others)
      (i < loop_.carried + loop_.sliced ? of_rows_ : shared_).push_back(i);
    for (int i = loop_.carried; i < std::ssize(a_.outputs); ++i) {
      if (a_.upstreams[i].defined()) reached_.push_back(i);
    }
  }

  Tensors run() {
    const Tensors carry = upstreams_of(a_, paths_.carried);
    const Tensors rows = concatenated({part_of(a_.inputs, loop_.carried, loop_.sliced),
                                       part_of(a_.outputs, loop_.carried, stacked_count()),
                                       upstreams_of(a_, reached_)});
    Types types = types_of(concatenated({carry, rows}));
    for (std::size_t i = carry.size(); i < types.size(); ++i)
      types[i].shape.erase(types[i].shape.begin());
    // Only its trace tells which sums the loop must carry.
    const Closure step =
        trace_closure([&](const Tensors& given) { return iteration(given); }, types);

    Tensors sums;
    for (std::size_t i = 0; i < shared_.size(); ++i) {
      if (shares_[i].has_rest) sums.push_back(zeros_like(a_.inputs[shared_[i]]));
    }
    const std::size_t count = carry.size();
    const auto body = [&](const Tensors& before, const Tensors& row) {
      const Tensors all =
          replay(step.graph, concatenated({part_of(before, 0, count), row, step.captures}));
      ScanResult next{part_of(all, 0, before.size()),
                      part_of(all, before.size(), all.size() - before.size())};
      for (std::size_t i = count; i < before.size(); ++i) next.carry[i] = before[i] + next.carry[i];
      return next;
    };
    return gradients(scan(body, concatenated({carry, sums}), rows, {loop_.length, !loop_.reverse}));
  }

 private:
  std::size_t stacked_count() const { return a_.outputs.size() - loop_.carried; }

  /// Returns the carry's gradients, the shares' rests, the rows' gradients and the shares'
  /// operands.
  Tensors iteration(const Tensors& given) {
    auto next = given.begin();
    Tensors upstreams(a_.outputs.size());
    for (const int i : paths_.carried) upstreams[i] = *next++;
    Tensors arguments = a_.inputs;
    for (int i = 0; i < loop_.sliced; ++i) arguments[loop_.carried + i] = *next++;
    Tensors known(body_.values.size());
    for (std::size_t i = loop_.carried; i < a_.outputs.size(); ++i) {
      const ValueId value = body_.results[i];
      const Tensor& saved = *next++;
      const Node* node = body_.producer(value);
      if (node != nullptr && is_worth_saving(*node)) known[value] = saved;
      const Value& origin = body_.values[value];
      if (origin.origin == Value::Origin::Argument && origin.index < loop_.carried)
        arguments[origin.index] = saved;
    }
    for (const int i : reached_) upstreams[i] = *next++;

    std::vector<int> wanted = paths_.carried;
    wanted.insert(wanted.end(), paths_.others.begin(), paths_.others.end());
    const Tensors found = pull_back(body_, arguments, wanted, upstreams, known);
    const auto& trace = dynamic_cast<const Trace&>(*dispatch().tracer);
    Tensors rests;
    Tensors operands;
    for (std::size_t i = found.size() - shared_.size(); i < found.size(); ++i) {
      const std::size_t before = operands.size();
      const Tensor rest = take_products(trace, found[i], operands);
      shares_.push_back({(operands.size() - before) / 2, rest.defined()});
      if (rest.defined()) rests.push_back(rest);
    }
    const std::size_t count = paths_.carried.size();
    return concatenated(
        {part_of(found, 0, count), rests, part_of(found, count, of_rows_.size()), operands});
  }

  Tensors gradients(const ScanResult& back) const {
    Tensors all(a_.inputs.size());
    auto carried = back.carry.begin();
    auto stacked = back.outputs.begin();
    for (const int i : paths_.carried) all[i] = *carried++;
    for (const int i : of_rows_) all[i] = *stacked++;
    const auto matrix = [](const Tensor& x) { return reshape(x, {x.dim(0) * x.dim(1), x.dim(2)}); };
    for (std::size_t i = 0; i < shared_.size(); ++i) {
      Tensor& total = all[shared_[i]];
      if (shares_[i].has_rest) total = *carried++;
      for (std::size_t product = 0; product < shares_[i].products; ++product, stacked += 2) {
        const Tensor term = reshape(matmul(transpose(matrix(stacked[0])), matrix(stacked[1])),
                                    a_.inputs[shared_[i]].shape());
        total = total.defined() ? total + term : term;
      }
    }
    return all;
  }

  const GradArgs& a_;
  const LoopAttrs& loop_;
  const Graph& body_;
  GradientPaths paths_;
  std::vector<int> of_rows_;   ///< The sliced inputs that get a gradient.
  std::vector<int> shared_;    ///< The inputs after those that get one.
  std::vector<int> reached_;   ///< The stacked outputs that have an upstream gradient.
  std::vector<Share> shares_;  ///< For each of `shared_`.
};

}  // namespace

Tensors scan_gradient(const GradArgs& args) { return ScanGradient(args).run(); }

}  // namespace surefit
