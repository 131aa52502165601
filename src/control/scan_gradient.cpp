// The gradient of a scan is a scan in the other direction. It carries the gradients of the carry,
// and takes the values that the first scan saved as its rows.

#include <algorithm>
#include <unordered_map>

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
/// large product after the loop, which is many times quicker. A bias's share is the sum of such an
/// operand's rows.
struct Share {
  std::vector<std::size_t> products;  ///< Where each one's two operands begin, among those kept.
  std::vector<std::size_t> row_sums;
  bool has_rest = false;
};

/// Offers the node of each term in the sum `x` to `take`, and returns the terms that it leaves.
Tensor take_terms(const Trace& trace, const Tensor& x,
                  const std::function<bool(const Node&)>& take) {
  const std::optional<Node> node = x.defined() ? trace.producer(x) : std::nullopt;
  if (!node) return x;
  if (take(*node)) return {};
  const auto input = [&](std::size_t i) { return trace.tensor_of(node->inputs[i]); };
  const OpDef& op = *node->op;
  const bool reshapes = op.kind == OpKind::Reshape && node->attrs.find<ShapeAttrs>() != nullptr;
  const bool adds = op.kind == OpKind::Elementwise && op.scalar == ScalarOp::Add &&
                    input(0).shape() == input(1).shape();
  if (!reshapes && !adds) return x;
  Tensor rest;
  for (std::size_t i = 0; i < node->inputs.size(); ++i) {
    const Tensor term = take_terms(trace, input(i), take);
    if (term.defined())
      rest = rest.defined() ? rest + reshape(term, x.shape()) : reshape(term, x.shape());
  }
  return rest;
}

/// Takes out of each of the `gradients` what is better done after the loop, and leaves the rest.
/// What that needs is appended to `kept`.
std::vector<Share> take_shares(const Trace& trace, Tensors& gradients, Tensors& kept) {
  std::vector<Share> shares(gradients.size());
  std::unordered_map<ValueId, std::size_t> right_operands;
  for (std::size_t i = 0; i < shares.size(); ++i) {
    gradients[i] = take_terms(trace, gradients[i], [&](const Node& node) {
      if (node.op->kind != OpKind::Matmul) return false;
      const Tensor left = trace.tensor_of(node.inputs[0]);
      if (left.rank() != 2) return false;
      // The left operand is the transposed input of a layer, which may be a saved row as it is.
      const std::optional<Node> turn = trace.producer(left);
      const bool is_transposed = turn && turn->attrs.find<TransposeAttrs>() != nullptr;
      shares[i].products.push_back(kept.size());
      kept.push_back(is_transposed ? trace.tensor_of(turn->inputs[0]) : transpose(left));
      right_operands[node.inputs[1]] = kept.size();
      kept.push_back(trace.tensor_of(node.inputs[1]));
      return true;
    });
  }
  for (std::size_t i = 0; i < shares.size(); ++i) {
    gradients[i] = take_terms(trace, gradients[i], [&](const Node& node) {
      const bool sums_rows = node.op->kind == OpKind::Reduce && node.op->scalar == ScalarOp::Add &&
                             node.attrs.as<ReduceAttrs>().axes == Ints{0};
      if (!sums_rows || !right_operands.contains(node.inputs[0])) return false;
      shares[i].row_sums.push_back(right_operands[node.inputs[0]]);
      return true;
    });
    shares[i].has_rest = gradients[i].defined();
  }
  return shares;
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
    Tensors rests = part_of(found, found.size() - shared_.size(), shared_.size());
    Tensors operands;
    shares_ = take_shares(trace, rests, operands);
    std::erase_if(rests, [](const Tensor& rest) { return !rest.defined(); });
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
    const auto matrix = [&](std::size_t kept) {
      const Tensor& x = stacked[static_cast<std::ptrdiff_t>(kept)];
      return reshape(x, {x.dim(0) * x.dim(1), x.dim(2)});
    };
    for (std::size_t i = 0; i < shared_.size(); ++i) {
      Tensor& total = all[shared_[i]];
      const auto add = [&](const Tensor& elements) {
        const Tensor term = reshape(elements, a_.inputs[shared_[i]].shape());
        total = total.defined() ? total + term : term;
      };
      if (shares_[i].has_rest) add(*carried++);
      for (const std::size_t left : shares_[i].products)
        add(matmul(transpose(matrix(left)), matrix(left + 1)));
      for (const std::size_t operand : shares_[i].row_sums) add(sum(matrix(operand), 0));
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
