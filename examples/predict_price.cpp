// Asks a model that was trained on houses.csv for the price of one house. See docs/deploying.md.

#include <surefit/surefit.h>

#include <exception>
#include <iostream>

namespace sf = surefit;

int main(int argc, char** argv) {
  try {
    const sf::TrainedModel model = sf::load(argc > 1 ? argv[1] : "houses.keras");
    const sf::TableRow house{{"district", "Harbour"}, {"area", 120},     {"rooms", 4},
                             {"built", 1995},         {"garden", "yes"}, {"sold", "2024-03-05"}};
    std::cout << "Price: " << model.predict({house}).values.item<float>() << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
