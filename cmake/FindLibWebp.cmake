# Defines LibWebp::LibWebp, with the demuxer. Debian's package has no configuration file for CMake.
find_path(LibWebp_INCLUDE_DIR webp/demux.h)
find_library(LibWebp_LIBRARY webp)
find_library(LibWebp_DEMUX_LIBRARY webpdemux)
mark_as_advanced(LibWebp_INCLUDE_DIR LibWebp_LIBRARY LibWebp_DEMUX_LIBRARY)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(LibWebp REQUIRED_VARS LibWebp_LIBRARY LibWebp_DEMUX_LIBRARY
                                  LibWebp_INCLUDE_DIR)

if(LibWebp_FOUND AND NOT TARGET LibWebp::LibWebp)
  add_library(LibWebp::LibWebp UNKNOWN IMPORTED GLOBAL)
  set_target_properties(LibWebp::LibWebp PROPERTIES IMPORTED_LOCATION ${LibWebp_DEMUX_LIBRARY}
                        INTERFACE_LINK_LIBRARIES ${LibWebp_LIBRARY}
                        INTERFACE_INCLUDE_DIRECTORIES ${LibWebp_INCLUDE_DIR})
endif()
