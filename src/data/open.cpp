#include "data/open.h"

#include <algorithm>
#include <filesystem>
#include <tuple>
#include <utility>

#include "data/array_set.h"
#include "data/dataset.h"
#include "data/layout.h"
#include "data/memory_budget.h"
#include "data/records/array_rows.h"
#include "data/rescaling.h"
#include "data/samples.h"
#include "data/standardized_arrays.h"
#include "io/zip.h"

namespace surefit {
namespace {

namespace fs = std::filesystem;

Dataset open_set(const Located& set, const OpenRequest& request, bool labelled = true) {
  const SharedEncoding encoding = amended(request.encoding, request.stated, set.format);
  DatasetImpl data =
      DatasetImpl::make(set.open({set.path, request.options, encoding, labelled}), set.path);
  data.format = set.format;
  if (!encoding)
    data.learnt = request.options.standardize ? Learnt::Standardization : Learnt::Means;
  return std::move(data).handle();
}

OpenRequest with_encoding(OpenRequest request, SharedEncoding encoding) {
  if (encoding) request.encoding = std::move(encoding);
  return request;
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

/// Arrays are taken as they are, unless they are to be standardized.
Dataset scaled_as_asked(const Dataset& arrays, const OpenRequest& request) {
  const SharedEncoding& given = request.encoding;
  if (given ? given->is_of_arrays() : request.options.standardize)
    return standardized_arrays(arrays, given);
  if (!given || std::ranges::none_of(given->columns, &ColumnEncoding::is_scaled)) return arrays;
  DatasetImpl data = DatasetImpl::of(arrays);
  data.findings.push_back(
      {.id = "encoding-unused",
       .severity = Severity::Warning,
       .message =
           fmt::format("{}: the arrays are read as they are, though the model was trained on "
                       "standardized columns",
                       data.name),
       .fix = "unless they are standardized alike, give the samples in the training set's format"});
  return std::move(data).handle();
}

Dataset open_chosen_arrays(OpenRequest request, bool labelled) {
  const std::string& path = request.path;
  if (std::error_code error; !labelled && !fs::is_directory(path, error) &&
                             (!is_zip(path) || zip_members(path).size() == 1)) {
    return scaled_as_asked(is_large_npy(path) ? mapped(path, "") : in_memory(load_inputs(path)),
                           request);
  }
  const ArraySet set(path, labelled);
  const Split split = set.has(Split::Test) ? Split::Test : Split::Train;
  if (!request.encoding && request.options.standardize && split == Split::Test &&
      set.has(Split::Train)) {
    request.encoding =
        scaled_as_asked(open_arrays(path, set, Split::Train, false), request).encoding();
  }
  return scaled_as_asked(open_arrays(path, set, split, labelled), request);
}

Dataset open_chosen(OpenRequest request, bool labelled) {
  const std::string& path = request.path;
  std::error_code error;
  if (holds_arrays(path) ||
      (!request.encoding && !fs::is_directory(path, error) && !fs::is_regular_file(path, error))) {
    return open_chosen_arrays(request, labelled);
  }
  const std::map<Role, Located> sets = locate_sets(path, false, labelled);
  if (!request.encoding && sets.size() > 1 && sets.contains(Role::Train)) {
    request.encoding = open_set(sets.at(Role::Train), request).encoding();
  }
  return open_set(sets.rbegin()->second, request, labelled);
}

const Located& training_set(const std::map<Role, Located>& sets, const std::string& path) {
  if (!sets.contains(Role::Train)) {
    fail("{}: holds no training set, only {}", path, sets.begin()->second.path);
  }
  return sets.at(Role::Train);
}

/// Whether a set that cannot be read with labels has none, rather than wrong ones: its inputs can
/// be read, but no classes can be learnt from it either.
bool lacks_labels(const Located& set, const OpenRequest& request) {
  const auto opens = [&](const OpenRequest& trial, bool labelled) {
    try {
      open_set(set, trial, labelled);
      return true;
    } catch (const InputError&) {
      return false;
    }
  };
  OpenRequest anew{.path = set.path, .options = request.options};
  anew.options.validation_split = 0;
  anew.options.label = request.encoding->label;
  anew.options.more_labels = request.encoding->more_labels;
  anew.options.on_bad_sample = OnBadSample::Skip;
  return opens(request, false) && !opens(anew, true);
}

/// Contests publish test sets without labels. Such a one is passed over, with a finding.
std::optional<Dataset> open_beside(DatasetImpl& train, const Located& set, OpenRequest request) {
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

DataSplits open_file_splits(const OpenRequest& request, bool with_test) {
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

/// For the ways to open one set.
Dataset obeyed(const OpenRequest& request, const Dataset& data) {
  if (request.stated.options.validation_split != 0)
    fail("{}: validation_split makes two sets, so only open_splits takes it", request.path);
  require_obeyed(request.stated, {data}, request.encoding);
  return data;
}

}  // namespace

Dataset open_training_set(const OpenRequest& request) {
  const std::string& path = request.path;
  if (!holds_arrays(path))
    return obeyed(request, open_set(training_set(locate_sets(path, false), path), request));
  const ArraySet set(path);
  set.require_training_set();
  return obeyed(request, scaled_as_asked(open_arrays(path, set, Split::Train, true), request));
}

DataSplits open_all_sets(const OpenRequest& request, const std::string& test_path) {
  const bool has_arrays = holds_arrays(request.path);
  DataSplits splits = has_arrays ? open_array_splits(request.path, test_path)
                                 : open_file_splits(request, test_path.empty());
  if (has_arrays) splits.train = scaled_as_asked(splits.train, request);
  OpenRequest for_test = with_encoding(request, splits.train.encoding());
  for_test.path = test_path;
  if (has_arrays && splits.test) splits.test = scaled_as_asked(*splits.test, for_test);
  if (!test_path.empty() && !splits.test) splits.test = open_chosen(for_test, true);

  std::vector<Dataset> sets{splits.train};
  if (splits.validation) sets.push_back(*splits.validation);
  if (splits.test) sets.push_back(*splits.test);
  require_obeyed(request.stated, sets, request.encoding);
  if (const double fraction = request.stated.options.validation_split; fraction != 0) {
    std::tie(splits.train, splits.validation) = splits.train.split(fraction);
    if (splits.test) splits.test = scaled_to_match(*splits.test, splits.train.encoding());
  }
  return splits;
}

Dataset open_test_set(const OpenRequest& request) {
  return obeyed(request, open_chosen(request, true));
}

Dataset open_input_set(const OpenRequest& request) {
  return obeyed(request, open_chosen(request, false));
}

Dataset Dataset::open(const std::string& path, const DataOptions& options,
                      const SharedEncoding& encoding) {
  return open_training_set({path, options, StatedOptions::of(options), encoding});
}

DataSplits Dataset::open_splits(const std::string& path, const DataOptions& options,
                                const SharedEncoding& encoding, const std::string& test_path) {
  return open_all_sets({path, options, StatedOptions::of(options), encoding}, test_path);
}

Dataset Dataset::open_test(const std::string& path, const SharedEncoding& encoding,
                           const DataOptions& options) {
  return open_test_set({path, options, StatedOptions::of(options), encoding});
}

Dataset Dataset::open_inputs(const std::string& path, const SharedEncoding& encoding,
                             const DataOptions& options) {
  return open_input_set({path, options, StatedOptions::of(options), encoding});
}

}  // namespace surefit
