#include "predictions.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "core/dtypes.h"
#include "core/errors.h"
#include "core/tensor_impl.h"
#include "data/dataset.h"
#include "data/length_buckets.h"
#include "data/subset_reader.h"
#include "io/array.h"
#include "io/atomic_file.h"
#include "models/predictor/outputs.h"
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

std::string header_line(const Dataset& data, const Predictions& predictions, std::size_t width) {
  std::string text = "sample";
  for (const auto& [name, id] : data.ids(0)) text += ',' + field(name);
  if (!predictions.classes.empty()) text += ",class";
  for (std::size_t i = 0; i < width; ++i) {
    text += ',' + (predictions.columns.empty() ? fmt::format("output_{}", i)
                                               : field(predictions.columns[i]));
  }
  return text + '\n';
}

/// Adds the rows of `data` to a CSV file, below a header if they are the first.
void write_csv_rows(AtomicFile& file, const Dataset& data, const Predictions& predictions,
                    bool are_first) {
  const std::vector<float> values = predictions.values.to_vector<float>();
  const std::size_t width = values.size() / data.size();

  std::string text = are_first ? header_line(data, predictions, width) : "";
  constexpr std::size_t kPiece = std::size_t{256} << 10;
  for (std::int64_t sample = 0; sample < data.size(); ++sample) {
    text += field(data.origin(sample));
    for (const auto& [name, id] : data.ids(sample)) text += ',' + field(id);
    if (!predictions.classes.empty()) text += ',' + field(predictions.classes[sample]);
    const bool is_readable = DatasetImpl::of(data).reader->is_readable(sample);
    for (const float value : std::span(values).subspan(sample * width, width))
      text += is_readable ? fmt::format(",{}", value) : ",";
    text += '\n';
    if (text.size() >= kPiece) file.write(std::exchange(text, {}));
  }
  file.write(text);
}

/// A part holds whole batches, so that each sample is in the batch that one pass would put it in.
/// Batches by length take their samples from all over the data, which therefore stays whole.
std::int64_t samples_in_a_part(const DatasetImpl& data, std::int64_t classes,
                               std::int64_t batch_size) {
  constexpr std::int64_t kScoresInAPart = 1 << 20;
  check_batch_size(batch_size);
  if (classes == 0 || !data.is_of_files() || is_bucketed(data)) return data.size();
  return std::max<std::int64_t>(kScoresInAPart / classes / batch_size, 1) * batch_size;
}

Dataset part_of(const Dataset& data, std::int64_t first, std::int64_t count) {
  if (count == data.size()) return data;
  std::vector<std::int32_t> samples(count);
  std::iota(samples.begin(), samples.end(), static_cast<std::int32_t>(first));
  const DatasetImpl& whole = DatasetImpl::of(data);
  return whole.with_reader(std::make_shared<SubsetReader>(whole.held_reader(), std::move(samples)))
      .handle();
}

}  // namespace

TensorType write_predictions(const std::string& path, const Model& model, const Dataset& data,
                             std::int64_t batch_size, const PredictPart& predict) {
  const std::vector<std::string> classes = model.class_names();
  const std::int64_t most =
      samples_in_a_part(DatasetImpl::of(data), std::ssize(classes), batch_size);
  const bool has_blanks = !data.unreadable().empty();
  AtomicFile file(path);
  TensorType type;
  for (std::int64_t first = 0; first < data.size(); first += most) {
    const Dataset part = part_of(data, first, std::min(most, data.size() - first));
    Tensor outputs = predict(part, first);
    // A blank is NaN, and every part must have the dtype of those that hold one.
    if (has_blanks && !is_floating(outputs.dtype())) outputs = cast(outputs, DType::Float32);
    type = type_of(outputs);
    if (!path.ends_with(".csv")) {
      write_npy_rows(file, outputs, first, data.size());
    } else if (const Predictions predictions = interpret_outputs(model, outputs);
               DatasetImpl::of(data).is_of_files() || !predictions.classes.empty()) {
      write_csv_rows(file, part, predictions, first == 0);
    } else {
      write_csv(path, outputs);
      return type;
    }
  }
  file.commit();
  type.shape[0] = data.size();
  return type;
}

}  // namespace surefit::cli
