// A function whose batch is split over several threads must give what the whole one does.

#include <barrier>
#include <cmath>
#include <deque>
#include <future>

#include "backend/cuda/codegen/generate.h"
#include "compiler/pipeline.h"
#include "compiler/spmd/collectives.h"
#include "core/dtypes.h"
#include "engine/op_cases.h"
#include "engine/random_graph.h"
#include "fused/attention.h"
#include "ir/trace.h"
#include "runtime/plan.h"
#include "support/testing.h"
#include "surefit/attention.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

/// Does each all-reduce at the last moment, so that whatever touches its buffers too early shows.
class ThreadCommunicator final : public Communicator {
 public:
  ThreadCommunicator(Shard shard, std::deque<ThreadCommunicator>& all, std::barrier<>& barrier)
      : Communicator(shard), all_(all), barrier_(barrier) {}

  void start(const void* part, void* total, const TensorType& type, ScalarOp op) override {
    started_.push_back({part, total, type, op});
  }
  void wait() override {
    for (const Started& next : std::exchange(started_, {})) {
      present_ = next;
      visit_held(next.type.dtype, [&]<class T>(T) { combine<T>(); });
    }
  }
  void broadcast(void* /*bytes*/, std::size_t /*count*/) override {}

 private:
  struct Started {
    const void* part;
    void* total;
    TensorType type;
    ScalarOp op;
  };

  template <class T>
  void combine() {
    barrier_.arrive_and_wait();
    const auto* first = static_cast<const T*>(all_[0].present_.part);
    std::vector<T> totals(first, first + present_.type.size());
    for (std::size_t rank = 1; rank < all_.size(); ++rank) {
      const Started& theirs = all_[rank].present_;
      EXPECT_TRUE(theirs.type == present_.type && theirs.op == present_.op);
      for (std::size_t i = 0; i < totals.size(); ++i) {
        const T a = totals[i];
        const T b = static_cast<const T*>(theirs.part)[i];
        using Wide = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
        totals[i] = present_.op == ScalarOp::Add        ? static_cast<T>(Wide(a) + Wide(b))
                    : present_.op == ScalarOp::Multiply ? static_cast<T>(Wide(a) * Wide(b))
                    : (present_.op == ScalarOp::Maximum ? a < b : b < a) ||
                            std::isnan(static_cast<double>(b))
                        ? b
                        : a;
      }
    }
    barrier_.arrive_and_wait();
    std::ranges::copy(totals, static_cast<T*>(present_.total));
  }

  std::deque<ThreadCommunicator>& all_;
  std::barrier<>& barrier_;
  std::vector<Started> started_;
  Started present_{};
};

class ThreadReplicas {
 public:
  explicit ThreadReplicas(int size) : barrier_(size) {
    for (int rank = 0; rank < size; ++rank)
      communicators_.emplace_back(Shard{rank, size}, communicators_, barrier_);
  }

  Graph traced(int rank, const TensorFunction& function, const Tensors& arguments) {
    Types types;
    for (const Tensor& argument : arguments) types.push_back(type_of(argument));
    return trace([&](const Tensors& in) { return function(shared_over(communicators_[rank], in)); },
                 types);
  }

  /// The results of each rank, with a function for each.
  std::vector<Tensors> run(const std::vector<TensorFunction>& functions, const Tensors& arguments) {
    std::deque<Plan> plans;
    for (std::size_t rank = 0; rank < functions.size(); ++rank)
      plans.emplace_back(traced(static_cast<int>(rank), functions[rank], arguments), Device::cpu(),
                         CompileOptions());
    std::vector<std::future<Tensors>> running;
    running.reserve(plans.size());
    for (Plan& plan : plans)
      running.push_back(std::async(std::launch::async, [&] { return plan.run(arguments); }));
    std::vector<Tensors> results;
    results.reserve(plans.size());
    for (auto& each : running) results.push_back(each.get());
    return results;
  }

 private:
  std::barrier<> barrier_;
  std::deque<ThreadCommunicator> communicators_;
};

TEST(SplitBatch, EveryOperationGivesItsWholeValueAndGradients) {
  int split = 0;
  for (const OpFamily& family : op_families()) {
    for (const OpCase& row : family.cases()) {
      const Tensors arguments = row.arguments(1);
      if (arguments.empty() || arguments[0].rank() == 0 || arguments[0].dim(0) < 2) continue;
      const int size = arguments[0].dim(0) > 3 ? 3 : 2;
      const TensorFunction function = [&](const Tensors& in) {
        return row.value_and_gradients(in);
      };
      const Tensors expected = compile(function, {.device = Device::cpu()})(arguments);
      for (const Tensors& found :
           ThreadReplicas(size).run(std::vector(size, function), arguments)) {
        for (std::size_t i = 0; i < expected.size(); ++i) {
          const double tolerance = is_half(expected[i].dtype()) ? 0.03 : 10 * row.tolerance;
          EXPECT_TRUE(same(found[i], expected[i], tolerance)) << row.label() << ", result " << i;
        }
      }
      ++split;
    }
  }
  EXPECT_GT(split, 200);
}

TEST(SplitBatch, RandomGraphsGiveTheirWholeResultsAndVariables) {
  for (std::uint32_t seed = 0; seed < 60; ++seed) {
    const GraphRecipe recipe = GraphRecipe::from_seed(seed, 25);
    const int size = 2 + static_cast<int>(seed % 2);
    const RandomGraph whole(recipe);
    std::vector<RandomGraph> copies;
    copies.reserve(size);
    for (int rank = 0; rank < size; ++rank) copies.emplace_back(recipe);
    const Tensors expected = whole.compiled({.device = Device::cpu()})(whole.arguments(0));
    const auto found = ThreadReplicas(size).run({copies.begin(), copies.end()}, whole.arguments(0));
    for (int rank = 0; rank < size; ++rank) {
      for (std::size_t i = 0; i < expected.size(); ++i)
        EXPECT_TRUE(same(found[rank][i], expected[i], 1e-3)) << "seed " << seed;
      for (std::size_t i = 0; i < whole.variables().size(); ++i)
        EXPECT_TRUE(same(copies[rank].variables()[i], whole.variables()[i], 1e-3))
            << "seed " << seed;
    }
  }
}

/// Rank 1's part of a training step, on a batch of 8 rows over 4 cards.
Schedule step_on_a_card(ThreadReplicas& group, const std::function<Tensor(const Tensor&)>& forward,
                        const Shape& batch, const Variables& weights) {
  const Adam optimizer({.global_clipnorm = 1});
  const auto step = [&](const Tensors& in) {
    GradientTape tape;
    const Tensor loss = mean(square(forward(in[0])));
    optimizer.apply(tape.gradient(loss, weights), weights);
    return Tensors{loss};
  };
  Graph graph = group.traced(1, step, {zeros(batch)});
  return run_passes(graph, cuda::CudaTarget(90, 132), {.tf32 = true}, nullptr);
}

std::vector<Collective> collectives_in(const Schedule& schedule) {
  std::vector<Collective> found;
  for (const Stage& stage : schedule.stages) {
    if (stage[0].op == &kAllReduce) found.push_back(stage[0].attrs.as<Collective>());
  }
  return found;
}

TEST(SplitBatch, GradientsLeaveInBucketsWhileTheBackwardPassGoesOn) {
  const Sequential model{surefit::Input({600}), Dense(512, "relu"), Dropout(0.5),
                         Dense(512, "relu"),    Dense(512, "relu"), Dense(4)};
  ThreadReplicas group(4);
  const Schedule schedule = step_on_a_card(
      group, [&](const Tensor& x) { return model(x, {.training = true}); }, {8, 600},
      model.trainable_weights());
  std::int64_t elements = 0;
  for (const Collective& collective : collectives_in(schedule)) elements += collective.type.size();
  EXPECT_EQ(elements, model.count_params() + 1);  // With the loss.
  EXPECT_EQ(collectives_in(schedule).size(), 4);

  std::string course;
  for (const Stage& stage : schedule.stages) {
    const Kernel& first = stage[0];
    if (first.op == &kAllReduce) {
      EXPECT_EQ(first.inputs, first.outputs);
    }
    for (const Kernel& kernel : stage) {
      if (kernel.kind != Kernel::Kind::Gemm) continue;
      EXPECT_TRUE(kernel.extents[kRow] == 2 || kernel.extents[kK] == 2);
      course += 'p';
    }
    if (is_collective(first)) course += first.op == &kAwait ? 'w' : 's';
  }
  EXPECT_LT(course.find('s'), course.rfind('p')) << course;
  EXPECT_EQ(course.find('w'), course.size() - 1) << course;
}

TEST(SplitBatch, CommonLayersGatherNothing) {
  const Sequential images{surefit::Input({32, 32, 64}),
                          Conv2D(128, 3),
                          BatchNormalization(),
                          MaxPooling2D(),
                          Conv2D(2, 3, "relu", {.strides = 2}),
                          Flatten(),
                          Dense(2)};
  const Sequential texts{surefit::Input({6}), Embedding(9, 32),
                         LSTM(32, {.return_sequences = true}), LayerNormalization()};
  const auto attends = [&](const Tensor& x) {
    const Tensor heads = reshape(texts(x, {.training = true}), {8, 6, 2, 16});
    return attention(
        heads, heads, heads,
        {.mask = reshape(x > 0, {8, 1, 1, 6}), .dropout = 0.1, .random_key = random::key(1)});
  };
  ThreadReplicas group(4);
  int attentions = 0;
  for (const Schedule& schedule :
       {step_on_a_card(
            group, [&](const Tensor& x) { return images(x, {.training = true}); }, {8, 32, 32, 64},
            images.trainable_weights()),
        step_on_a_card(group, attends, {8, 6}, texts.trainable_weights())}) {
    EXPECT_FALSE(collectives_in(schedule).empty());
    for (const Collective& collective : collectives_in(schedule)) EXPECT_FALSE(collective.gathers);
    for (const Stage& stage : schedule.stages) {
      for (const Kernel& kernel : stage) {
        if (kernel.op == nullptr || kernel.op->name != "fused_attention") continue;
        EXPECT_EQ(kernel.attrs.as<Attention>().first_sample, 2);
        ++attentions;
      }
    }
  }
  EXPECT_EQ(attentions, 2);
}

}  // namespace
}  // namespace surefit::testing
