#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/errors.h"
#include "data/reader.h"
#include "io/random_access_file.h"
#include "io/tfrecord/framing.h"

namespace surefit {

/// The records of some TFRecord files, in any order and for any number of threads, at 8 bytes for
/// each. Gzipped files are unpacked into one temporary file.
class Shards {
 public:
  /// Past a damaged length, or a cut, no record can be found. That is an error, unless bad samples
  /// are skipped.
  Shards(const std::vector<std::string>& paths, OnBadSample on_bad_sample,
         std::vector<Finding>& findings);

  std::int64_t size() const { return firsts_.back(); }
  /// The file's name and the record's number in it, from 1.
  std::string origin(std::int64_t record) const;

  /// Calls `use` with the record's data once its checksums match. Errors are given its place.
  template <class Use>
  auto with_record(std::int64_t record, const Use& use) const {
    const std::string bytes = read(record);
    try {
      return use(record_data(bytes));
    } catch (const InputError& error) {
      fail("{}: {}", location(record), error.what());
    }
  }

 private:
  struct Shard {
    std::string path;
    std::shared_ptr<const RandomAccessFile> file;  // Null if it is opened for each read.
    FileStamp stamp = 0;
    std::vector<std::uint64_t> starts;  // Of each record, and then the end.
  };

  static void find_records(Shard& shard, OnBadSample on_bad_sample, std::vector<Finding>& findings);
  std::pair<const Shard&, std::int64_t> locate(std::int64_t record) const;
  std::string read(std::int64_t record) const;
  std::string location(std::int64_t record) const;

  std::vector<Shard> shards_;
  Ints firsts_{0};  // Each shard's first record, and then their number.
};

}  // namespace surefit
