#pragma once

// Data sets that are read from files, on native threads. See docs/data.md.

#include <cstdint>
#include <functional>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "surefit/data.h"
#include "surefit/data_options.h"
#include "surefit/finding.h"

namespace surefit {

/// What was learnt from a training set: class names, columns, categories, vocabulary and
/// normalisation. `fit` gives it to the model, whose file keeps it. Arrays have none, unless they
/// are standardized.
struct Encoding;
using SharedEncoding = std::shared_ptr<const Encoding>;

struct DatasetImpl;
struct DataSplits;
class Prefetcher;

/// One epoch's batches, as CPU tensors, which other threads make ahead of the loop.
class Batches {
 public:
  class Iterator {
   public:
    const Samples& operator*() const { return batch_.value(); }
    void operator++() { batch_ = owner_->next(); }
    bool operator==(std::default_sentinel_t /*end*/) const { return !batch_; }

   private:
    friend class Batches;
    explicit Iterator(Batches* owner) : owner_(owner), batch_(owner->next()) {}

    Batches* owner_;
    std::optional<Samples> batch_;
  };

  /// Empty after the last. Throws what a reader or a map threw, in its batch's turn.
  std::optional<Samples> next();
  Iterator begin() { return Iterator(this); }
  static std::default_sentinel_t end() { return {}; }

 private:
  friend class Dataset;
  explicit Batches(std::shared_ptr<Prefetcher> prefetcher) : prefetcher_(std::move(prefetcher)) {}

  std::shared_ptr<Prefetcher> prefetcher_;
};

/// Samples, and how to take them. It never changes, and copies are cheap. Whatever the order of the
/// calls, samples are shuffled, then mapped, then batched.
class Dataset {
 public:
  /// Takes one sample, without a batch axis, and gives one whose shapes and dtypes never vary.
  /// Several threads call it at once. `seed` depends only on the sample, the epoch and the
  /// shuffle's seed: draw any random numbers from it.
  using Map = std::function<Samples(const Samples& sample, std::uint64_t seed)>;

  /// The training set at `path`, whose format is detected. Without an `encoding`, one is learnt.
  static Dataset open(const std::string& path, const DataOptions& options = {},
                      const SharedEncoding& encoding = {});
  /// The same, with any validation and test sets beside it, read by the training set's Encoding.
  /// If `test_path` is given, the test set is what `open_test` finds there.
  static DataSplits open_splits(const std::string& path, const DataOptions& options = {},
                                const SharedEncoding& encoding = {},
                                const std::string& test_path = "");
  /// The test set at `path` or, if there is none, its validation set or else its training set.
  static Dataset open_test(const std::string& path, const SharedEncoding& encoding,
                           const DataOptions& options = {});
  /// The same without labels, which need not be there: also loose files, or a single one.
  static Dataset open_inputs(const std::string& path, const SharedEncoding& encoding,
                             const DataOptions& options = {});
  /// The rows of tensors. `y` may be left out.
  static Dataset from(const Tensor& x, const Tensor& y = {});

  /// Gives each epoch an order of its own, which depends on nothing else but the seed.
  [[nodiscard]] Dataset shuffle(std::uint64_t seed) const;
  /// The function runs anew in each epoch, unless `cache` follows. It is not saved with a model.
  [[nodiscard]] Dataset map(Map function) const;
  /// Overrides the batch size of `fit`, `evaluate` and `predict`. The last batch may be shorter.
  [[nodiscard]] Dataset batch(std::int64_t size) const;
  /// Reads and maps every sample now, and keeps the results in memory.
  [[nodiscard]] Dataset cache() const;
  /// Makes `fit` read the files in each epoch, even if it could keep their samples in memory.
  [[nodiscard]] Dataset stream() const;
  /// How many batches `batches` and `predict` keep ready. By default 4.
  [[nodiscard]] Dataset prefetch(std::int64_t count) const;
  /// The samples that are kept, and `fraction` of them that are held out: the last rows of arrays,
  /// the latest of a table in time order, and of other data a random sample with the same share of
  /// each class. If this data set learnt its Encoding, both parts get one with the means and the
  /// standardization of the kept samples.
  [[nodiscard]] std::pair<Dataset, Dataset> split(double fraction, std::uint64_t seed = 0) const;

  /// `for (const Samples& batch : data.batches(epoch))`. By default they hold 32 samples.
  Batches batches(std::int64_t epoch = 0) const;

  /// The number of samples.
  std::int64_t size() const;
  /// Of one sample's input.
  const Shape& input_shape() const;
  /// A path within the folder, or a row's number.
  std::string origin(std::int64_t sample) const;
  /// Of `open_inputs`: the names of a table's `id_columns`, each with the sample's cell.
  std::vector<std::pair<std::string, std::string>> ids(std::int64_t sample) const;
  /// Of `open_inputs`: the samples that are empty or cannot be read, in rising order. They hold
  /// stand-ins, so that the others keep their places, and `predict` gives NaN for them.
  std::vector<std::int64_t> unreadable() const;
  /// By class number. Empty if the labels are not named classes.
  std::vector<std::string> class_names() const;
  /// Of the first text column. Token i has the id i + 2.
  std::vector<std::string> vocabulary() const;
  const SharedEncoding& encoding() const;
  /// What the reader skipped, filled or assumed. `fit` reports these too.
  const std::vector<Finding>& findings() const;

 private:
  friend struct DatasetImpl;
  explicit Dataset(std::shared_ptr<const DatasetImpl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const DatasetImpl> impl_;
};

struct DataSplits {
  Dataset train;
  std::optional<Dataset> validation{};
  std::optional<Dataset> test{};
};

}  // namespace surefit
