find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(_engine NB_SUPPRESS_WARNINGS NB_DOMAIN surefit ${sources})
target_link_libraries(_engine PRIVATE surefit_internal)
# The extension exports only its entry point and needs none of the file formats' libraries, so it
# cannot clash with the HDF5 that h5py brings.
target_link_options(_engine PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
set_source_files_properties(bindings/module.cpp PROPERTIES
                            COMPILE_DEFINITIONS SUREFIT_VERSION="${PROJECT_VERSION}")
# nanobind's own sources are not ours to warn about or to lint.
target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

if(NOT SKBUILD)
  # Beside the package's sources, so that PYTHONPATH=python finds all of it.
  set_target_properties(_engine PROPERTIES LIBRARY_OUTPUT_DIRECTORY
                        ${CMAKE_CURRENT_SOURCE_DIR}/surefit)
  return()
endif()

# A wheel carries every library but those that all Linux systems have. RPATH, unlike RUNPATH, also
# serves the libraries that those libraries need.
set_target_properties(_engine PROPERTIES INSTALL_RPATH $ORIGIN/lib)
set_target_properties(surefit_command PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
target_link_options(_engine PRIVATE LINKER:--disable-new-dtags)
target_link_options(surefit_command PRIVATE LINKER:--disable-new-dtags)
install(TARGETS _engine surefit_command RUNTIME_DEPENDENCY_SET carried
        LIBRARY DESTINATION surefit RUNTIME DESTINATION surefit/bin)
install(RUNTIME_DEPENDENCY_SET carried
        PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+|z)\\.so"
        LIBRARY DESTINATION surefit/lib)
install(FILES keras_surefit.pth DESTINATION .)
