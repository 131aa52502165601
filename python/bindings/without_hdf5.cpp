// Keras reads and writes its own weights, and a second HDF5 in the process could clash with the one
// that h5py brings. These definitions keep the linker from taking the engine's.

#include "core/errors.h"
#include "io/hdf5.h"

namespace surefit {

Datasets read_hdf5(std::string_view /*image*/, const std::string& name) {
  fail<Error>("{}: the Python package has no HDF5 of its own; load the file with Keras", name);
}

std::string write_hdf5(const std::vector<Hdf5Group>& /*groups*/) {
  fail<Error>("the Python package has no HDF5 of its own; save the model with Keras");
}

}  // namespace surefit
