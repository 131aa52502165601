# Defines LibUtf8proc::LibUtf8proc. Debian's package has no configuration file for CMake.
find_path(LibUtf8proc_INCLUDE_DIR utf8proc.h)
find_library(LibUtf8proc_LIBRARY utf8proc)
mark_as_advanced(LibUtf8proc_INCLUDE_DIR LibUtf8proc_LIBRARY)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(LibUtf8proc REQUIRED_VARS LibUtf8proc_LIBRARY LibUtf8proc_INCLUDE_DIR)

if(LibUtf8proc_FOUND AND NOT TARGET LibUtf8proc::LibUtf8proc)
  add_library(LibUtf8proc::LibUtf8proc UNKNOWN IMPORTED GLOBAL)
  set_target_properties(LibUtf8proc::LibUtf8proc PROPERTIES IMPORTED_LOCATION ${LibUtf8proc_LIBRARY}
                        INTERFACE_INCLUDE_DIRECTORIES ${LibUtf8proc_INCLUDE_DIR})
endif()
