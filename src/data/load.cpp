#include <filesystem>
#include <future>

#include "data/array_set.h"
#include "data/samples.h"
#include "io/array.h"
#include "io/zip.h"
#include "surefit/data.h"

namespace surefit {
namespace {

// An array on its way from a file. Each has a thread, as decompression is most of start-up time.
class PendingArray {
 public:
  explicit PendingArray(std::unique_ptr<InputStream> stream)
      : stream_(std::move(stream)),
        array_(std::async(std::launch::async, read_array, std::ref(*stream_))) {}

  const std::string& name() const { return stream_->name(); }

  Tensor wait() {
    Tensor array = array_.get();
    if (array.rank() == 0 || array.size() == 0) {
      fail("{}: expected samples along the first axis, got an array of shape {}", name(),
           to_string(array.shape()));
    }
    return array;
  }

 private:
  std::unique_ptr<InputStream> stream_;
  std::future<Tensor> array_;  // Its destructor waits, so the stream outlives the thread.
};

struct PendingSamples {
  PendingSamples(const ArraySet& set, Split split)
      : x(set.open(split, Part::Inputs)), y(set.open(split, Part::Labels)) {}

  Samples wait() {
    Samples samples{x.wait(), y.wait()};
    if (samples.x.dim(0) != samples.y.dim(0)) {
      fail("{}: expected a label for each of the {} samples in {}, got {}", y.name(),
           samples.x.dim(0), x.name(), samples.y.dim(0));
    }
    return samples;
  }

  PendingArray x;
  PendingArray y;
};

void require_same_samples(const Tensor& train, const Tensor& test, const std::string& test_name) {
  const Shape expected(train.shape().begin() + 1, train.shape().end());
  const Shape found(test.shape().begin() + 1, test.shape().end());
  if (found != expected) {
    fail("{}: expected samples of shape {}, as in the training set, got {}", test_name,
         to_string(expected), to_string(found));
  }
}

Split split_to_test(const ArraySet& set) {
  return set.has(Split::Test) ? Split::Test : Split::Train;
}

std::unique_ptr<InputStream> open_inputs(const std::string& path) {
  std::error_code error;
  if (is_zip(path)) {
    const std::vector<std::string> members = zip_members(path);
    if (members.size() == 1) return open_zip_member(path, members[0]);
  } else if (!std::filesystem::is_directory(path, error)) {
    return open_file(path);
  }
  const ArraySet set(path, false);
  return set.open(split_to_test(set), Part::Inputs);
}

}  // namespace

DataSet load_data(const std::string& path, const std::string& test_path) {
  const ArraySet set(path);
  set.require_training_set();
  const ArraySet test_set = test_path.empty() ? set : ArraySet(test_path);

  PendingSamples train(set, Split::Train);
  if (test_path.empty() && !set.has(Split::Test)) return {train.wait(), std::nullopt};
  PendingSamples test(test_set, split_to_test(test_set));
  DataSet data{train.wait(), test.wait()};
  require_same_samples(data.train.x, data.test->x, test.x.name());
  return data;
}

ChosenSamples load_split(const ArraySet& set, Split split, bool labelled) {
  if (!labelled) {
    PendingArray pending(set.open(split, Part::Inputs));
    return {{pending.wait(), {}}, pending.name()};
  }
  PendingSamples pending(set, split);
  return {pending.wait(), pending.x.name()};
}

ChosenSamples load_inputs(const std::string& path) {
  PendingArray pending(open_inputs(path));
  return {{pending.wait(), {}}, pending.name()};
}

Tensor load_array(const std::string& path) { return read_array(*open_file(path)); }

}  // namespace surefit
