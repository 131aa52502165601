// No pass may change what a graph computes. SUREFIT_TEST_GRAPHS sets how many graphs are tried.

#include <rapidcheck.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <sstream>

#include "engine/random_graph.h"
#include "support/testing.h"

namespace surefit::testing {
namespace {

/// The outputs and then the variables, after each of three calls.
Tensors history(const RandomGraph& graph, const std::function<Tensors(const Tensors&)>& function) {
  Tensors seen;
  for (std::uint32_t call = 0; call < 3; ++call) {
    for (const Tensor& output : function(graph.arguments(call))) seen.push_back(output);
    for (const Variable& variable : graph.variables()) seen.push_back(variable);
  }
  return seen;
}

void require_history(const GraphRecipe& recipe, const CompileOptions& options,
                     const Tensors& expected) {
  const RandomGraph graph(recipe);
  const CompiledFunction compiled = graph.compiled(options);
  const Tensors actual = history(graph, compiled);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    // Rounding errors follow the largest terms, even where those cancel.
    double largest = 1;
    for (const double value : to_doubles(expected[i])) largest = std::max(largest, std::abs(value));
    const auto result = same(actual.at(i), expected[i], 2e-4 * largest);
    if (result) continue;
    const std::size_t per_call = expected.size() / 3;
    std::ostringstream message;
    message << "result " << i % per_call << " of call " << i / per_call << ", with "
            << rc::toString(options.disabled_passes) << " off: " << result.message() << "\n"
            << compiled.explain(graph.arguments(0));
    RC_FAIL(message.str());
  }
}

void check_graphs(Device device, int count, std::uint64_t seed,
                  const std::vector<std::vector<std::string>>& disabled_sets) {
  const auto property = [&] {
    const auto word = rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<std::uint32_t>()));
    const GraphRecipe recipe{*word, *rc::gen::container<std::vector<std::uint32_t>>(word)};
    const RandomGraph eager(recipe);
    const Tensors expected = history(eager, eager);
    for (const auto& disabled : disabled_sets) {
      require_history(recipe, {.device = device, .disabled_passes = disabled}, expected);
    }
  };
  const char* requested = std::getenv("SUREFIT_TEST_GRAPHS");
  rc::detail::TestParams parameters;
  parameters.seed = seed;
  parameters.maxSuccess = requested != nullptr ? std::stoi(requested) : count;
  parameters.maxSize = 40;
  const auto result = rc::detail::checkTestable(property, rc::detail::TestMetadata{}, parameters);
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << report.str();
}

using RandomGraphs = DeviceTest;
ON_EACH_DEVICE(RandomGraphs);

TEST_P(RandomGraphs, MatchEagerWithEveryPassOn) {
  check_graphs(device(), device().is_gpu() ? 40 : 400, 1, {{}});
}

TEST_P(RandomGraphs, MatchEagerWithEachPassOff) {
  std::vector<std::vector<std::string>> disabled_sets{{}, pass_names()};
  for (const std::string& name : pass_names()) disabled_sets.push_back({name});
  check_graphs(device(), device().is_gpu() ? 6 : 100, 2, disabled_sets);
}

}  // namespace
}  // namespace surefit::testing
