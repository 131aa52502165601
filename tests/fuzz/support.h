#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "data/reader.h"
#include "surefit/error.h"

namespace surefit::fuzzing {

/// What each target defines. It may throw an InputError; anything else is a fault.
void try_input(std::string_view bytes);

/// Writes a file in a folder that lasts as long as the process, and returns its path.
std::string write_file(const std::string& name, std::string_view bytes);

/// Reads the first samples, each into buffers of exactly its size.
void read_samples(const OpenedReader& opened);

}  // namespace surefit::fuzzing

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);
