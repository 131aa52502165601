#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "nn/layer_call.h"
#include "nn/model.h"

namespace surefit {

/// The masks that count as edges of a graph when its layers are put in order.
enum class MaskEdges {
  All,    ///< As in Surefit, and in Keras's early releases.
  Plain,  ///< As in Keras 3.15: those given, and that of a call with one tensor and no keyword.
  Given,  ///< Only those that a call was given, as from Keras 3.16 on.
  None,   ///< The same, for a model that was read with all its masks spelt out.
};

class FunctionalModel : public ModelImpl {
 public:
  /// An Input, a layer or an operation.
  struct Member {
    Layer layer;
    std::string name;  ///< The layer's. An operation's is changed if another member has it.
    std::vector<const LayerCall*> calls{};  ///< In the order in which they were made.
  };

  /// `output_names` may be empty, to name the outputs after their layers.
  FunctionalModel(Symbols inputs, Symbols outputs, const std::string& name,
                  std::vector<std::string> output_names = {});
  static Model handle(std::shared_ptr<FunctionalModel> impl);

  const Symbols& inputs() const { return inputs_; }
  const Symbols& outputs() const { return outputs_; }
  /// In Keras's order, from the inputs to the outputs. It decides the order of the weights.
  const std::vector<Member>& members() const { return members_; }
  const Member& member_of(const LayerCall& call) const;

  /// The sublayers in the order that these edges give them.
  std::vector<Layer> sublayers_by(MaskEdges edges) const;
  std::int64_t count_mask_edges(MaskEdges edges) const;

  std::vector<Layer> sublayers() const override;
  bool built() const override { return true; }
  std::int64_t call_count() const override { return call_count_; }
  std::string activation_after(const std::string& before) const override;
  std::optional<Shape> sample_shape() const override;
  std::vector<Listed> listing() const override;
  std::vector<std::string> input_names() const override;
  std::vector<std::string> output_names() const override { return output_names_; }

 private:
  Tensors forward(const Tensors& inputs, CallContext& context) override;
  void check_inputs() const;
  void name_members();
  void name_outputs();
  /// Such as "lstm", with "#2" for a layer's second call and "[1]" for one of several outputs.
  std::string label(const Symbol& symbol) const;

  Symbols inputs_;
  Symbols outputs_;
  std::vector<std::string> output_names_;
  std::vector<const LayerCall*> schedule_;  ///< The calls that a pass runs, operands first.
  std::vector<Member> members_;
  std::unordered_map<const LayerImpl*, std::size_t> positions_;  ///< In `members_`.
  std::int64_t call_count_ = 1;
};

}  // namespace surefit
