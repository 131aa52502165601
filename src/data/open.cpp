// Dataset's ways to open a path.

#include <filesystem>
#include <utility>

#include "data/array_set.h"
#include "data/dataset.h"
#include "data/layout.h"
#include "data/memory_budget.h"
#include "data/records/array_rows.h"
#include "data/samples.h"

namespace surefit {
namespace {

namespace fs = std::filesystem;

Dataset open_set(const Located& set, ReadRequest request) {
  request.path = set.path;
  return DatasetImpl::make(set.open(request), set.path).handle();
}

Dataset in_memory(const ChosenSamples& chosen) {
  return DatasetImpl::make(chosen.samples, chosen.source).handle();
}

bool is_large_npy(const std::string& path) {
  std::error_code error;
  return fs::is_regular_file(path, error) && is_npy(path) &&
         fs::file_size(path, error) > memory_budget();
}

Dataset mapped(const std::string& inputs, const std::string& labels) {
  OpenedReader opened = open_npy({.path = inputs, .labelled = !labels.empty()}, labels);
  opened.encoding = nullptr;
  return DatasetImpl::make(std::move(opened), inputs).handle();
}

/// Arrays are read whole, unless they are .npy files too large for that.
Dataset open_arrays(const std::string& path, const ArraySet& set, Split split, bool labelled) {
  const std::string inputs = fs::path(path) / set.name(split, Part::Inputs);
  if (!is_large_npy(inputs)) return in_memory(load_split(set, split, labelled));
  return mapped(inputs, labelled ? fs::path(path) / set.name(split, Part::Labels) : "");
}

Dataset open_chosen(ReadRequest request) {
  const std::string& path = request.path;
  std::error_code error;
  if (holds_arrays(path) ||
      (!request.encoding && !fs::is_directory(path, error) && !fs::is_regular_file(path, error))) {
    if (!request.labelled && !fs::is_directory(path, error)) {
      return is_large_npy(path) ? mapped(path, "") : in_memory(load_inputs(path));
    }
    const ArraySet set(path, request.labelled);
    return open_arrays(path, set, set.has(Split::Test) ? Split::Test : Split::Train,
                       request.labelled);
  }
  const std::map<Role, Located> sets = locate_sets(path, false);
  if (!request.encoding && sets.size() > 1 && sets.contains(Role::Train)) {
    request.encoding = open_set(sets.at(Role::Train), {path, request.options}).encoding();
  }
  return open_set(sets.rbegin()->second, request);
}

const Located& training_set(const std::map<Role, Located>& sets, const std::string& path) {
  if (!sets.contains(Role::Train)) {
    fail("{}: holds no training set, only {}", path, sets.begin()->second.path);
  }
  return sets.at(Role::Train);
}

/// Whether a set that cannot be read with labels has none, rather than wrong ones: its inputs can
/// be read, but no classes can be learnt from it either.
bool lacks_labels(const Located& set, const ReadRequest& request) {
  const auto opens = [&](const ReadRequest& trial) {
    try {
      open_set(set, trial);
      return true;
    } catch (const InputError&) {
      return false;
    }
  };
  ReadRequest anew{.path = set.path, .options = request.options};
  anew.options.label = request.encoding->label;
  anew.options.on_bad_sample = OnBadSample::Skip;
  return opens({set.path, request.options, request.encoding, false}) && !opens(anew);
}

/// Contests publish test sets without labels. Such a one is passed over, with a finding.
std::optional<Dataset> open_beside(DatasetImpl& train, const Located& set, ReadRequest request) {
  request.encoding = train.encoding;
  try {
    return open_set(set, request);
  } catch (const InputError& error) {
    if (!lacks_labels(set, request)) throw;
    train.findings.push_back(
        {.id = "set-without-labels",
         .severity = Severity::Warning,
         .message = fmt::format("{} is not used, as its labels cannot be read: {}", set.path,
                                error.what()),
         .fix = "if it has none, run predict on it after training"});
    return std::nullopt;
  }
}

DataSplits open_file_splits(const ReadRequest& request, bool with_test) {
  const std::map<Role, Located> sets = locate_sets(request.path, true);
  DatasetImpl train = DatasetImpl::of(open_set(training_set(sets, request.path), request));
  const auto beside = [&](Role role) {
    return sets.contains(role) ? open_beside(train, sets.at(role), request) : std::nullopt;
  };
  std::optional<Dataset> validation = beside(Role::Validation);
  std::optional<Dataset> test = with_test ? beside(Role::Test) : std::nullopt;
  return {std::move(train).handle(), std::move(validation), std::move(test)};
}

/// It may leave the test set at `test_path` to the caller.
DataSplits open_array_splits(const std::string& path, const std::string& test_path) {
  const ArraySet set(path);
  set.require_training_set();
  if (!is_large_npy(fs::path(path) / set.name(Split::Train, Part::Inputs)) &&
      (test_path.empty() || holds_arrays(test_path))) {
    const DataSet arrays = load_data(path, test_path);  // Decompresses all four at once.
    DataSplits splits{in_memory({arrays.train, path})};
    if (arrays.test) splits.test = in_memory({*arrays.test, test_path.empty() ? path : test_path});
    return splits;
  }
  DataSplits splits{open_arrays(path, set, Split::Train, true)};
  if (test_path.empty() && set.has(Split::Test))
    splits.test = open_arrays(path, set, Split::Test, true);
  return splits;
}

}  // namespace

Dataset Dataset::open(const std::string& path, const DataOptions& options,
                      const SharedEncoding& encoding) {
  if (!holds_arrays(path)) {
    return open_set(training_set(locate_sets(path, false), path), {path, options, encoding});
  }
  const ArraySet set(path);
  set.require_training_set();
  return open_arrays(path, set, Split::Train, true);
}

DataSplits Dataset::open_splits(const std::string& path, const DataOptions& options,
                                const SharedEncoding& encoding, const std::string& test_path) {
  DataSplits splits = holds_arrays(path)
                          ? open_array_splits(path, test_path)
                          : open_file_splits({path, options, encoding}, test_path.empty());
  if (!test_path.empty() && !splits.test) {
    const SharedEncoding& learnt = splits.train.encoding();
    splits.test = open_test(test_path, learnt ? learnt : encoding, options);
  }
  return splits;
}

Dataset Dataset::open_test(const std::string& path, const SharedEncoding& encoding,
                           const DataOptions& options) {
  return open_chosen({path, options, encoding});
}

Dataset Dataset::open_inputs(const std::string& path, const SharedEncoding& encoding,
                             const DataOptions& options) {
  return open_chosen({path, options, encoding, false});
}

}  // namespace surefit
