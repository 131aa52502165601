// TFRecord's framing, tf.Example, and learning an encoding from them.
// Seeds: tests/images/files/*.tfrecord*

#include <algorithm>

#include "data/records/tfrecords.h"
#include "io/bytes.h"
#include "io/tfrecord/framing.h"
#include "support.h"

namespace surefit::fuzzing {
namespace {

// Mutations would seldom get past the checksums.
std::string with_checksums_repaired(std::string_view bytes) {
  std::string records;
  while (bytes.size() >= kRecordHeaderBytes) {
    const std::string_view data =
        bytes.substr(kRecordHeaderBytes, load_number<std::uint16_t>(bytes.data()));
    records += frame_record(data);
    bytes.remove_prefix(std::min(bytes.size(), data.size() + kRecordFrameBytes));
  }
  return records;
}

}  // namespace

void try_input(std::string_view bytes) {
  const std::size_t choice = bytes.size();
  const DataOptions options{.standardize = choice % 2 == 0,
                            .on_bad_sample = static_cast<OnBadSample>(choice % 3)};
  const std::string records = choice % 5 == 0 ? std::string(bytes) : with_checksums_repaired(bytes);
  read_samples(open_tfrecords({write_file("records", records), options}));
}

}  // namespace surefit::fuzzing
