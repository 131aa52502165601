// CIFAR's records and its list of class names.
// Seeds: tests/images/files/expected.txt

#include "data/records/cifar.h"
#include "support.h"

// The input is the names, and again the records, padded to a whole number unless it is long.
void surefit::fuzzing::try_input(std::string_view bytes) {
  const bool hundred = bytes.size() % 2 == 0;
  std::string records(bytes);
  if (records.size() < 3000) records.resize(hundred ? 3074 : 3073);
  write_file(hundred ? "fine_label_names.txt" : "batches.meta.txt",
             bytes.substr(0, bytes.size() % 512));
  const DataOptions options{.on_bad_sample = static_cast<OnBadSample>(bytes.size() % 3),
                            .image = {.height = static_cast<std::int64_t>(bytes.size() % 5)}};
  read_samples(open_cifar({write_file(hundred ? "test.bin" : "test_batch.bin", records), options}));
}
