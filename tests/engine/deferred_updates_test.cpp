// Steps in a row put off the updates of the rows that they do not read, and give the dense bits.

#include <cmath>
#include <cstring>
#include <limits>

#include "core/tensor_impl.h"
#include "runtime/faults.h"
#include "runtime/plan.h"
#include "runtime/step.h"
#include "support/testing.h"
#include "surefit/control_flow.h"
#include "surefit/surefit.h"
#include "verify/verification_run.h"

namespace surefit::testing {
namespace {

class DeferredUpdates : public DeviceTest {
 protected:
  static constexpr std::int64_t kRows = 33'000, kWidth = 64, kSteps = 40, kIds = 48;
  /// Takes a step on some ids, and lists all the variables that it has by then.
  using Trainer = std::function<Variables(const Tensor& ids)>;
  using Loss = std::function<Tensor(const Tensor& table, const Tensor& ids)>;

  void TearDown() override { faults() = {}; }

  /// Low ids recur within a step and from step to step, and most high ones never do.
  static Tensor ids_below(std::int64_t rows) {
    const Tensor skewed = pow(random_floats({kSteps, kIds}, 3, 0, 1), 9);
    return minimum(cast(skewed * (rows + rows / 8), DType::Int32), rows - 1);
  }
  static Variable table_of(const Shape& shape, DType dtype = DType::Float32) {
    return Variable(cast(random::uniform(random::key(5), shape, -1, 1), dtype));
  }
  static Tensor plain(const Tensor& table, const Tensor& ids) {
    return sum(square(cast(gather(table, ids), DType::Float32) - 0.25));
  }

  static Trainer trainer(const Optimizer& optimizer, const Loss& loss = plain,
                         const Variable& table = table_of({kRows, kWidth})) {
    return [=](const Tensor& ids) {
      GradientTape tape;
      optimizer.apply({tape.gradient(loss(table, ids), table)}, {table});
      Variables all = optimizer.variables();
      all.push_back(table);
      return all;
    };
  }

  struct Run {
    Run(const Trainer& train, const Tensor& ids, const std::vector<std::string>& off = {})
        : step(
              [&] {
                variables = train(gather(ids, cursor.value()));
                cursor.assign_add(1);
              },
              {.device = device(), .disabled_passes = off}) {}

    bool defers() const { return step.plan()->schedule().closing_stages > 0; }

    Variable cursor{zeros({}, DType::Int32), "cursor", false};
    Variables variables;
    Step step;
  };

  static void expect_same_bits(const Run& a, const Run& b) {
    for (std::size_t i = 0; i < a.variables.size(); ++i) {
      const Tensor x = transfer(a.variables[i], Device::cpu());
      const Tensor y = transfer(b.variables[i], Device::cpu());
      EXPECT_EQ(std::memcmp(x.data(), y.data(), type_of(x).bytes()), 0) << a.variables[i].name();
    }
  }

  /// The longer call needs a closing before its end too.
  static void expect_dense_bits(const std::function<Trainer()>& make, std::int64_t rows = kRows) {
    const Run deferred(make(), ids_below(rows)), dense(make(), ids_below(rows), {"defer-updates"});
    EXPECT_TRUE(deferred.defers());
    EXPECT_FALSE(dense.defers());
    for (const std::int64_t count : {std::int64_t{1}, kSteps - 1}) {
      deferred.step.run(count);
      dense.step.run(count);
    }
    expect_same_bits(deferred, dense);
  }
};
ON_EACH_DEVICE(DeferredUpdates);

TEST_P(DeferredUpdates, AdamMovesARowInTheStepsThatDoNotReadIt) {
  const Variable table = table_of({kRows, kWidth});
  const std::vector<double> first = to_doubles(table), ids = to_doubles(ids_below(kRows));
  const Run run(trainer(AdamW({.learning_rate = 0.01, .weight_decay = 0.1}), plain, table),
                ids_below(kRows));
  EXPECT_TRUE(run.defers());
  run.step.run(kSteps);
  const std::vector<double> found = to_doubles(table);
  std::vector<double> rows(ids.begin(), ids.begin() + 3 * kIds);
  rows.push_back(kRows - 2);
  for (const double row : rows) {
    const auto at = static_cast<std::size_t>(row) * kWidth + 7;
    double w = first[at], m = 0, v = 0;
    for (int t = 1; t <= kSteps; ++t) {
      const auto reads = std::count(ids.begin() + (t - 1) * kIds, ids.begin() + t * kIds, row);
      const double gradient = static_cast<double>(reads) * 2 * (w - 0.25);
      m = 0.9 * m + 0.1 * gradient;
      v = 0.999 * v + 0.001 * gradient * gradient;
      const double rate = 0.01 * std::sqrt(1 - std::pow(0.999, t)) / (1 - std::pow(0.9, t));
      w -= w * 0.1 * 0.01 + rate * m / (std::sqrt(v) + 1e-7);
    }
    EXPECT_NEAR(found[at], w, 2e-5) << row;
  }
}

TEST_P(DeferredUpdates, AdamMayFollowAScheduleAndClipByTheNorm) {
  expect_dense_bits([] {
    const schedules::ExponentialDecay rate(
        {.initial_learning_rate = 0.1, .decay_steps = 9, .decay_rate = 0.5});
    return trainer(AdamW({.learning_rate = rate, .amsgrad = true, .global_clipnorm = 0.5}));
  });
}

TEST_P(DeferredUpdates, OtherOptimizersQualify) {
  expect_dense_bits(
      [] { return trainer(RMSprop({.momentum = 0.5, .centered = true, .clipvalue = 0.3})); });
  expect_dense_bits([] { return trainer(SGD({.momentum = 0.9, .nesterov = true})); });
}

TEST_P(DeferredUpdates, ATableMayHaveAnyWidthAndDtype) {
  for (const TensorType& type : Types{{{2'100'001}, DType::Float32},
                                      {{300'001, 7}, DType::Float64},
                                      {{425, 50, 100}, DType::BFloat16}}) {
    const auto make = [&]() -> Trainer {
      return [table = table_of(type.shape, type.dtype),
              velocity = table_of(type.shape, type.dtype)](const Tensor& ids) {
        GradientTape tape;
        velocity.assign(velocity * 0.75 - tape.gradient(plain(table, ids), table) / 64);
        table.assign_add(velocity);
        return Variables{table, velocity};
      };
    };
    expect_dense_bits(make, type.shape[0]);
  }
}

TEST_P(DeferredUpdates, ATableMayBeReadSeveralTimesBesideAnotherAndALoop) {
  const auto thrice = [](const Tensor& table, const Tensor& ids) {
    const Tensor others = slice(ids, {{0, 5}}) / 2;
    const Tensor fixed = stop_gradient(gather(table, kRows - 1 - ids));
    const Tensor rows = cast(gather(cast(table, DType::BFloat16), ids), DType::Float32) * fixed;
    const auto body = [](const Tensors& total, const Tensors& row) {
      return ScanResult{{tanh(total[0] + row[0])}, {}};
    };
    return sum(scan(body, {zeros({kWidth})}, {rows}).carry[0]) +
           plain(table, cast(others, DType::Int32));
  };
  expect_dense_bits([&]() -> Trainer {
    return [first = trainer(Adam({.clipnorm = 0.5}), thrice),
            second = trainer(RMSprop())](const Tensor& ids) {
      Variables all = first(ids);
      for (const Variable& each : second(ids)) all.push_back(each);
      return all;
    };
  });
}

TEST_P(DeferredUpdates, RootsAndQuotientsOfAnySizeAndSignKeepTheirBits) {
  expect_dense_bits([]() -> Trainer {
    const auto any_floats = [](std::uint32_t seed, double negative_share) {
      const Tensor sizes = exp(random::uniform(random::key(seed), {kRows, kWidth}, -95, 91));
      const Tensor draws = random::uniform(random::key(seed + 1), {kRows, kWidth});
      return Variable(where(draws < negative_share, -sizes, sizes));
    };
    return [a = any_floats(1, 0.5), b = any_floats(3, 0.02), root = any_floats(5, 0),
            quotient = any_floats(7, 0)](const Tensor& ids) {
      root.assign(sqrt(b));
      quotient.assign(a / b);
      a.assign(scatter_add(a * 0.75, ids, 1));
      b.assign(b * 0.875);
      return Variables{a, b, root, quotient};
    };
  });
}

TEST_P(DeferredUpdates, ATableThatIsReadWholeStaysDense) {
  const auto defers = [](const Loss& loss) {
    return Run(trainer(Adam(), loss), ids_below(kRows)).defers();
  };
  EXPECT_FALSE(defers([](const Tensor& table, const Tensor& ids) {
    return plain(table, ids) * sum(square(table));
  }));
  EXPECT_FALSE(defers([](const Tensor& table, const Tensor& ids) {
    return sum(matmul(gather(table, ids), transpose(table)));
  }));
  EXPECT_FALSE(defers([](const Tensor& table, const Tensor& ids) {
    return plain(table, ids) * stop_gradient(max(table));
  }));
  EXPECT_FALSE(defers([](const Tensor& table, const Tensor& ids) {
    return plain(table, ids) * stop_gradient(sum(gather(table, arange(3), 1)));
  }));
  EXPECT_FALSE(defers(
      [](const Tensor& table, const Tensor& ids) { return plain(table * arange(kWidth), ids); }));
}

TEST_P(DeferredUpdates, RowsThatAreReadAfterTheirUpdateAreRight) {
  const auto make = []() -> Trainer {
    return [train = trainer(Adam()), seen = Variable(zeros({}))](const Tensor& ids) {
      Variables all = train(ids);
      seen.assign_add(sum(gather(all.back(), ids)));
      all.push_back(seen);
      return all;
    };
  };
  const Run run(make(), ids_below(kRows)), dense(make(), ids_below(kRows), {"defer-updates"});
  run.step.run(3);
  dense.step.run(3);
  expect_same_bits(run, dense);
}

TEST_P(DeferredUpdates, AStepThatFailsLeavesNoRowBehind) {
  const Tensor ids = where(equal(reshape(arange(kSteps), {-1, 1}), 5), kRows, ids_below(kRows));
  const auto make = [] { return trainer(SGD({.momentum = 0.9})); };
  const Run deferred(make(), ids), dense(make(), ids, {"defer-updates"});
  for (const Run* run : {&deferred, &dense}) {
    const auto take_steps = [&] {
      run->step.run(9);
      synchronize(device());
    };
    EXPECT_TRUE(throws<InputError>(take_steps, {"out of range"}));
  }
  expect_same_bits(deferred, dense);
  for (const Run* run : {&deferred, &dense}) {
    run->cursor.assign(10);
    run->step.run(3);
  }
  expect_same_bits(deferred, dense);
}

TEST_P(DeferredUpdates, VerificationPassesThemAndNoticesAClosingThatIsLeftOut) {
  const Run run(trainer(Adam()), ids_below(kRows));
  run.step.run(4);
  verify::VerificationRun(*run.step.plan(), {}).check(2);
  faults().on_device = [](Schedule& schedule) {
    for (Stage& stage : schedule.stages) {
      std::erase_if(stage, [](const Kernel& kernel) {
        return kernel.op != nullptr && kernel.op->name == "catch_up";
      });
    }
  };
  const Run faulty(trainer(AdamW({.weight_decay = 0.5})), ids_below(kRows));
  EXPECT_TRUE(throws<verify::Mismatch>(
      [&] { verify::VerificationRun(*faulty.step.plan(), {}).check(2); }, {"catch_up"}));
}

}  // namespace
}  // namespace surefit::testing
