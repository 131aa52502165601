// The model of mnist_mlp.json, built and trained in C++:
//
//     build/examples/mnist_mlp /usr/share/datasets/fashion-mnist

#include <surefit/surefit.h>

#include <iostream>

namespace sf = surefit;

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: mnist_mlp FOLDER_OF_MNIST_FILES\n";
    return 2;
  }
  const sf::DataSet data = sf::load_data(argv[1]);

  sf::Sequential model{
      sf::Input({28, 28}),       //
      sf::Flatten(),             //
      sf::Rescaling(1.0 / 255),  //
      sf::Dense(128, "relu"),    //
      sf::Dropout(0.3),          //
      sf::Dense(128, "relu"),    //
      sf::Dropout(0.3),          //
      sf::Dense(10, "softmax"),
  };
  model.compile({.optimizer = sf::Adam(),
                 .loss = sf::SparseCategoricalCrossentropy(),
                 .metrics = {"accuracy"}});
  model.fit(data.train.x, data.train.y, {.epochs = 10, .batch_size = 128});

  if (data.test) {
    const sf::Logs logs = model.evaluate(data.test->x, data.test->y);
    std::cout << "Test accuracy: " << logs.at("accuracy") << '\n';
  }
  return 0;
} catch (const sf::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
