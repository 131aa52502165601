#include "engine/reference.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/testing.h"

namespace surefit::testing::reference {
namespace {

std::int64_t count(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies<>());
}

std::int64_t offset(const Shape& shape, const Index& index) {
  const std::int64_t* position = index.data() + (index.size() - shape.size());
  const std::int64_t* sizes = shape.data();
  std::int64_t result = 0;
  for (std::size_t axis = 0, rank = shape.size(); axis < rank; ++axis) {
    result = result * sizes[axis] + (sizes[axis] == 1 ? 0 : position[axis]);
  }
  return result;
}

std::int64_t from_end(std::int64_t position, std::int64_t size) {
  return position < 0 ? position + size : position;
}

Shape broadcast(Shape a, Shape b) {
  if (a.size() < b.size()) std::swap(a, b);
  b.insert(b.begin(), a.size() - b.size(), 1);
  for (std::size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] == 1) a[axis] = b[axis];
  }
  return a;
}

/// Each element's own row-major position.
Array positions(const Shape& shape) {
  Values values(count(shape));
  std::iota(values.begin(), values.end(), 0);
  return {shape, values};
}

std::int64_t axis_of(const Array& x, int axis) { return from_end(axis, std::ssize(x.shape)); }

}  // namespace

double Array::at(const Index& index) const { return values[offset(shape, index)]; }

Array generate(const Shape& shape, const std::function<double(const Index&)>& element) {
  Array result{shape, Values(count(shape))};
  Index index(shape.size());
  for (double& value : result.values) {
    value = element(index);
    for (std::size_t axis = shape.size(); axis-- > 0 && ++index[axis] == shape[axis];) {
      index[axis] = 0;
    }
  }
  return result;
}

Array zip(const Arrays& operands, const std::function<double(const Values&)>& element) {
  Shape shape;
  for (const Array& operand : operands) shape = broadcast(shape, operand.shape);
  Values values(operands.size());
  return generate(shape, [&](const Index& index) {
    for (std::size_t i = 0; i < operands.size(); ++i) values[i] = operands[i].at(index);
    return element(values);
  });
}

Array reduce(const Array& x, const Axes& axes, bool keep_dims,
             const std::function<double(const Values&)>& fold) {
  std::vector<bool> reduced(x.shape.size(), !axes.list());
  for (const int axis : axes.list().value_or(std::vector<int>{})) reduced[axis_of(x, axis)] = true;
  Shape kept;
  Shape dropped;
  for (std::size_t axis = 0; axis < reduced.size(); ++axis) {
    kept.push_back(reduced[axis] ? 1 : x.shape[axis]);
    if (!reduced[axis]) dropped.push_back(x.shape[axis]);
  }
  std::vector<Values> groups(count(kept));
  generate(x.shape, [&](const Index& index) {
    return groups[offset(kept, index)].emplace_back(x.at(index));
  });
  Array result{keep_dims ? kept : dropped, {}};
  for (const Values& group : groups) result.values.push_back(fold(group));
  return result;
}

Array matmul(Array a, Array b) {
  const bool row = a.shape.size() == 1;
  const bool column = b.shape.size() == 1;
  if (row) a.shape.insert(a.shape.begin(), 1);
  if (column) b.shape.push_back(1);
  const std::int64_t m = a.shape[a.shape.size() - 2];
  const std::int64_t k = a.shape.back();
  const std::int64_t n = b.shape.back();
  Shape left = a.shape;
  Shape right = b.shape;
  left.back() = right[right.size() - 2] = 1;
  Array result = generate(broadcast(left, right), [&](const Index& index) {
    if (k == 0) return 0.0;
    const std::int64_t j = index.back();
    const double* p = a.values.data() + offset(left, index) * k;
    const double* q = b.values.data() + (offset(right, index) - j) * k + j;
    double total = 0;
    for (std::int64_t i = 0; i < k; ++i) total += p[i] * q[i * n];
    return total;
  });
  result.shape.resize(result.shape.size() - 2);
  if (!row) result.shape.push_back(m);
  if (!column) result.shape.push_back(n);
  return result;
}

Array transpose(const Array& x, std::vector<int> order) {
  if (order.empty()) {
    order.resize(x.shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
  }
  Shape shape(order.size());
  for (std::size_t i = 0; i < order.size(); ++i) shape[i] = x.shape[axis_of(x, order[i])];
  Index source(order.size());
  return generate(shape, [&](const Index& index) {
    for (std::size_t i = 0; i < order.size(); ++i) source[axis_of(x, order[i])] = index[i];
    return x.at(source);
  });
}

Array slice(const Array& x, std::vector<Slice> slices) {
  slices.resize(x.shape.size());
  Array result = x;
  for (int axis = 0; axis < std::ssize(slices); ++axis) {
    const std::int64_t size = x.shape[axis];
    const std::int64_t step = slices[axis].step;
    const std::int64_t first = step > 0 ? 0 : -1;
    const auto bound = [&](std::optional<std::int64_t> given, std::int64_t otherwise) {
      return given ? std::clamp(from_end(*given, size), first, first + size) : otherwise;
    };
    const std::int64_t stop = bound(slices[axis].stop, step > 0 ? size : -1);
    Values taken;
    for (std::int64_t i = bound(slices[axis].start, step > 0 ? 0 : size - 1);
         step > 0 ? i < stop : i > stop; i += step) {
      taken.push_back(static_cast<double>(i));
    }
    result = gather(result, {{std::ssize(taken)}, taken}, axis);
  }
  return result;
}

Array pad(const Array& x, const std::vector<std::pair<std::int64_t, std::int64_t>>& widths) {
  Shape shape = x.shape;
  for (std::size_t i = 0; i < shape.size(); ++i) shape[i] += widths[i].first + widths[i].second;
  return generate(shape, [&](Index index) {
    for (std::size_t i = 0; i < shape.size(); ++i) {
      index[i] -= widths[i].first;
      if (index[i] < 0 || index[i] >= x.shape[i]) return 0.0;
    }
    return x.at(index);
  });
}

Array concatenate(const Arrays& parts, int axis) {
  const std::int64_t along = axis_of(parts[0], axis);
  Shape shape = parts[0].shape;
  shape[along] = 0;
  for (const Array& part : parts) shape[along] += part.shape[along];
  return generate(shape, [&](Index index) {
    std::size_t i = 0;
    while (index[along] >= parts[i].shape[along]) index[along] -= parts[i++].shape[along];
    return parts[i].at(index);
  });
}

Array gather(const Array& x, const Array& indices, int axis) {
  const std::int64_t along = axis_of(x, axis);
  Shape shape = x.shape;
  shape.insert(shape.erase(shape.begin() + along), indices.shape.begin(), indices.shape.end());
  const std::size_t rank = indices.shape.size();
  Index inner(rank);
  Index source(x.shape.size());
  return generate(shape, [&](const Index& index) {
    for (std::size_t i = 0; i < rank; ++i) inner[i] = index[along + i];
    for (std::int64_t i = 0; i < std::ssize(source); ++i) {
      source[i] = i == along ? from_end(static_cast<std::int64_t>(indices.at(inner)), x.shape[i])
                             : index[i < along ? i : i + rank - 1];
    }
    return x.at(source);
  });
}

Array take_along_axis(const Array& x, const Array& indices, int axis) {
  const std::int64_t along = axis_of(x, axis);
  Shape others = x.shape;
  others[along] = 1;
  return generate(broadcast(others, indices.shape), [&](Index index) {
    index[along] = from_end(static_cast<std::int64_t>(indices.at(index)), x.shape[along]);
    return x.at(index);
  });
}

Array scatter_add(Array x, const Array& indices, const Array& updates, int axis) {
  const Array places = gather(positions(x.shape), indices, axis);
  generate(places.shape, [&](const Index& index) {
    return x.values[static_cast<std::size_t>(places.at(index))] += updates.at(index);
  });
  return x;
}

double relative_error(const Tensor& found, const Tensor& expected) {
  const Values a = to_doubles(found);
  const Values b = to_doubles(expected);
  double errors = 0;
  double squares = 0;
  for (std::size_t i = 0; i < b.size(); ++i) {
    errors += (a.at(i) - b[i]) * (a[i] - b[i]);
    squares += b[i] * b[i];
  }
  return std::sqrt(errors / squares);
}

std::array<std::uint32_t, 4> philox(std::array<std::uint32_t, 4> counter,
                                    std::array<std::uint32_t, 2> key) {
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t p = std::uint64_t{0xD2511F53} * counter[0];
    const std::uint64_t q = std::uint64_t{0xCD9E8D57} * counter[2];
    counter = {
        static_cast<std::uint32_t>(q >> 32) ^ counter[1] ^ key[0], static_cast<std::uint32_t>(q),
        static_cast<std::uint32_t>(p >> 32) ^ counter[3] ^ key[1], static_cast<std::uint32_t>(p)};
    key = {key[0] + 0x9E3779B9, key[1] + 0xBB67AE85};
  }
  return counter;
}

}  // namespace surefit::testing::reference
