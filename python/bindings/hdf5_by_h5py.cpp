// A second HDF5 in the process could clash with the one that h5py brings. These definitions keep
// the linker from taking the engine's, and read weights through h5py instead.

#include <nanobind/stl/map.h>

#include "bindings.h"
#include "core/errors.h"
#include "io/hdf5.h"

namespace surefit {
namespace {

template <class Result>
Result call_hdf5_reader(const char* function, std::string_view image, const std::string& name) {
  namespace nb = nanobind;
  const python::WithGil gil;
  const nb::object reader = nb::module_::import_("surefit._hdf5").attr(function);
  return nb::cast<Result>(
      reader(nb::bytes(image.data(), image.size()), nb::bytes(name.data(), name.size())));
}

}  // namespace

Datasets read_hdf5(std::string_view image, const std::string& name) {
  return call_hdf5_reader<Datasets>("read_datasets", image, name);
}

std::map<std::string, std::string> read_hdf5_names(std::string_view image,
                                                   const std::string& name) {
  return call_hdf5_reader<std::map<std::string, std::string>>("read_names", image, name);
}

std::string write_hdf5(const std::vector<Hdf5Group>& /*groups*/) {
  fail<Error>("the Python package has no HDF5 of its own; save the model with Keras");
}

}  // namespace surefit
