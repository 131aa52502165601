# Defines LibUchardet::LibUchardet. Debian's package has no configuration file for CMake.
find_path(LibUchardet_INCLUDE_DIR uchardet/uchardet.h)
find_library(LibUchardet_LIBRARY uchardet)
mark_as_advanced(LibUchardet_INCLUDE_DIR LibUchardet_LIBRARY)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(LibUchardet REQUIRED_VARS LibUchardet_LIBRARY LibUchardet_INCLUDE_DIR)

if(LibUchardet_FOUND AND NOT TARGET LibUchardet::LibUchardet)
  add_library(LibUchardet::LibUchardet UNKNOWN IMPORTED GLOBAL)
  set_target_properties(LibUchardet::LibUchardet PROPERTIES IMPORTED_LOCATION ${LibUchardet_LIBRARY}
                        INTERFACE_INCLUDE_DIRECTORIES ${LibUchardet_INCLUDE_DIR})
endif()
