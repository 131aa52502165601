// The fused plan against the unfused one, on one device.

#include "verify/passes_on_device.h"

#include <cstdlib>

#include "core/out_of_memory.h"
#include "ir/trace.h"
#include "ir/variable_impl.h"
#include "runtime/faults.h"
#include "support/cards.h"
#include "support/testing.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

class PassesOnDevice : public DeviceTest {
 protected:
  void TearDown() override { faults() = {}; }

  /// Unless the optimizer is to stay `fresh`, one step is taken, so that its slots are not zeros.
  static Graph training_step(const Sequential& model, const Optimizer& optimizer, const Tensor& x,
                             bool fresh = true) {
    const auto step = [&](const Tensors& batch) {
      GradientTape tape;
      const Tensor y = cast(model(batch[0], {.training = true}), DType::Float32);
      const Tensor loss = mean(logsumexp(y, 1) - reshape(slice(y, {{}, {0, 1}}), {-1}));
      const Variables weights = model.trainable_weights();
      optimizer.apply(tape.gradient(loss, weights), weights);
      return Tensors{loss};
    };
    model(x);
    Graph graph = trace(step, {type_of(x)});
    if (!fresh) Plan(graph, device(), {}).run({x});
    return graph;
  }

  static void check(const Graph& graph, const Tensor& x) {
    Tensors values;
    std::vector<std::uint64_t> versions;
    for (const State& state : graph.states) {
      values.push_back(transfer(state.variable.value() + 0, Device::cpu()));
      versions.push_back(VariableImpl::of(state.variable).version);
    }
    const auto expect_unchanged = [&] {
      for (std::size_t i = 0; i < values.size(); ++i) {
        EXPECT_TRUE(same(graph.states[i].variable.value() + 0, values[i], 0));
        EXPECT_EQ(VariableImpl::of(graph.states[i].variable).version, versions[i]);
      }
    };
    try {
      verify::check_passes_on_device(graph, {x}, device(), true);
    } catch (const verify::Mismatch&) {
      expect_unchanged();
      throw;
    }
    expect_unchanged();
  }

  /// As a wrong pass would, it alters only matmuls that were fused with something.
  static void plant_wrong_fusion(bool in_gradient) {
    faults().in_compiler = [=](Schedule& schedule) {
      for (Stage& stage : schedule.stages) {
        for (Kernel& kernel : stage) {
          if (kernel.kind != Kernel::Kind::Gemm || kernel.members.size() < 2) continue;
          const Site* site = kernel.members[0].site;
          if (site == nullptr || site->gradient != in_gradient) continue;
          const int by = kernel.left.add(
              {.code = Instruction::Code::Literal, .dtype = DType::Float32, .literal = {1.05}});
          kernel.left.result = kernel.left.add({.code = Instruction::Code::Scalar,
                                                .dtype = DType::Float32,
                                                .op = ScalarOp::Multiply,
                                                .operands = {kernel.left.result, by}});
        }
      }
    };
  }
};
ON_EACH_DEVICE(PassesOnDevice);

TEST_P(PassesOnDevice, SeesAWrongPassInTrainingAndInInference) {
  random::set_seed(1);
  const Tensor x = random_floats({2, 300}, 1);
  const Sequential model{Dense(260, "tanh"), Dense(8, "tanh"), Dense(3)};
  for (const Optimizer& optimizer : std::vector<Optimizer>{Adam(), SGD()}) {
    const Graph graph = training_step(model, optimizer, x);
    faults() = {};
    check(graph, x);
    plant_wrong_fusion(true);
    EXPECT_TRUE(throws<verify::Mismatch>([&] { check(graph, x); }, {"where the unfused step"}));
  }
  const Graph inference =
      trace([&](const Tensors& in) { return Tensors{model(in[0])}; }, {type_of(x)});
  plant_wrong_fusion(false);
  EXPECT_TRUE(throws<verify::Mismatch>([&] { check(inference, x); }, {"result 0"}));
}

/// SUREFIT_VERIFY_SEEDS asks for more rounds.
TEST_P(PassesOnDevice, RaisesNoFalseAlarm) {
  const char* seeds = std::getenv("SUREFIT_VERIFY_SEEDS");
  for (int seed = 0; seed < (seeds != nullptr ? std::stoi(seeds) : 1); ++seed) {
    random::set_seed(seed);
    const bool fresh = seed % 2 == 0;
    // The biases' gradients are nothing but rounding, which Adam makes into whole steps.
    Sequential deep{BatchNormalization()};
    for (int i = 0; i < 6; ++i) {
      deep.add(Conv2D(8, 3, "linear", {.padding = "same"}));
      deep.add(BatchNormalization());
      deep.add(ReLU());
    }
    deep.add(GlobalAveragePooling2D());
    for (int i = 0; i < 3; ++i) {
      deep.add(Dense(i == 0 ? 1 : 6));
      deep.add(BatchNormalization());
    }
    const Tensor pixels = random_floats({2, 24, 24, 3}, seed);
    const Tensor centred = pixels - mean(pixels, {0, 1, 2});
    check(training_step(deep, Adam(), centred, fresh), centred);

    const Tensor words = cast(random_floats({2, 9}, seed, 0, 4000), DType::Int32);
    const Sequential text{
        Embedding(4000, 24),  Dropout(0.3), LayerNormalization(), LSTM(8), Dense(8),
        BatchNormalization(), Dense(3)};
    check(training_step(text, Adam(), words, fresh), words);
    check(training_step(text, SGD(), words, fresh), words);

    for (const DType dtype : {DType::Float16, DType::BFloat16}) {
      if (!can_multiply(device(), dtype)) continue;
      const Variables weights{Variable(random_floats({40, 40}, seed, -0.3, 0.3)),
                              Variable(zeros({40}))};
      const Adam adam;
      const auto mixed = [&](const Tensors& batch) {
        GradientTape tape;
        Tensor h = cast(batch[0], dtype);
        for (int i = 0; i < 4; ++i) {
          h = matmul(h, cast(weights[0], dtype)) + cast(weights[1], dtype);
          h = relu(h - mean(h, 0));
        }
        adam.apply(tape.gradient(sum(square(cast(h, DType::Float32))), weights), weights);
        return Tensors{softmax(h)};
      };
      const Tensor x = random_floats({3, 40}, seed + 1);
      check(trace(mixed, {type_of(x)}), x);
    }
  }
}

TEST_P(PassesOnDevice, GivesUpWithoutMemoryAndWorksInsideATrace) {
  const Tensor x = random_floats({2, 5}, 1);
  const Graph graph = training_step({Dense(4, "tanh"), Dense(3)}, Adam(), x);
  plant_wrong_fusion(true);
  Trace outer;
  EXPECT_THROW(verify::check_passes_on_device(graph, {x}, device(), false), verify::Mismatch);
  EXPECT_TRUE(outer.finish({}).nodes.empty());
  faults().in_compiler = [](Schedule&) { throw OutOfMemory("out of memory", OutOfMemory::kGpu); };
  EXPECT_NO_THROW(verify::check_passes_on_device(graph, {x}, device(), false));
}

}  // namespace
}  // namespace surefit::testing
