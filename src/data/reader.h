#pragma once

// What each format gives to the pipeline.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/shape.h"
#include "data/moments.h"
#include "io/encoding.h"
#include "surefit/finding.h"

namespace surefit {

class ConvertedTable;

/// The names of columns, each with one row's cell.
using NamedCells = std::vector<std::pair<std::string, std::string>>;

/// Samples that can be read in any order, by any number of threads at once. Its memory grows with
/// their number by an index alone. Labelled samples that are skipped are not among them.
class Reader {
 public:
  virtual ~Reader() = default;

  virtual std::int64_t size() const = 0;
  /// Of one sample: its input, and then its label if it has one. A class is an int32 scalar.
  virtual std::vector<TensorType> types() const = 0;
  /// Writes the sample's arrays. An InputError names the file and the row.
  virtual void read(std::int64_t sample, std::span<std::byte* const> arrays) const = 0;
  /// Where the sample came from, as `predict` lists it: a path within the folder, or a row number.
  virtual std::string origin(std::int64_t sample) const = 0;
  /// The sample's class, if the index knows it. That spares a stratified split from reading it.
  virtual std::optional<std::int32_t> known_class(std::int64_t /*sample*/) const { return {}; }
  /// False for a sample without a label that is there only to keep the others in their places. Its
  /// input is a stand-in, and nothing may be predicted from it.
  virtual bool is_readable(std::int64_t /*sample*/) const { return true; }
  /// As `Dataset::ids`.
  virtual NamedCells ids(std::int64_t /*sample*/) const { return {}; }
  /// The sample's date in the `time_column` of the OpenedReader, if that names one.
  virtual double time(std::int64_t /*sample*/) const { return 0; }

  /// Adds the sample's numbers, as the file has them, to the moments of the Encoding's columns.
  virtual void add_numbers(std::int64_t /*sample*/, std::span<Moments> /*columns*/) const {}
  /// The same samples by an Encoding that differs only in its means, shifts, scales and pixel
  /// rules. Null if they do not depend on those.
  virtual std::shared_ptr<const Reader> rescaled(const Encoding& /*encoding*/) const { return {}; }
};

enum class Format { Table, TextFolder, ImageFolder, Cifar, TfRecord, Arrays };

struct ReadRequest {
  std::string path;
  DataOptions options{};
  /// To read by. Without one it is learnt from this data.
  std::shared_ptr<const Encoding> encoding{};
  /// If false, labels are not read and need not be there.
  bool labelled = true;
  /// The table to read in place of the file, if that is not CSV or there is none.
  std::shared_ptr<const ConvertedTable> converted{};

  /// For formats other than tables, to which `OnBadSample::Auto` is `Fail`.
  ReadRequest without_auto() const {
    ReadRequest copy = *this;
    if (options.on_bad_sample == OnBadSample::Auto) copy.options.on_bad_sample = OnBadSample::Fail;
    return copy;
  }
};

struct OpenedReader {
  std::shared_ptr<const Reader> reader;
  std::shared_ptr<const Encoding> encoding;
  /// What was skipped, filled or assumed, such as stray files or a title above the header.
  std::vector<Finding> findings{};
  /// The column of dates in whose order the rows are, if a split is to hold out the latest.
  std::string time_column{};
};

}  // namespace surefit
