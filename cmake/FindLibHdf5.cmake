# Defines LibHdf5::LibHdf5, the serial C library.
#
# The static library is preferred. Debian's shared one has a driver for S3, and with it some thirty
# libraries for HTTP, TLS and Kerberos, which every program would load at every start. Debian's
# static library cannot go into a shared object, so turn the option off to build one.
option(SUREFIT_STATIC_HDF5 "Link HDF5 statically if it has a static library" ON)

find_path(LibHdf5_INCLUDE_DIR hdf5.h PATH_SUFFIXES hdf5/serial)
find_library(LibHdf5_SHARED NAMES hdf5_serial hdf5)
find_library(LibHdf5_STATIC NAMES libhdf5_serial.a libhdf5.a)
find_library(LibHdf5_SZIP sz)
mark_as_advanced(LibHdf5_INCLUDE_DIR LibHdf5_SHARED LibHdf5_STATIC LibHdf5_SZIP)

set(LibHdf5_LIBRARY ${LibHdf5_SHARED})
set(LibHdf5_NEEDS "")
if(SUREFIT_STATIC_HDF5 AND LibHdf5_STATIC)
  find_package(Threads REQUIRED)
  find_package(ZLIB REQUIRED)
  set(LibHdf5_LIBRARY ${LibHdf5_STATIC})
  set(LibHdf5_NEEDS $<$<BOOL:${LibHdf5_SZIP}>:${LibHdf5_SZIP}> ZLIB::ZLIB Threads::Threads
                    ${CMAKE_DL_LIBS} m)
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(LibHdf5 REQUIRED_VARS LibHdf5_LIBRARY LibHdf5_INCLUDE_DIR)

if(LibHdf5_FOUND AND NOT TARGET LibHdf5::LibHdf5)
  add_library(LibHdf5::LibHdf5 UNKNOWN IMPORTED GLOBAL)
  set_target_properties(LibHdf5::LibHdf5 PROPERTIES IMPORTED_LOCATION ${LibHdf5_LIBRARY}
                        INTERFACE_INCLUDE_DIRECTORIES ${LibHdf5_INCLUDE_DIR}
                        INTERFACE_LINK_LIBRARIES "${LibHdf5_NEEDS}")
endif()
