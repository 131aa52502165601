// A training loop written by hand, with a layer of our own, and then the Jacobian of the outputs
// with respect to the weights. The CSV has a header, then four measurements and a species a line.
//
//     build/examples/iris_custom_loop iris.csv

#include <surefit/surefit.h>

#include <array>
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>
#include <stdexcept>

namespace sf = surefit;

namespace {

/// Each unit answers to how near the input is to its centre.
class RadialBasis : public sf::LayerDefinition {
 public:
  explicit RadialBasis(std::int64_t units) : units_(units) {}

  void build(const std::vector<sf::Shape>& inputs, sf::LayerBuilder& layer) override {
    centres_ = layer.add_weight("centres", {units_, inputs[0].back()});
    log_sharpness_ = layer.add_weight("log_sharpness", {units_}, {.initializer = "zeros"});
  }

  sf::Tensors call(const sf::Tensors& inputs, sf::LayerPass& /*pass*/) override {
    const sf::Tensor distances = sum(square(expand_dims(inputs[0], 1) - centres_), -1);
    return {exp(-exp(log_sharpness_) * distances)};
  }

 private:
  std::int64_t units_;
  sf::Variable centres_;
  sf::Variable log_sharpness_;
};

sf::Samples read_flowers(const std::string& path) {
  std::ifstream file(path);
  std::string line;
  if (!std::getline(file, line)) throw std::runtime_error(path + ": cannot be read, or is empty");
  std::vector<float> sizes;
  std::vector<int> labels;
  std::map<std::string, int> classes;
  for (int number = 2; std::getline(file, line); ++number) {
    if (line.find_first_not_of(" \r") == std::string::npos) continue;
    std::istringstream fields(line);
    std::array<float, 4> row{};
    char comma = 0;
    std::string species;
    for (float& size : row) fields >> size >> comma;
    if (!(fields >> species) || comma != ',') {
      throw std::runtime_error(path + ", line " + std::to_string(number) +
                               ": expected four numbers and a species");
    }
    sizes.insert(sizes.end(), row.begin(), row.end());
    labels.push_back(classes.emplace(species, classes.size()).first->second);
  }
  if (classes.size() != 3) throw std::runtime_error(path + ": expected three species");
  return {sf::Tensor::from(sizes, {std::ssize(labels), 4}), sf::Tensor::from(labels)};
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: iris_custom_loop IRIS_CSV\n";
    return 2;
  }
  const sf::Samples flowers = read_flowers(argv[1]);
  const sf::Tensor x = (flowers.x - mean(flowers.x, 0)) * rsqrt(variance(flowers.x, 0) + 1e-7);

  sf::random::set_seed(1);
  const sf::Sequential model{sf::Input({4}),
                             sf::CustomLayer("RadialBasis", std::make_unique<RadialBasis>(8)),
                             sf::Dense(3, "softmax")};
  const sf::Variables weights = model.trainable_weights();
  const sf::SparseCategoricalCrossentropy crossentropy;
  const sf::Adam optimizer({.learning_rate = 0.03});

  // Traced on the first call and replayed after that. Without `compile` it runs eagerly.
  const sf::CompiledFunction step = sf::compile([&](const sf::Tensors& batch) {
    sf::GradientTape tape;
    const sf::Tensor loss = crossentropy(batch[1], model(batch[0], {.training = true}));
    tape.stop();
    optimizer.apply(tape.gradient(loss, weights), weights);
    return sf::Tensors{loss};
  });
  for (int epoch = 1; epoch <= 300; ++epoch) {
    const sf::Tensor loss = step({x, flowers.y})[0];
    if (epoch % 50 == 0) std::cerr << "Epoch " << epoch << ", loss " << loss.item() << '\n';
  }
  std::cout << "Training accuracy: " << mean(equal(argmax(model(x)), flowers.y)).item() << '\n';

  // How each class's probability, for the first two flowers, moves with each weight.
  sf::GradientTape tape;
  const sf::Tensor probabilities = model(slice(x, {{.stop = 2}}));
  const sf::Tensors jacobians = tape.jacobian(probabilities, weights);
  for (std::size_t i = 0; i < weights.size(); ++i) {
    std::cout << "Jacobian for " << weights[i].name() << ": " << sf::to_string(jacobians[i].shape())
              << ", largest entry " << max(abs(jacobians[i])).item() << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
