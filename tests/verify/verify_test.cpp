// Verification finds planted faults, raises no false alarm, and leaves training as it was. With no
// GPU, the CPU's fused plan is the device under test.

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <ranges>
#include <utility>

#include "ops/convolution.h"
#include "ops/scatter.h"
#include "runtime/faults.h"
#include "support/cards.h"
#include "support/files.h"
#include "support/testing.h"
#include "surefit/surefit.h"
#include "train/loop.h"
#include "verify/samples.h"
#include "verify/verified_function.h"

namespace surefit::testing {
namespace {

using Code = Instruction::Code;
using Choice = std::function<bool(const Kernel&)>;
namespace fs = std::filesystem;

/// Multiplies the products that are `chosen`. A plan with which the CPU takes over has no TF32, and
/// so is spared unless `everywhere`. The same goes for the plans of inference.
std::function<void(Schedule&)> scaling(const Choice& chosen, double factor,
                                       bool everywhere = false) {
  return [=](Schedule& schedule) {
    for (Stage& stage : schedule.stages) {
      for (Kernel& kernel : stage) {
        if (!(schedule.tf32 || everywhere) || kernel.kind != Kernel::Kind::Gemm || !chosen(kernel))
          continue;
        Program& left = kernel.left;
        const int by =
            left.add({.code = Code::Literal, .dtype = DType::Float32, .literal = {factor}});
        left.result = left.add({.code = Code::Scalar,
                                .dtype = DType::Float32,
                                .op = ScalarOp::Multiply,
                                .operands = {left.result, by}});
      }
    }
  };
}

/// As a wrong pass would, it spares a plan in which nothing was fused.
std::function<void(Schedule&)> if_fused(const std::function<void(Schedule&)>& fault) {
  return [=](Schedule& schedule) {
    const auto is_fused = [](const Kernel& kernel) { return kernel.members.size() > 1; };
    if (std::ranges::any_of(schedule.stages | std::views::join, is_fused)) fault(schedule);
  };
}

Choice in_layer(const std::string& name, bool gradient) {
  return [=](const Kernel& kernel) {
    const Site* site = kernel.members.empty() ? nullptr : kernel.members[0].site;
    return site != nullptr && site->name == name && site->gradient == gradient;
  };
}

Sequential small_cnn(const Optimizer& optimizer = Adam()) {
  random::set_seed(1);
  Sequential model{Input({6, 6, 2}), Conv2D(4, 3, "relu", {.name = "conv"}),
                   MaxPooling2D(),   Flatten(),
                   Dropout(0.2),     Dense(3, "softmax", {.name = "head"})};
  model.compile(
      {.optimizer = optimizer, .loss = "sparse_categorical_crossentropy", .metrics = {"accuracy"}});
  return model;
}

class Verify : public DeviceTest {
 protected:
  void SetUp() override {
    if (const char* cache = std::getenv("SUREFIT_CACHE_DIR")) cache_ = cache;
    DeviceTest::SetUp();
    if (IsSkipped()) return;
    synchronize(device());  // An open GPU keeps its folder of kernels.
    setenv("SUREFIT_CACHE_DIR", folder_.path().c_str(), 1);
    faults() = {.distrusts_cpu = true};
  }

  void TearDown() override {
    faults() = {};
    setenv("SUREFIT_CACHE_DIR", cache_.c_str(), 1);
    unsetenv("SUREFIT_STREAM");
  }

  std::int64_t verdicts() const {
    std::error_code error;
    return std::ranges::count_if(fs::directory_iterator(folder_.path() + "/verified", error),
                                 [](const auto& entry) { return entry.is_regular_file(); });
  }
  void forget_verdicts() const { fs::remove_all(folder_.path() + "/verified"); }

  static History fit(Model& model, const Tensor& x, FitOptions options = {}) {
    options.batch_size = 16;
    options.device = to_string(device());
    options.verbose = false;
    return model.fit(x, cast(random_floats({x.dim(0)}, 2, 0, 2.999), DType::Int32), options);
  }

  static Tensor images(std::int64_t count = 32) { return random_floats({count, 6, 6, 2}, 1); }

  static void expect_mismatch(Sequential model, const std::vector<std::string>& parts) {
    try {
      fit(model, images());
      ADD_FAILURE() << "the fault went unseen: " << parts[0];
    } catch (const TrainingError& error) {
      EXPECT_EQ(error.history().findings.back().id, "device-mismatch");
      EXPECT_TRUE(message_has(error.what(), parts));
    }
  }

  void expect_pass(Sequential model, const Tensor& x, const Optimizer& optimizer = Adam()) const {
    forget_verdicts();
    model.add(Dense(3, "softmax"));
    model.compile({.optimizer = optimizer,
                   .loss = "sparse_categorical_crossentropy",
                   .metrics = {"accuracy"}});
    fit(model, x);
    EXPECT_EQ(verdicts(), 1);
  }

  /// Least squares by the loop alone. Returns the weights.
  static Tensor regress(const Placement& placement, DType dtype, History* history = nullptr) {
    const Variable weights(random_floats({8, 4}, 3), "weights");
    const Variable loss(zeros({}), "loss", false);
    const StepFunction step_function{
        .step =
            [&](const Tensors& batch) {
              const Tensor x = cast(batch[0], dtype);
              const Tensor miss = relu(matmul(x, cast(weights, dtype))) - 1;
              weights.assign_sub(cast(matmul(transpose(x), miss), DType::Float32) / 64);
              loss.assign_add(cast(sum(miss * miss), DType::Float32));
            },
        .reset_metrics = [&] { loss.assign(0); },
        .read_metrics =
            [&] {
              return NamedTensors{{"loss", loss}};
            }};
    const Phase phase{step_function, all_rows({random_floats({37, 8}, 4)}, {"x"})};
    const History result = train(
        {.training = phase, .validation = phase, .epochs = 2, .batch_size = 16, .shuffle_seed = 5},
        placement);
    if (history != nullptr) *history = result;
    return weights;
  }

 private:
  ScratchFolder folder_;
  std::string cache_;
};
ON_EACH_DEVICE(Verify);

TEST_P(Verify, NamesAConvolutionThatReturnsZerosAndLeavesTheWeightsAlone) {
  faults().on_device = scaling(in_layer("conv", false), 0);
  const Sequential model = small_cnn();
  expect_mismatch(model, {"matmul in Conv2D \"conv\"", "is 0 where the CPU has", "allowed"});
  EXPECT_TRUE(same(model.weights()[0], small_cnn().weights()[0], 0));
  EXPECT_EQ(verdicts(), 0);
}

TEST_P(Verify, SeesAGradientFivePercentOffThroughAnyOptimizer) {
  faults().on_device = scaling(in_layer("conv", true), 1.05);
  const schedules::CosineDecay warm_up(
      {.initial_learning_rate = 0, .decay_steps = 9, .warmup_target = 1e-3, .warmup_steps = 1000});
  for (const Optimizer& optimizer : std::vector<Optimizer>{Adam(), SGD({.learning_rate = 1e-9}),
                                                           SGD({.learning_rate = warm_up})}) {
    expect_mismatch(small_cnn(optimizer), {"the gradient of Conv2D \"conv\""});
  }
}

TEST_P(Verify, SeesAWrongSparseUpdateAtAnyRate) {
  faults().on_device = [](Schedule& schedule) {
    for (Stage& stage : schedule.stages) {
      for (Kernel& kernel : stage) {
        if (kernel.op != &kScatter) continue;
        ScatterAttrs fewer = kernel.attrs.as<ScatterAttrs>();
        fewer.count /= 2;
        kernel.attrs = fewer;
      }
    }
  };
  Sequential model{Input({6, 6, 2}), MaxPooling2D(3), Embedding(20'000, 2), Flatten(),
                   Dense(3, "softmax")};
  model.compile(
      {.optimizer = SGD({.learning_rate = 1e-12}), .loss = "sparse_categorical_crossentropy"});
  expect_mismatch(model, {"scatter in the optimizer"});
}

/// A scan inside a branch that is not taken, or a while loop inside one that is.
struct Looping : LayerDefinition {
  void build(const std::vector<Shape>& /*inputs*/, LayerBuilder& layer) override {
    rarely = layer.add_weight("rarely", {72, 72});
    mostly = layer.add_weight("mostly", {72, 11});
  }
  Tensors call(const Tensors& x, LayerPass& /*pass*/) override {
    const auto step = [&](const Tensors& h, const Tensors&) {
      return ScanResult{{tanh(matmul(h[0], rarely))}, {}};
    };
    const auto shrink = [&](const Tensors& h) {
      return Tensors{h[0] * 0.5 * sigmoid(mean(matmul(h[0], mostly), 1, true))};
    };
    const auto is_large = [](const Tensors& h) { return max(h[0]) > 0.1; };
    return cond(
        max(x[0]) > 100, [&] { return scan(step, x, {}, {.length = 41}).carry; },
        [&] { return while_loop(is_large, shrink, x, 5); });
  }
  Variable rarely, mostly;
};

TEST_P(Verify, LooksInsideLoopsAndBranchesThatAreNotTaken) {
  const auto looping = [] {
    Sequential model{Input({6, 6, 2}), Flatten(),
                     CustomLayer("Looping", std::make_unique<Looping>()), Dense(3, "softmax")};
    model.compile({.optimizer = Adam(), .loss = "sparse_categorical_crossentropy"});
    return model;
  };
  expect_pass(looping(), images());
  forget_verdicts();
  for (const std::int64_t columns : {72, 11}) {
    const auto is_inside = [=](const Kernel& kernel) {
      return kernel.extents == decltype(kernel.extents){1, 16, columns, 72};
    };
    faults().on_device = scaling(is_inside, 1.05);
    expect_mismatch(looping(), {"matmul in", "Looping"});
  }
}

TEST_P(Verify, SeesAStaleBuffer) {
  const auto skip_head = [](Schedule& schedule) {
    for (Stage& stage : schedule.stages) std::erase_if(stage, in_layer("head", false));
  };
  faults().on_device = skip_head;
  expect_mismatch(small_cnn(), {"matmul in Dense \"head\""});
  // The same when each stage is right alone, and only the plan's own executable is not.
  faults().on_device = [&](Schedule& schedule) {
    if (schedule.stages.size() > 1) skip_head(schedule);
  };
  expect_mismatch(small_cnn(), {"each kernel is right alone"});
}

TEST_P(Verify, SeesAWrongPass) {
  faults().in_compiler = scaling(in_layer("head", true), 1.05);
  expect_mismatch(small_cnn(SGD()), {"from where the unfused step does"});
}

TEST_P(Verify, SeesAWrongPassInAStepThatIsTooLargeToRepeatWhole) {
  faults().in_compiler = if_fused(scaling(in_layer("head", true), 1.05));
  // The CPU can repeat a few rows of the first, and only the device those of the second.
  for (const std::int64_t length : {3000, 12000}) {
    Sequential model{Input({length, 72}), Dense(128, "tanh"), GlobalAveragePooling1D(),
                     Dense(3, "softmax", {.name = "head"})};
    model.compile({.optimizer = SGD(), .loss = "sparse_categorical_crossentropy"});
    const Tensor x = random_floats({16, length, 72}, 1, 0, 1);
    EXPECT_TRUE(throws<TrainingError>([&] { fit(model, x); }, {"the unfused step"})) << length;
  }
}

TEST_P(Verify, CoversValidation) {
  // Only the validation has a batch of 7 rows.
  faults().on_device = scaling([](const Kernel& kernel) { return kernel.extents[kRow] == 7; }, 0);
  Sequential model = small_cnn();
  const ValidationData held_out{images(7), zeros({7}, DType::Int32)};
  EXPECT_TRUE(throws<TrainingError>([&] { fit(model, images(), {.validation_data = held_out}); },
                                    {"matmul in Dense \"head\""}));
}

TEST_P(Verify, CoversEvaluateAndPredict) {
  const Tensor labels = zeros({32}, DType::Int32);
  InferenceOptions options{.device = to_string(device())};
  faults().on_device = scaling(in_layer("conv", false), 1.05, true);
  EXPECT_TRUE(
      throws<DeviceError>([&] { small_cnn().evaluate(images(), labels, options); },
                          {"evaluation was stopped", "Conv2D \"conv\"", "device-mismatch"}));
  EXPECT_TRUE(throws<DeviceError>([&] { small_cnn().predict(images(), options); },
                                  {"prediction was stopped", "Conv2D \"conv\""}));
  faults().in_compiler = if_fused(std::exchange(faults().on_device, {}));
  EXPECT_TRUE(
      throws<DeviceError>([&] { small_cnn().predict(images(), options); }, {"the unfused step"}));
  options.disabled_checks = {"device-mismatch"};
  EXPECT_NO_THROW(small_cnn().predict(images(), options));
}

TEST_P(Verify, AFunctionThatMayMoveGoesOnWithTheCpu) {
  const Tensor x = random_floats({5, 8}, 1);
  const Variable weights(random_floats({8, 4}, 2));
  const Tensor expected = matmul(x, weights);
  verify::VerifiedFunction function(
      [&](const Tensors& in) { return Tensors{matmul(in[0], weights)}; },
      {.device = device(), .tf32 = true}, "prediction");
  faults().on_device = scaling([](const Kernel&) { return true; }, 0);
  const Tensor result = function({x}, {.may_move = true})[0];
  EXPECT_EQ(result.device(), Device::cpu());
  EXPECT_TRUE(same(result, expected));
  const std::vector<Finding> findings = function.take_findings();
  ASSERT_EQ(findings.size(), 1);
  EXPECT_TRUE(message_has(findings[0].message, {"prediction goes on with the CPU"}));
}

TEST_P(Verify, AutoGoesOnWithTheCpuFromWhereItWas) {
  const Tensor expected = regress({Device::cpu()}, DType::Float32);
  for (const char* streamed : {"0", "1"}) {
    setenv("SUREFIT_STREAM", streamed, 1);
    for (const std::int64_t rows : {16, 5}) {  // The second is the short last batch.
      forget_verdicts();
      faults().on_device =
          scaling([=](const Kernel& kernel) { return kernel.extents[kRow] == rows; }, 0);
      History history;
      const Tensor weights =
          regress({.device = device(), .automatic = true}, DType::Float32, &history);
      EXPECT_EQ(weights.device(), Device::cpu());
      EXPECT_TRUE(same(weights, expected, rows == 16 ? 0 : 2e-3));
      EXPECT_EQ(history.device, Device::cpu());
      EXPECT_EQ(std::ranges::count(history.findings, "device-mismatch", &Finding::id), 1);
    }
  }
}

TEST_P(Verify, ChangesNoBitAndIsRememberedForDataOfAnyLength) {
  Sequential unchecked = small_cnn();
  const History expected = fit(unchecked, images(37), {.disabled_checks = {"device-mismatch"}});
  EXPECT_EQ(verdicts(), 0);
  Sequential model = small_cnn();
  EXPECT_EQ(fit(model, images(37)).metrics, expected.metrics);
  for (std::size_t i = 0; i < model.weights().size(); ++i)
    EXPECT_TRUE(same(model.weights()[i], unchecked.weights()[i], 0));
  EXPECT_EQ(verdicts(), 2);

  // A fault that comes after the verdict shows that nothing is checked again.
  faults().on_device = scaling(in_layer("conv", true), 1.05);
  Sequential longer = small_cnn();
  EXPECT_NO_THROW(fit(longer, images(69)));
  EXPECT_EQ(verdicts(), 2);
}

/// SUREFIT_VERIFY_SEEDS asks for more rounds.
TEST_P(Verify, RaisesNoFalseAlarm) {
  const char* seeds = std::getenv("SUREFIT_VERIFY_SEEDS");
  for (int seed = 0; seed < (seeds != nullptr ? std::stoi(seeds) : 1); ++seed) {
    random::set_seed(seed);
    const Tensor pixels = random_floats({32, 6, 6, 2}, seed);
    const Tensor words = cast(random_floats({32, 9}, seed, 0, 11), DType::Int32);
    // Ties in a pool and a ReLU, and biases whose gradients are nothing but rounding.
    expect_pass({Conv2D(4, 3, "relu"), MaxPooling2D(), Flatten(), Dense(8), Dense(8),
                 BatchNormalization(), ReLU(), Dropout(0.3)},
                round(pixels));
    expect_pass({RandomFlip(), DepthwiseConv2D(3, "gelu"), LayerNormalization(), Flatten()},
                pixels * 255, SGD({.momentum = 0.9, .global_clipnorm = 1}));
    expect_pass({Embedding(12, 8, {.mask_zero = true}),
                 Bidirectional(LSTM(8, {.return_sequences = true})), GRU(6)},
                words, RMSprop());
    regress({device()}, DType::Float16);
    EXPECT_EQ(verdicts(), 5);
    if (can_multiply(device(), DType::BFloat16)) {
      regress({device()}, DType::BFloat16);
      EXPECT_EQ(verdicts(), 9);
    }
    expect_pass({Embedding(900, 8), Flatten()}, words, SGD());
  }
}

/// Large enough for a recurrence that runs step by step, and for cuBLASLt.
TEST_P(Verify, RaisesNoFalseAlarmOnWideLayers) {
  expect_pass({LSTM(200)}, random_floats({32, 5, 4}, 1));
  expect_pass({Dense(512, "relu"), Dense(512, "tanh"), GlobalAveragePooling1D()},
              random_floats({16, 64, 4}, 1));
}

TEST_P(Verify, RaisesNoFalseAlarmOnLargeConvolutions) {
  expect_pass({Conv2D(64, 3, "relu"), Conv2D(64, 3, "relu"), GlobalAveragePooling2D()},
              random_floats({16, 28, 28, 3}, 1));
}

TEST_P(Verify, RaisesNoFalseAlarmOnLargeDepthwiseConvolutions) {
  expect_pass({Conv2D(32, 1), DepthwiseConv2D(3), GlobalAveragePooling2D()},
              random_floats({16, 26, 26, 3}, 1));
}

TEST_P(Verify, LeavesNanOnBothSidesToTheGuard) {
  Sequential model = small_cnn();
  const Variable bias = model.weights()[1];
  bias.assign(full({4}, std::numeric_limits<float>::quiet_NaN()));
  try {
    fit(model, images());
    ADD_FAILURE() << "it trained on NaN";
  } catch (const TrainingError& error) {
    EXPECT_EQ(error.history().findings.back().id, "non-finite");
  }
}

TEST_P(Verify, DropsNoErrorOfAnEarlierStep) {
  const Variable table(random_floats({4, 2}, 1));
  std::vector<std::int32_t> places(9, 0);
  places[6] = 4;  // After the steps that are tried, and before the short last batch.
  const StepFunction step_function{
      .step =
          [&](const Tensors& batch) { table.assign_add(table * mean(gather(table, batch[0]))); },
      .reset_metrics = [] {},
      .read_metrics =
          [&] {
            return NamedTensors{{"loss", sum(table)}};
          }};
  const TrainingJob job{.training = {step_function, all_rows({Tensor::from(places)}, {"x"})},
                        .batch_size = 2};
  EXPECT_THROW(train(job, {device()}), Error);
}

TEST(SampleOnCpu, AllowsTheRightValuesOnlyAndLeavesTheOperandsAlone) {
  std::vector<float> table{1, 2, 3};
  std::vector<float> updates{10, 20};
  std::vector<std::int32_t> indices{2, 2};
  const std::vector<Slot> slots{{{{2}, DType::Int32}, Slot::Role::Argument},
                                {{{2}}, Slot::Role::Argument},
                                {{{3}}, Slot::Role::State}};
  const std::vector<void*> addresses{indices.data(), updates.data(), table.data()};
  verify::Buffers buffers(Device::cpu(), slots, addresses);
  const Kernel kernel{.kind = Kernel::Kind::Native,
                      .op = &kScatter,
                      .attrs = ScatterAttrs{1, 3, 1, 2, ScatterMode::Add},
                      .inputs = {2, 1, 0},
                      .outputs = {2}};
  const verify::Samples samples = verify::sample_on_cpu(kernel, buffers, false);
  ASSERT_EQ(samples.size(), 3);
  const std::vector<double> expected{1, 2, 33};
  for (const verify::Sample& sample : samples) {
    EXPECT_EQ(sample.slot, 2);
    EXPECT_TRUE(sample.interval.allows(expected.at(sample.position)));
    EXPECT_FALSE(sample.interval.allows(expected.at(sample.position) * 1.05));
  }
  EXPECT_EQ(table[2], 3);
}

/// `arrays` are a convolution's two operands and its right result.
void expect_tight_reference(const OpDef& op, const Convolution& c, const Tensors& arrays,
                            double wrong_factor) {
  std::vector<Slot> slots;
  std::vector<void*> addresses;
  for (const Tensor& array : arrays) {
    slots.push_back({{array.shape(), array.dtype()}, Slot::Role::Argument});
    addresses.push_back(const_cast<void*>(array.data()));  // NOLINT(*-const-cast)
  }
  verify::Buffers buffers(Device::cpu(), slots, addresses);
  const Kernel kernel{.op = &op, .attrs = c, .inputs = {0, 1}, .outputs = {2}};
  int refused = 0;
  for (const verify::Sample& sample : verify::sample_native(kernel, buffers, true)) {
    const double value = buffers.element(2, sample.position);
    EXPECT_TRUE(sample.interval.allows(value));
    refused += sample.interval.allows(value * wrong_factor) ? 0 : 1;
  }
  EXPECT_GT(refused, 0);
}

TEST(DepthwiseConvolution, TheReferenceAllowsTheCpusResultsButNotAThousandthMore) {
  const Tensor x = random_floats({2, 7, 9, 4}, 1);
  const Tensor w = random_floats({3, 2, 1, 4}, 2);
  Convolution c{.sliding = {{3, 2}, {2, 1}, {1, 1}, {1, 0}, {4, 8}},
                .groups = 4,
                .input = x.shape(),
                .kernel = w.shape()};
  const Tensor y = random_floats(c.output(), 3);
  using enum Convolution::ConvKind;
  for (const auto kind : {Output, InputGradient, KernelGradient}) {
    c.kind = kind;
    Tensors arrays{kind == InputGradient ? w : x, kind == Output ? w : y};
    arrays.push_back(expand_convolution(c, arrays[0], arrays[1]));
    if (kind == KernelGradient) {
      // Each of the eight rows of windows is a part, and the other parts are empty.
      Tensors parts(depthwise_parts(c), zeros(w.shape()));
      for (int row = 0; row < 8; ++row)
        parts[row] =
            expand_convolution(c, x, where(equal(reshape(arange(8), {2, 4, 1, 1}), row), y, 0));
      arrays[2] = concatenate(parts, 0);
    }
    expect_tight_reference(kDepthwiseConv, c, arrays, 1.001);
  }
}

TEST(LibraryConvolution, TheReferenceAllowsTheCpusResultsButNotFivePercentMore) {
  const Tensor x = random_floats({2, 7, 9, 4}, 1);
  const Tensor w = random_floats({3, 2, 2, 6}, 2);
  Convolution c{.sliding = {{3, 2}, {2, 1}, {1, 2}, {1, 1}, {4, 9}},
                .groups = 2,
                .input = x.shape(),
                .kernel = w.shape()};
  const Tensor y = random_floats(c.output(), 3);
  const auto stored = [](const Tensor& kernel) { return transpose(reshape(kernel, {-1, 6})); };
  using enum Convolution::ConvKind;
  for (const auto kind : {Output, InputGradient, KernelGradient}) {
    c.kind = kind;
    Tensor expected = expand_convolution(c, kind == InputGradient ? w : x, kind == Output ? w : y);
    if (kind == KernelGradient) expected = stored(expected);
    const Tensors arrays{kind == InputGradient ? stored(w) : x, kind == Output ? stored(w) : y,
                         expected};
    expect_tight_reference(kLibraryConv, c, arrays, 1.05);
  }
}

}  // namespace
}  // namespace surefit::testing
