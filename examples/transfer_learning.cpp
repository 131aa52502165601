// Trains a small CNN on classes 0 to 4, then reuses its features for classes 5 to 9: first frozen
// under a new head, then fine-tuned at a low rate.
//
//     build/examples/transfer_learning /usr/share/datasets/fashion-mnist

#include <surefit/surefit.h>

#include <iostream>

namespace sf = surefit;

namespace {

/// The rows of five classes, from `first` on, with labels 0 to 4.
sf::Samples five_classes(const sf::Samples& all, int first) {
  const std::vector<int> labels = all.y.to_vector<int>();
  std::vector<int> chosen;
  for (int row = 0; row < std::ssize(labels); ++row) {
    if (labels[row] >= first && labels[row] < first + 5) chosen.push_back(row);
  }
  const sf::Tensor rows = sf::Tensor::from(chosen);
  return {gather(all.x, rows), gather(all.y, rows) - first};
}

sf::Model classifier(const sf::Layer& features) {
  const sf::Input image({28, 28, 1});
  return sf::Functional(image, sf::Dense(5, "softmax")(sf::Dropout(0.2)(features(image))));
}

void train(const char* stage, sf::Model& model, const sf::DataSet& data, int first, double rate) {
  const sf::Samples training = five_classes(data.train, first);
  const sf::Samples test = five_classes(data.test.value_or(data.train), first);
  model.compile({.optimizer = sf::Adam({.learning_rate = rate}),
                 .loss = sf::SparseCategoricalCrossentropy(),
                 .metrics = {"accuracy"}});
  model.fit(training.x, training.y, {.epochs = 2});
  std::cout << stage << ": " << model.evaluate(test.x, test.y).at("accuracy") << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: transfer_learning FOLDER_OF_MNIST_FILES\n";
    return 2;
  }
  const sf::DataSet data = sf::load_data(argv[1]);
  sf::random::set_seed(1);

  const sf::BatchNormalization normalization({.momentum = 0.9});
  const sf::Sequential features{
      sf::Rescaling(1.0 / 255),   //
      sf::Conv2D(16, 3, "relu"),  //
      sf::MaxPooling2D(),         //
      normalization,              //
      sf::Conv2D(32, 3, "relu"),  //
      sf::MaxPooling2D(),         //
      sf::Flatten(),
  };
  sf::Model first = classifier(features);
  train("Accuracy on classes 0-4", first, data, 0, 1e-3);

  features.set_trainable(false);
  sf::Model second = classifier(features);
  std::cerr << second.summary();
  train("On 5-9, with frozen features", second, data, 5, 1e-3);

  // Left frozen, the normalisation keeps the statistics that the new head has learned from.
  features.set_trainable(true);
  normalization.set_trainable(false);
  train("On 5-9, after fine-tuning", second, data, 5, 1e-4);
  return 0;
} catch (const sf::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
