// The layers that make one tensor of several.

#include "nn/layers/merge.h"

#include <algorithm>

#include "core/shape.h"
#include "nn/names.h"
#include "ops/promotion.h"
#include "surefit/functional.h"
#include "surefit/ops.h"

namespace surefit {
namespace {

/// The mask of `x`, with axes of size 1 added so that it broadcasts against `x`.
Tensor aligned_mask(const Tensor& x) {
  Tensor mask = mask_of(x);
  while (mask.defined() && mask.rank() < x.rank()) mask = expand_dims(mask, -1);
  return mask;
}

class MergeLayer : public LayerImpl {
 protected:
  MergeLayer(const std::string& class_name, const std::string& name)
      : LayerImpl(class_name, snake_case(class_name), name) {}

  [[noreturn]] void refuse_shapes(std::string_view expected, const Tensors& inputs) const {
    std::string shapes;
    for (const Tensor& x : inputs) shapes += (shapes.empty() ? "" : " and ") + to_string(x.shape());
    refuse("expected {}, got {}", expected, shapes);
  }
};

enum class Rule : std::uint8_t { Add, Subtract, Average, Multiply, Maximum, Minimum };

class ElementwiseMerge : public MergeLayer {
 public:
  ElementwiseMerge(const std::string& class_name, Rule rule, const std::string& name)
      : MergeLayer(class_name, name), rule_(rule) {}

 private:
  /// A value, and where it counts. It counts everywhere if `real` is not defined.
  struct Term {
    Tensor value;
    Tensor real;
  };

  Tensors forward(const Tensors& inputs, CallContext& /*context*/) override {
    if (rule_ == Rule::Subtract && inputs.size() != 2) {
      refuse("expected two inputs, got {}", inputs.size());
    }
    const std::vector<Term> terms = aligned(inputs);
    Term total = terms[0];
    for (std::size_t i = 1; i < terms.size(); ++i) {
      const bool masked = total.real.defined() && terms[i].real.defined();
      total = {combine(total, terms[i]), masked ? logical_or(total.real, terms[i].real) : Tensor()};
    }
    if (rule_ == Rule::Average) total.value = total.value / terms.size();
    if (!total.real.defined()) return {total.value};
    if (rule_ == Rule::Multiply) total.value = where(total.real, total.value, 0.0);

    int rank = 0;
    for (const Tensor& x : inputs) {
      rank = std::max(rank, mask_of(x).rank() + total.value.rank() - x.rank());
    }
    Tensor mask = total.real;
    while (mask.rank() > rank) mask = squeeze(mask, -1);
    const Shape& shape = total.value.shape();
    return {with_mask(total.value, broadcast_to(mask, {shape.begin(), shape.begin() + rank}))};
  }

  Tensor combine(const Term& a, const Term& b) const {
    if (rule_ == Rule::Add || rule_ == Rule::Average) return a.value + b.value;
    if (rule_ == Rule::Subtract) return a.value - b.value;
    const auto where_real = [](const Term& term, const Tensor& otherwise) {
      return term.real.defined() ? where(term.real, term.value, otherwise) : term.value;
    };
    if (rule_ == Rule::Multiply) return where_real(a, 1.0) * where_real(b, 1.0);
    const Tensor second = where_real(b, a.value);
    const Tensor first = where_real(a, second);
    return rule_ == Rule::Maximum ? maximum(first, second) : minimum(first, second);
  }

  std::vector<Term> aligned(const Tensors& inputs) const {
    const int rank = std::ranges::max(inputs, {}, &Tensor::rank).rank();
    Shape common(rank, 1);
    std::vector<Term> terms;
    for (const Tensor& x : inputs) {
      if (x.rank() == 0) refuse_shapes("inputs with a batch axis", inputs);
      Term term{as_float32(x), aligned_mask(x)};
      while (term.value.rank() < rank) {
        term.value = expand_dims(term.value, 1);
        if (term.real.defined()) term.real = expand_dims(term.real, 1);
      }
      for (int axis = 0; axis < rank; ++axis) {
        const std::int64_t size = term.value.dim(axis);
        if (common[axis] == 1) common[axis] = size;
        if (size != 1 && size != common[axis]) refuse_shapes("sizes that are equal or 1", inputs);
      }
      terms.push_back(term);
    }
    return terms;
  }

  Rule rule_;
};

class ConcatenateLayer : public MergeLayer {
 public:
  ConcatenateLayer(int axis, const std::string& name)
      : MergeLayer("Concatenate", name), axis_(axis) {}

 private:
  Tensors forward(const Tensors& inputs, CallContext& /*context*/) override {
    const int rank = inputs[0].rank();
    const int axis = naming_errors([&] { return normalize_axis("axis", axis_, rank); });
    Tensors parts;
    for (const Tensor& x : inputs) {
      Shape shape = x.shape();
      if (x.rank() == rank) shape[axis] = inputs[0].dim(axis);
      if (shape != inputs[0].shape()) {
        refuse_shapes(fmt::format("shapes that differ only along axis {}", axis_), inputs);
      }
      parts.push_back(as_float32(x));
    }
    const Tensor joined = concatenate(parts, axis);
    const auto has_mask = [](const Tensor& x) { return mask_of(x).defined(); };
    if (rank < 2 || std::ranges::none_of(inputs, has_mask)) return {joined};

    // Each input's steps, as a column: along the features, one place stands for all of them.
    Tensors columns;
    for (const Tensor& x : inputs) {
      Shape shape = x.shape();
      shape.back() = 1;
      columns.push_back(has_mask(x) ? broadcast_to(any(aligned_mask(x), -1, true), shape)
                                    : ones(shape, DType::Bool, x.device()));
    }
    return {with_mask(joined, any(concatenate(columns, axis), -1))};
  }

  Config config() const override { return {{"axis", std::int64_t{axis_}}}; }

  int axis_;
};

std::shared_ptr<LayerImpl> merge(const std::string& class_name, Rule rule,
                                 const LayerOptions& options) {
  return std::make_shared<ElementwiseMerge>(class_name, rule, options.name);
}

}  // namespace

bool takes_list(const LayerImpl& layer) {
  return dynamic_cast<const MergeLayer*>(&layer) != nullptr;
}

Add::Add(const LayerOptions& options) : Layer(merge("Add", Rule::Add, options)) {}
Subtract::Subtract(const LayerOptions& options)
    : Layer(merge("Subtract", Rule::Subtract, options)) {}
Average::Average(const LayerOptions& options) : Layer(merge("Average", Rule::Average, options)) {}
Multiply::Multiply(const LayerOptions& options)
    : Layer(merge("Multiply", Rule::Multiply, options)) {}
Maximum::Maximum(const LayerOptions& options) : Layer(merge("Maximum", Rule::Maximum, options)) {}
Minimum::Minimum(const LayerOptions& options) : Layer(merge("Minimum", Rule::Minimum, options)) {}

Concatenate::Concatenate(int axis, const LayerOptions& options)
    : Layer(std::make_shared<ConcatenateLayer>(axis, options.name)) {}

}  // namespace surefit
