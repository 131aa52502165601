// Keras reads and writes its own weights, and a second HDF5 in the process could clash with the one
// that h5py brings. These definitions keep the linker from taking the engine's.

#include "core/errors.h"
#include "io/hdf5.h"

namespace surefit {
namespace {

[[noreturn]] void refuse_to_read(const std::string& name) {
  fail<Error>("{}: the Python package has no HDF5 of its own; load the file with Keras", name);
}

}  // namespace

Datasets read_hdf5(std::string_view /*image*/, const std::string& name) { refuse_to_read(name); }

std::map<std::string, std::string> read_hdf5_names(std::string_view /*image*/,
                                                   const std::string& name) {
  refuse_to_read(name);
}

std::string write_hdf5(const std::vector<Hdf5Group>& /*groups*/) {
  fail<Error>("the Python package has no HDF5 of its own; save the model with Keras");
}

}  // namespace surefit
