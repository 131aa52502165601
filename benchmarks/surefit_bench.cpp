// Times Model::fit on random data and prints one row of JSON. run.py and memory.py start it.

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "core/errors.h"
#include "core/shape.h"
#include "formats/model_file.h"
#include "surefit/surefit.h"

namespace sf = surefit;

namespace {

/// Uniform in [0, limit). Filled in place, so that the peak holds one copy of the data.
template <class T>
sf::Tensor random_tensor(const sf::Shape& shape, double limit, unsigned seed) {
  const auto values = std::make_shared<std::vector<T>>(sf::element_count(shape));
  std::mt19937 engine(seed);
  for (T& value : *values) value = static_cast<T>(static_cast<double>(engine()) * 0x1p-32 * limit);
  return sf::Tensor::wrap({values, values->data()}, shape, sf::dtype_of<T>());
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

void run(const std::vector<std::string>& words) {
  if (words.size() < 9 || (words[3] != "float32" && words[3] != "uint8")) {
    sf::fail(
        "usage: surefit_bench MODEL.json DEVICE OPTIMIZER float32|uint8 EPOCHS STEPS BATCH CLASSES "
        "SAMPLE_SIZE...");
  }
  const std::int64_t epochs = std::stoi(words[4]);
  const std::int64_t steps = std::stoi(words[5]);
  const std::int64_t batch = std::stoi(words[6]);
  if (epochs < 2) sf::fail("EPOCHS must be at least 2, since the first is a warm-up");
  sf::Shape shape{steps * batch};
  for (std::size_t i = 8; i < words.size(); ++i) shape.push_back(std::stoi(words[i]));
  const sf::Tensor x = words[3] == "uint8" ? random_tensor<std::uint8_t>(shape, 2, 0)
                                           : random_tensor<float>(shape, 1, 0);
  const sf::Tensor y = random_tensor<std::int32_t>({shape[0]}, std::stoi(words[7]), 1);

  const auto started = std::chrono::steady_clock::now();
  sf::random::set_seed(0);
  sf::Model model = sf::ModelFile(words[0]).model();
  model.compile({.optimizer = words[2],
                 .loss = sf::SparseCategoricalCrossentropy({.from_logits = true}),
                 .metrics = {"accuracy"}});
  const sf::History history = model.fit(
      x, y, {.epochs = epochs, .batch_size = batch, .device = words[1], .verbose = false});
  const std::chrono::duration<double> total = std::chrono::steady_clock::now() - started;

  // As for the peers, the first epoch includes building, compiling and moving the data.
  const std::vector<double> timed(history.epoch_seconds.begin() + 1, history.epoch_seconds.end());
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  fmt::print(R"({{"us_per_step": {}, "first_epoch_s": {}, "peak_rss_bytes": {}, "loss": {}}})"
             "\n",
             median(timed) / static_cast<double>(steps) * 1e6,
             total.count() - std::accumulate(timed.begin(), timed.end(), 0.0),
             usage.ru_maxrss * 1024, history.metrics.at("loss").back());
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
  return 0;
}
