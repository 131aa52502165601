# Defines LibIsal::LibIsal. Debian's package has no configuration file for CMake.
find_path(LibIsal_INCLUDE_DIR isa-l/crc.h)
find_library(LibIsal_LIBRARY isal)
mark_as_advanced(LibIsal_INCLUDE_DIR LibIsal_LIBRARY)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(LibIsal REQUIRED_VARS LibIsal_LIBRARY LibIsal_INCLUDE_DIR)

if(LibIsal_FOUND AND NOT TARGET LibIsal::LibIsal)
  add_library(LibIsal::LibIsal UNKNOWN IMPORTED GLOBAL)
  set_target_properties(LibIsal::LibIsal PROPERTIES IMPORTED_LOCATION ${LibIsal_LIBRARY}
                        INTERFACE_INCLUDE_DIRECTORIES ${LibIsal_INCLUDE_DIR})
endif()
