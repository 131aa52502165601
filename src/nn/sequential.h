#pragma once

#include <optional>
#include <vector>

#include "nn/model.h"

namespace surefit {

class SequentialModel : public ModelImpl {
 public:
  explicit SequentialModel(const std::string& name) : ModelImpl("Sequential", "sequential", name) {}

  /// Builds the layer at once if enough of its input's shape is known. If that fails, it is not
  /// added.
  void add(const Layer& layer);
  /// The Input that it was given.
  const std::optional<Layer>& input() const { return input_; }
  /// The input that the layers were built for.
  std::optional<Spec> built_for() const;

  void build_for(const Specs& inputs) override;
  std::vector<Layer> sublayers() const override { return layers_; }
  bool built() const override { return !specs_.empty(); }
  std::int64_t call_count() const override { return call_count_; }
  std::string activation_after(const std::string& before) const override;
  std::optional<Shape> sample_shape() const override;
  std::vector<Listed> listing() const override;
  std::vector<std::string> input_names() const override { return {input_ ? input_->name() : "x"}; }
  std::vector<std::string> output_names() const override;

 private:
  Tensors forward(const Tensors& inputs, CallContext& context) override;
  void check_newcomer(const Layer& layer) const;
  void require_one_input(std::size_t count) const;
  void require_one_output(const Layer& layer, std::size_t count) const;
  Spec after(const Layer& layer, const Spec& input) const;

  std::optional<Layer> input_;
  std::vector<Layer> layers_;
  Specs specs_;  ///< The model's input, then each layer's output. Empty until it is built.
  std::int64_t call_count_ = 1;
};

}  // namespace surefit
