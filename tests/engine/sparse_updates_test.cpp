// A step that changes a few rows of a table touches no others, and gives the dense result.

#include <algorithm>
#include <cmath>

#include "backend/cpu/native.h"
#include "backend/cuda/codegen/generate.h"
#include "compiler/pipeline.h"
#include "ir/trace.h"
#include "ops/indexing.h"
#include "ops/scatter.h"
#include "runtime/backend.h"
#include "support/testing.h"
#include "surefit/control_flow.h"
#include "surefit/surefit.h"

namespace surefit::testing {
namespace {

class SparseUpdates : public DeviceTest {
 protected:
  static constexpr std::int64_t kRows = 5000;
  static constexpr std::int64_t kWidth = 6;
  using Lookup = std::function<Tensor(const Tensor& table, const Tensor& ids)>;

  /// Each of a few rows several times.
  static Tensor ids(std::uint32_t seed) {
    return cast(random_floats({8, 5}, seed, 0, 12), DType::Int32) * 401;
  }
  static Tensor first_table() { return random_floats({kRows, kWidth}, 7); }

  /// The kernels that go through as many elements as the table has, and the buffers of that size
  /// other than variables.
  static std::int64_t dense_parts(const TensorFunction& step, const Types& arguments) {
    Graph graph = trace(step, arguments);
    const Schedule schedule = run_passes(graph, backend_for(device()).target(), {});
    std::int64_t count = std::ranges::count_if(schedule.slots, [](const sf::Slot& slot) {
      return slot.role != sf::Slot::Role::State && slot.type.size() >= kRows;
    });
    for (const Stage& stage : schedule.stages) {
      count += std::ranges::count_if(stage, [](const Kernel& kernel) {
        return kernel.extents[kRow] * kernel.extents[kColumn] >= kRows;
      });
    }
    return count;
  }

  static TensorFunction step_for(const Variable& table, const Lookup& lookup,
                                 const Optimizer& optimizer) {
    return [=](const Tensors& in) {
      GradientTape tape;
      const Tensor loss = sum(square(cast(lookup(table, in[0]), DType::Float32)));
      optimizer.apply({tape.gradient(loss, table)}, {table});
      return Tensors{loss};
    };
  }

  /// The table after three steps, which run eagerly if there are no options.
  static Tensor trained(const Lookup& lookup, const SGDOptions& sgd,
                        const std::optional<CompileOptions>& options) {
    const Variable table(first_table());
    TensorFunction step = step_for(table, lookup, SGD(sgd));
    if (options) step = compile(step, *options);
    for (std::uint32_t seed = 0; seed < 3; ++seed) step({ids(seed)});
    return table.value();
  }

  static void expect_sparse(const Lookup& lookup, double tolerance = 1e-5) {
    EXPECT_EQ(
        dense_parts(step_for(Variable(first_table()), lookup, SGD()), {{{8, 5}, DType::Int32}}), 0);
    const Tensor found = trained(lookup, {}, CompileOptions{.device = device()});
    EXPECT_TRUE(same(found, trained(lookup, {}, std::nullopt), tolerance));
    EXPECT_TRUE(same(found, trained(lookup, {}, CompileOptions{.device = device()}), 0));
  }

  static Tensor plain(const Tensor& table, const Tensor& at) { return gather(table, at); }
};
ON_EACH_DEVICE(SparseUpdates);

TEST_P(SparseUpdates, AnSgdStepMovesEachRowOnceForEachTimeThatItIsRead) {
  std::vector<double> expected = to_doubles(first_table());
  for (std::uint32_t seed = 0; seed < 3; ++seed) {
    const std::vector<double> before = expected;
    for (const double id : to_doubles(ids(seed))) {
      for (std::int64_t i = 0; i < kWidth; ++i) {
        const std::int64_t at = static_cast<std::int64_t>(id) * kWidth + i;
        expected[at] -= 0.01 * 2 * before[at];
      }
    }
  }
  EXPECT_TRUE(
      close(trained(plain, {.learning_rate = 0.01}, CompileOptions{.device = device()}), expected));
  expect_sparse(plain);
}

TEST_P(SparseUpdates, ATableMayBeReadTwiceMaskedOrCast) {
  expect_sparse([](const Tensor& table, const Tensor& at) {
    return gather(table, at) * gather(table, slice(at, {{}, {0, 1}}) + 401);
  });
  expect_sparse([](const Tensor& table, const Tensor& at) {
    return where(expand_dims(at > 0, -1), gather(table, at), 0);
  });
  expect_sparse([](const Tensor& table,
                   const Tensor& at) { return gather(cast(table, DType::BFloat16), at); },
                3e-3);
}

TEST_P(SparseUpdates, WhatNeedsTheWholeGradientGetsIt) {
  for (const SGDOptions& sgd : std::vector<SGDOptions>{
           {.momentum = 0.9}, {.weight_decay = 0.5}, {.clipnorm = 0.1}, {.clipvalue = 0.5}}) {
    EXPECT_TRUE(same(trained(plain, sgd, CompileOptions{.device = device()}),
                     trained(plain, sgd, std::nullopt)));
  }
}

TEST_P(SparseUpdates, AdamGetsALargeTablesGradientWithoutItsBeingStored) {
  const Tensor first = random_floats({kRows, 256}, 7);
  const Variable compiled(first), eager(first);
  Graph graph = trace(step_for(Variable(first), plain, Adam()), {{{8, 5}, DType::Int32}});
  for (const sf::Slot& slot : run_passes(graph, backend_for(device()).target(), {}).slots)
    EXPECT_TRUE(slot.role == sf::Slot::Role::State || slot.type.size() <= 4 * kRows);

  const TensorFunction step = compile(step_for(compiled, plain, Adam()), {.device = device()});
  const TensorFunction reference = step_for(eager, plain, Adam());
  for (std::int32_t seed = 0; seed < 4; ++seed) {
    // Rows that are read in one step keep moving in the next, which reads others.
    const Tensor at = ids(seed) + seed % 3;
    step({at});
    reference({at});
  }
  EXPECT_TRUE(same(compiled.value(), eager.value(), 1e-6));
}

TEST_P(SparseUpdates, TheNormOfALargeTablesGradientComesFromItsRows) {
  const Variable table(zeros({kRows, 256}));
  const auto norm = [&](const Tensors& in) {
    GradientTape tape;
    const Tensor loss = sum(gather(table, in[0])) + 2 * sum(gather(table, in[1]));
    const Tensor gradient = tape.gradient(loss, table);
    return Tensors{sum(square(gradient / 2)), sum(square(gradient + 1))};
  };
  const Tensors at{Tensor::from<std::int32_t>({7, 9, 7}), Tensor::from<std::int32_t>({9, 4999})};
  // The rows 7, 9 and 4999 get 2, 3 and 2.
  const Tensors found = compile(norm, {.device = device()})(at);
  EXPECT_TRUE(close(found[0], {256 * (1 + 2.25 + 1)}));
  EXPECT_TRUE(close(found[1], {256 * (9 + 16 + 9 + kRows - 3)}));
  Graph graph = trace([&](const Tensors& in) { return Tensors{norm(in)[0]}; }, types_of(at));
  for (const Stage& stage : run_passes(graph, backend_for(device()).target(), {}).stages) {
    for (const Kernel& kernel : stage)
      EXPECT_LE(kernel.extents[kRow] * kernel.extents[kColumn], kRows);
  }
}

TEST_P(SparseUpdates, ManyUpdatesAreSummedHoweverTheirIdsAreSpread) {
  for (const Shape& sizes : {Shape{3, 9, 1030}, Shape{701, 70, 4999}, Shape{9000, 130, 40}}) {
    const std::int64_t rows = sizes[0], width = sizes[1], count = sizes[2];
    const auto sums = [&](const Tensors& in) {
      return Tensors{invoke(kScatterSum, in, ShapeAttrs{{1, rows, width}})};
    };
    const CompiledFunction compiled = compile(sums, {.device = device()});
    // Small integers, whose sums are exact in any order.
    const Tensor updates = round(random_floats({1, count, width}, 1, -9, 9));
    const std::vector<double> values = to_doubles(updates);
    const Tensor even = random_floats({1, count}, 2, 0, 0.9999);
    // Spread evenly; mostly padding; and a few that share their low bits.
    for (const Tensor& share :
         {even * rows, pow(even, 40) * rows, floor(even * rows / 128) * 128}) {
      const Tensor at = cast(share, DType::Int32);
      const std::vector<double> named = to_doubles(at);
      std::vector<double> expected(rows * width);
      for (std::int64_t i = 0; i < count * width; ++i)
        expected[static_cast<std::int64_t>(named[i / width]) * width + i % width] += values[i];
      EXPECT_TRUE(close(compiled({updates, at})[0], expected, 0)) << to_string(sizes);
    }
  }
}

TEST_P(SparseUpdates, AStepThatIsSkippedForItsGradientChangesNothing) {
  const Variable table(first_table());
  const auto step = [&](const Tensors& in) {
    GradientTape tape;
    const Tensor gradient = tape.gradient(sum(gather(table, in[0]) * in[1]), table);
    const Tensor is_good = all(is_finite(gradient));
    table.assign(where(is_good, table - gradient / 4, table));
    return Tensors{is_good};
  };
  EXPECT_EQ(dense_parts(step, {{{2}, DType::Int32}, {}}), 0);
  const CompiledFunction compiled = compile(step, {.device = device()});
  const Tensor twice = Tensor::from<std::int32_t>({1, 1});
  std::vector<double> expected = to_doubles(table);
  EXPECT_TRUE(close(compiled({twice, Tensor::from<float>({INFINITY}, {})})[0], {0}));
  EXPECT_TRUE(close(table, expected, 0));
  EXPECT_TRUE(close(compiled({twice, ones({})})[0], {1}));
  for (std::int64_t i = kWidth; i < 2 * kWidth; ++i) expected[i] -= 0.5;
  EXPECT_TRUE(close(table, expected));
}

TEST_P(SparseUpdates, SmallUpdatesOfOneRowAreNotRoundedAway) {
  const Variable table(ones({100'000}));
  const auto step = [&](const Tensors& in) {
    table.assign(scatter_add(table, in[0], 1e-8));
    return Tensors{};
  };
  compile(step, {.device = device()})({zeros({4000}, DType::Int32)});
  EXPECT_NEAR(to_doubles(table)[0], 1 + 4e-5, 2e-6);
}

TEST_P(SparseUpdates, ALoopScattersIntoAVariableOfAnyDtypeInPlace) {
  for (const DType dtype : {DType::Float32, DType::BFloat16, DType::Int8}) {
    const Variable table(zeros({1, kRows, 1}, dtype), "table", false);
    const auto step = [&](const Tensors& in) {
      const auto body = [](const Tensors& carry, const Tensors& rows) {
        const Tensor added = scatter_add(carry[0], rows[0], 1, 1);
        return ScanResult{{scatter_rows(added, full({1, 1, 1}, 9), reshape(rows[0] + 1, {1, 1}),
                                        ScatterMode::Assign)},
                          {}};
      };
      table.assign(scan(body, {table}, {in[0]}).carry[0]);
      return Tensors{};
    };
    EXPECT_EQ(dense_parts(step, {{{6}, DType::Int32}}), 0) << to_string(dtype);
    compile(step, {.device = device()})({Tensor::from<std::int32_t>({0, 0, 1, 4, 4, 4})});
    std::vector<double> expected{2, 10, 9, 0, 3, 9};
    expected.resize(kRows);
    EXPECT_TRUE(close(table, expected, 0)) << to_string(dtype);
  }
}

TEST_P(SparseUpdates, ElementsThatAreStillNeededAreKept) {
  const Variable table(zeros({kRows}));
  const Variable fixed(zeros({kRows}));
  const auto only_third = [](double value) {
    std::vector<double> values(kRows);
    values[2] = value;
    return values;
  };
  const auto step = [&](const Tensors& in) {
    const Tensor old = table;
    table.assign(scatter_add(old, in[0], 1));
    return Tensors{old + table, scatter_add(fixed, in[0], 5) * 2, scatter_add(in[1], in[0], 7)};
  };
  const CompiledFunction compiled = compile(step, {.device = device()});
  const Tensor given = zeros({kRows}, DType::Float32, device());
  for (const double count : {1, 2, 3}) {
    const Tensors results = compiled({Tensor::from<std::int32_t>({2}), given});
    EXPECT_TRUE(close(results[0], only_third(2 * count - 1)));
    EXPECT_TRUE(close(results[1], only_third(10)));
    EXPECT_TRUE(close(results[2], only_third(7)));
  }
}

TEST_P(SparseUpdates, OneVariableMayTakeTheUpdatedElementsOfAnotherThatChangesToo) {
  const Variable first(zeros({3}));
  const Variable second(ones({3}));
  const auto step = [&](const Tensors& in) {
    const Tensor old = first;
    const Tensor update = reshape(sum(in[0]) + in[0], {1, 3, 1});
    const Tensor table = reshape(second, {1, 3, 1});
    first.assign(reshape(scatter_rows(table, slice(update, {{}, {0, 1}}),
                                      zeros({1, 1}, DType::Int32), ScatterMode::Assign),
                         {3}));
    second.assign(in[0] * 2);
    return Tensors{old};
  };
  EXPECT_TRUE(
      close(compile(step, {.device = device()})({Tensor::from<float>({1, 2, 3})})[0], {0, 0, 0}));
  EXPECT_TRUE(close(first, {7, 1, 1}));
  EXPECT_TRUE(close(second, {2, 4, 6}));
}

TEST(NativeKernels, AMissingRowNamesTheOperationAndTheTable) {
  static constexpr OpDef kNew{"brand_new", OpKind::Native, same_as_input, no_gradient};
  Schedule schedule;
  schedule.stages = {{Kernel{.kind = Kernel::Kind::Native, .op = &kNew}}};
  EXPECT_TRUE(throws<Error>([&] { cpu::make_native(schedule.stages[0][0], {}); },
                            {"brand_new", "kNativeKernels", "cpu/native.cpp"}));
  EXPECT_TRUE(throws<Error>([&] { cuda::generate(schedule, cuda::CudaTarget(90, 132)); },
                            {"brand_new", "kNativeKernels", "codegen/native.cpp"}));
}

}  // namespace
}  // namespace surefit::testing
