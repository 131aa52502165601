// Gzip: the bytes as a file, and as the contents of a file of several members.
// Seeds: tests/images/files/*.gz tests/formats/files/*.npy

#include <zlib.h>

#include <stdexcept>

#include "io/stream.h"
#include "support.h"

namespace surefit::fuzzing {
namespace {

/// Stored, so that a few repeats of the input cross the end of the reader's buffer.
void append_member(const std::string& path, std::string_view contents) {
  gzFile file = gzopen(path.c_str(), "ab0");
  gzwrite(file, contents.data(), contents.size());
  if (gzclose(file) != Z_OK) throw std::runtime_error("cannot write " + path);
}

std::string read_in_pieces(const std::string& path, std::size_t size) {
  const auto stream = open_file(path);
  std::string all;
  std::string piece(size, '\0');
  while (const std::size_t count = stream->read_up_to(piece.data(), size))
    all.append(piece, 0, count);
  return all;
}

}  // namespace

void try_input(std::string_view bytes) {
  const std::string members = write_file("members.gz", "");
  std::string expected;
  for (std::size_t i = 0; i < bytes.size() % 17; ++i) {
    append_member(members, bytes);
    expected += bytes;
  }
  try {
    if (read_in_pieces(members, 1 + bytes.size() * 31 % 100'000) != expected)
      throw std::logic_error("the contents changed");
  } catch (const InputError& error) {
    throw std::logic_error(error.what());
  }
  read_in_pieces(write_file("file", bytes), 1 + bytes.size() % 1000);
}

}  // namespace surefit::fuzzing
