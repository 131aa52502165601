#include "nn/layers/arguments.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "nn/names.h"
#include "surefit/ops.h"

namespace surefit {

std::int64_t checked_size(const LayerImpl& layer, std::string_view role, std::int64_t size,
                          std::int64_t least) {
  if (size < least || size > kMaxLayerSize) {
    layer.refuse("{} must be from {} to {}, got {}", role, least, kMaxLayerSize, size);
  }
  return size;
}

Shape per_axis(const LayerImpl& layer, std::string_view role, const Sizes& sizes, int rank,
               std::int64_t least) {
  Shape list = sizes.list();
  if (list.size() == 1) list.resize(rank, sizes.list()[0]);
  if (std::ssize(list) != rank) {
    layer.refuse("{} must be one size{}, got {}", role, rank == 1 ? "" : ", or one for each axis",
                 to_string(list));
  }
  for (const std::int64_t size : list) checked_size(layer, role, size, least);
  return list;
}

void require_rate(const LayerImpl& layer, std::string_view role, double rate) {
  if (!(rate >= 0 && rate < 1))
    layer.refuse("{} must be at least 0 and below 1, got {}", role, rate);
}

void require_one_of(const LayerImpl& layer, std::string_view role, const std::string& value,
                    const std::vector<std::string_view>& known) {
  if (std::ranges::find(known, value) != known.end()) return;
  layer.refuse("{} must be one of {}, got \"{}\"", role, fmt::join(known, ", "), value);
}

Padding padding_named(const LayerImpl& layer, const std::string& name, bool may_be_causal) {
  if (same_name(name, "valid")) return Padding::Valid;
  if (same_name(name, "same")) return Padding::Same;
  if (may_be_causal && same_name(name, "causal")) return Padding::Causal;
  layer.refuse("padding must be {}, got \"{}\"",
               may_be_causal ? "valid, same or causal" : "valid or same", name);
}

std::string name_of(Padding padding) {
  return padding == Padding::Valid ? "valid" : padding == Padding::Same ? "same" : "causal";
}

void require_spatial(const LayerImpl& layer, const Shape& input, int rank) {
  if (std::ssize(input) == rank + 2 && std::count(input.begin() + 1, input.end(), 0) == 0) return;
  layer.refuse(
      "expected input of shape [batch, {}, channels], got {}{}",
      rank == 1 ? "steps" : "height, width", to_string(input),
      std::ssize(input) == rank + 1 ? "; add a last axis of size 1 with Input or Reshape" : "");
}

void require_room(const LayerImpl& layer, const Shape& input, const Shape& window,
                  const Shape& dilations) {
  for (std::size_t i = 0; i < window.size(); ++i) {
    const std::int64_t span = (window[i] - 1) * dilations[i] + 1;
    if (span > input[i + 1]) {
      layer.refuse(
          "its window spans {} along axis {}, but the input is only {}; use padding \"same\", a "
          "smaller window or a larger input",
          span, i + 1, to_string(input));
    }
  }
}

Tensor dropout_factors(const random::Generator& generator, const Shape& shape, double rate) {
  return where(random::bernoulli(generator.next(), shape, 1 - rate), 1 / (1 - rate), 0.0);
}

Description::Value described(const Initializer& initializer) {
  return nested(describe(initializer));
}

}  // namespace surefit
