#include "predictions.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <utility>

#include "core/errors.h"
#include "data/dataset.h"
#include "io/array.h"
#include "io/atomic_file.h"
#include "io/encoding.h"
#include "nn/inspect.h"
#include "surefit/ops.h"

namespace surefit::cli {
namespace {

/// Whether a spreadsheet would run the text. It runs no plain number, such as the class "-1".
bool is_formula(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos ||
      std::string_view("=+-@").find(text[first]) == std::string_view::npos) {
    return false;
  }
  const bool is_signed = text[first] == '+' || text[first] == '-';
  return !is_signed || text.find_first_not_of("0123456789.", first + 1) != std::string_view::npos;
}

/// Also quoted for the other delimiters that spreadsheets may take.
std::string field(const std::string& given) {
  std::string text = is_formula(given) ? "'" + given : given;
  if (text.find_first_of(",;\t\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

/// [samples, classes], unless the outputs are not scores of that many classes.
std::optional<Tensor> probabilities(const Model& model, Tensor outputs, std::int64_t classes) {
  const std::string activation = output_activation(model);
  const bool logits = activation == "linear" || activation == "log_softmax";
  if (classes == 0 || (!logits && activation != "softmax" && activation != "sigmoid"))
    return std::nullopt;
  outputs = reshape(cast(outputs, DType::Float32), {outputs.dim(0), -1});
  if (outputs.dim(1) == classes) return logits ? softmax(outputs) : outputs;
  if (outputs.dim(1) != 1 || classes != 2) return std::nullopt;
  const Tensor second = logits ? sigmoid(outputs) : outputs;
  return concatenate({1 - second, second}, 1);
}

}  // namespace

void write_predictions(const std::string& path, const Model& model, const Dataset& data,
                       const Tensor& outputs) {
  const std::vector<std::string> classes = model.class_names();
  const std::optional<Tensor> scores = probabilities(model, outputs, std::ssize(classes));
  if (!scores && !DatasetImpl::of(data).is_of_files()) return write_csv(path, outputs);
  const std::vector<float> values = scores.value_or(outputs).to_vector<float>();
  const std::size_t width = values.size() / data.size();

  std::string text = scores ? "sample,class" : "sample";
  const SharedEncoding learnt = model.encoding();
  const bool is_amount = width == 1 && learnt && classes.empty() && !learnt->label.empty();
  for (std::size_t i = 0; i < width; ++i) {
    text += ',' + (scores      ? field(classes[i])
                   : is_amount ? field(learnt->label)
                               : fmt::format("output_{}", i));
  }
  text += '\n';

  constexpr std::size_t kPiece = std::size_t{256} << 10;
  AtomicFile file(path);
  for (std::int64_t sample = 0; sample < data.size(); ++sample) {
    const auto row = std::span(values).subspan(sample * width, width);
    text += field(data.origin(sample));
    if (scores) {
      const bool is_known = std::ranges::none_of(row, [](float p) { return std::isnan(p); });
      text += ',' + (is_known ? field(classes[std::ranges::max_element(row) - row.begin()]) : "");
    }
    const bool is_readable = DatasetImpl::of(data).reader->is_readable(sample);
    for (const float value : row) text += is_readable ? fmt::format(",{}", value) : ",";
    text += '\n';
    if (text.size() >= kPiece) file.write(std::exchange(text, {}));
  }
  file.write(text);
  file.commit();
}

}  // namespace surefit::cli
