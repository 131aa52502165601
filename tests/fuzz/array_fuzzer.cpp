// .npy and IDX, whole and by rows.
// Seeds: tests/formats/files/*.npy tests/images/files/*.npy tests/images/files/*.idx

#include "data/records/array_rows.h"
#include "io/array.h"
#include "support.h"

void surefit::fuzzing::try_input(std::string_view bytes) {
  const std::string path = write_file("array", bytes);
  try {
    read_array(*open_file(path));
  } catch (const InputError&) {
    // Rows are checked by other code.
  }
  read_samples(open_npy({.path = path, .labelled = false}));
}
