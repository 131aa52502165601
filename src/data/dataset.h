#pragma once

// The inside of a Dataset, and the ways to read it.

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "data/batching.h"
#include "data/reader.h"
#include "data/rows.h"
#include "data/worker_pool.h"
#include "surefit/dataset.h"

namespace surefit {

/// The rows of CPU tensors. Their origins are those of `source`, or else their numbers from 1.
std::shared_ptr<const Reader> make_memory_reader(Tensors arrays,
                                                 std::shared_ptr<const Reader> source = {});

/// Which of its Encoding's numbers a data set learnt from its own samples.
enum class Learnt { Nothing, Means, Standardization };

struct DatasetImpl {
  static const DatasetImpl& of(const Dataset& dataset) { return *dataset.impl_; }
  /// `name` is what messages call the data. Throws unless it has from 1 to 2^31 - 1 samples.
  static DatasetImpl make(OpenedReader opened, std::string name);
  static DatasetImpl make(const Samples& samples, std::string name);
  Dataset handle() &&;

  std::int64_t size() const { return reader->size(); }
  bool labelled() const { return types.size() > 1; }
  bool is_of_files() const { return encoding && !encoding->is_of_arrays(); }
  /// Of all the samples as whole rows, before the map.
  std::uint64_t bytes() const;

  /// The samples before the map, if they are in memory. Their inputs may be sparse.
  Rows held_rows() const;
  /// The same, but empty unless they are whole rows.
  Tensors held() const;
  /// Reads the samples before the map from memory if they are there, and is `reader` otherwise.
  std::shared_ptr<const Reader> held_reader() const;
  /// Decodes them unless they are held already, and holds them from then on. None if the data set
  /// is to be streamed, or is larger than the budget.
  Rows hold(const Poll& poll = {}) const;
  /// The first `count` samples, mapped.
  Tensors read_first(std::int64_t count, const Poll& poll = {}) const;
  /// About a megabyte of them, or all if `held` has them, to try a model on.
  Samples probe() const;

  /// For a model. It may group the samples by length: see data/length_buckets.h.
  std::shared_ptr<BatchSource> source(const Batching& batching) const;
  /// Whole samples, in the order that `batching` says.
  std::shared_ptr<BatchSource> plain_source(const Batching& batching) const;
  /// One epoch, as `Dataset::batches` takes it.
  std::shared_ptr<Prefetcher> prefetcher(std::int64_t epoch) const;

  /// The same settings over other samples.
  DatasetImpl with_reader(std::shared_ptr<const Reader> other) const;
  Dataset cached(const Poll& poll) const;
  std::pair<Dataset, Dataset> split(double fraction, std::uint64_t seed, const Poll& poll) const;

  std::shared_ptr<const Reader> reader;
  SharedEncoding encoding;  ///< Null for arrays, unless they are standardized.
  std::vector<Finding> findings;
  std::string name;
  Dataset::Map map{};
  std::vector<TensorType> types{};  ///< Of a sample after the map.
  std::optional<std::uint64_t> shuffle_seed{};
  std::optional<std::int64_t> batch_size{};
  std::int64_t prefetch = 4;
  bool streamed = false;
  bool mapped = false;              ///< Stays true when a cache takes the place of `map`.
  bool is_mapped_in_cache = false;  ///< Whether the reader's samples have been through a map.
  Format format = Format::Arrays;
  Learnt learnt = Learnt::Nothing;
  std::string time_column{};  ///< If it is not empty, `split` holds out the latest samples by it.

  /// Shared by the data sets that have the same reader, so that it is decoded once.
  struct Held {
    std::mutex mutex;
    Rows rows;
    std::vector<std::int32_t> buckets;
  };
  std::shared_ptr<Held> memory = std::make_shared<Held>();
};

/// `y` is not defined if there is one array.
Samples samples_of(const Tensors& arrays);

/// Of the first text column.
std::vector<std::string> vocabulary_of(const Encoding& encoding);

/// `outputs`, which has a row for each sample, with NaN in those of the samples that are
/// unreadable.
Tensor blank_unreadable(const Dataset& data, const Tensor& outputs);

}  // namespace surefit
