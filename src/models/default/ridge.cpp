#include "models/default/ridge.h"

#include <cmath>
#include <numeric>
#include <vector>

#include "surefit/ops.h"

namespace surefit::default_model {
namespace {

/// In float64, since columns may be nearly collinear.
struct Matrix {
  Matrix(std::int64_t height, std::int64_t width)
      : rows(height), columns(width), values(height * width) {}
  explicit Matrix(const Tensor& tensor)
      : rows(tensor.dim(0)), columns(tensor.dim(1)), values(tensor.to_vector<double>()) {}

  double* operator[](std::int64_t row) { return &values[row * columns]; }
  const double* operator[](std::int64_t row) const { return &values[row * columns]; }
  Tensor floats() const {
    return Tensor::from(std::vector<float>(values.begin(), values.end()), {rows, columns});
  }

  std::int64_t rows;
  std::int64_t columns;
  std::vector<double> values;
};

void add_multiple(double* to, const double* from, double factor, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) to[i] += factor * from[i];
}

/// transpose(a) b.
Matrix inner_products(const Matrix& a, const Matrix& b) {
  Matrix result(a.columns, b.columns);
  for (std::int64_t row = 0; row < a.rows; ++row) {
    for (std::int64_t i = 0; i < a.columns; ++i)
      add_multiple(result[i], b[row], a[row][i], b.columns);
  }
  return result;
}

Matrix product(const Matrix& a, const Matrix& b) {
  Matrix result(a.rows, b.columns);
  for (std::int64_t row = 0; row < a.rows; ++row) {
    for (std::int64_t i = 0; i < a.columns; ++i)
      add_multiple(result[row], b[i], a[row][i], b.columns);
  }
  return result;
}

/// The inverse of the lower Cholesky factor of `gram + penalty * I`.
Matrix inverse_factor(Matrix gram, double penalty) {
  Matrix inverse(gram.rows, gram.rows);
  for (std::int64_t i = 0; i < gram.rows; ++i) {
    double* row = gram[i];  // It becomes the factor's.
    for (std::int64_t j = 0; j < i; ++j) {
      row[j] = (row[j] - std::transform_reduce(row, row + j, gram[j], 0.0)) / gram[j][j];
      add_multiple(inverse[i], inverse[j], -row[j], j + 1);
    }
    row[i] = std::sqrt(row[i] + penalty - std::transform_reduce(row, row + i, row, 0.0));
    inverse[i][i] = 1;
    for (std::int64_t j = 0; j <= i; ++j) inverse[i][j] /= row[i];
  }
  return inverse;
}

}  // namespace

LinearFit ridge_regression(const Tensor& features, const Tensor& labels) {
  const Tensor x_mean = mean(features, 0, true);
  const Tensor y_mean = mean(labels, 0, true);
  const Tensor x = features - x_mean;
  const Tensor y = labels - y_mean;
  const Matrix exact(x);
  const Matrix gram = inner_products(exact, exact);
  const Matrix moments = inner_products(exact, Matrix(y));

  LinearFit best{zeros({x.dim(1), y.dim(1)}), zeros({y.dim(1)}), INFINITY};
  for (const double penalty : {1e4, 1e3, 3e2, 1e2, 30.0, 10.0, 3.0, 1.0, 0.1, 1e-2, 1e-3}) {
    const Matrix root = inverse_factor(gram, penalty);
    const Tensor kernel = inner_products(root, product(root, moments)).floats();
    const Tensor leverage = sum(square(matmul(x, transpose(root.floats()))), 1, true) +
                            1 / static_cast<double>(x.dim(0));
    const auto error = mean(square((y - matmul(x, kernel)) / (1 - leverage))).item<double>();
    if (error < best.error) best = {kernel, reshape(y_mean - matmul(x_mean, kernel), {-1}), error};
  }
  return best;
}

}  // namespace surefit::default_model
