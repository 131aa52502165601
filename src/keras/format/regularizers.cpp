#include <array>

#include "keras/format/object.h"
#include "keras/format/read.h"

namespace surefit::keras {
namespace {

double read_factor(const Json& config, std::string_view key, double factor) {
  config.read(key, factor);
  return factor;
}

Regularizer l1(const Json& config) { return regularizers::L1(read_factor(config, "l1", 0.01)); }

Regularizer l2(const Json& config) { return regularizers::L2(read_factor(config, "l2", 0.01)); }

Regularizer l1_l2(const Json& config) {
  return regularizers::L1L2(read_factor(config, "l1", 0), read_factor(config, "l2", 0));
}

constexpr auto kRegularizers = std::to_array<Class<Regularizer>>({
    {"L1", l1},
    {"L1L2", l1_l2},
    {"L2", l2},
});

}  // namespace

Regularizer read_regularizer(const Json& value) {
  if (value.is_null()) return {};
  return read_named<Regularizer>(value, "regularizer", kRegularizers);
}

}  // namespace surefit::keras
