find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
             ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# A wheel for Python 3.12 or later takes the stable ABI, and so serves every later Python too.
file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(_engine STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN surefit ${sources})
surefit_compile_in_batches(_engine)
target_link_libraries(_engine PRIVATE surefit_internal)
# The extension exports only its entry point and needs no HDF5, so it cannot clash with the one that
# h5py brings.
target_link_options(_engine PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
set_source_files_properties(bindings/module.cpp PROPERTIES
                            COMPILE_DEFINITIONS SUREFIT_VERSION="${PROJECT_VERSION}")
# nanobind's own sources are not ours to warn about or to lint.
get_target_property(nanobind _engine LINK_LIBRARIES)
list(FILTER nanobind INCLUDE REGEX "^nanobind-static")
target_compile_options(${nanobind} PRIVATE -w)
set_target_properties(${nanobind} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

if(SKBUILD)
  set(package ${CMAKE_CURRENT_BINARY_DIR})
else()
  # Beside the package's sources, so that PYTHONPATH=python finds all of it.
  set(package ${CMAKE_CURRENT_SOURCE_DIR}/surefit)
endif()
set_target_properties(_engine PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
# The extension is imported without its package, whose dependencies a wheel's build does not have.
nanobind_add_stub(_engine_stub MODULE _engine OUTPUT ${package}/_engine.pyi PYTHON_PATH ${package}
                  PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/bindings/stub_patterns.txt DEPENDS _engine)
if(NOT SKBUILD)
  return()
endif()

# auditwheel follows these paths to libraries outside the system's folders, and then replaces them.
set_target_properties(_engine surefit_command PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS _engine surefit_command LIBRARY DESTINATION surefit RUNTIME DESTINATION surefit/bin)
install(FILES ${package}/_engine.pyi DESTINATION surefit)
install(FILES keras_surefit.pth DESTINATION .)

# One file of each library that is compiled in, by which its licence is found.
find_path(SUREFIT_CLI11_INCLUDE CLI/CLI.hpp REQUIRED)
find_path(SUREFIT_JSON_INCLUDE nlohmann/json.hpp REQUIRED)
set(compiled_in ${SUREFIT_CLI11_INCLUDE}/CLI/CLI.hpp ${SUREFIT_JSON_INCLUDE}/nlohmann/json.hpp
                ${LibHdf5_INCLUDE_DIR}/hdf5.h ${SUREFIT_PROTOZERO_INCLUDE}/protozero/pbf_reader.hpp
                ${SUREFIT_STB_INCLUDE}/stb/stb_image.h ${EXPAT_INCLUDE_DIR}/expat.h ${SUREFIT_ONNX_SCHEMA})
file(GLOB nanobind_licence ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
install(FILES ${nanobind_licence} DESTINATION surefit/licenses RENAME nanobind.txt)
# nanobind includes robin-map, whose licence is the first comment in its header.
file(READ ${nanobind_DIR}/../ext/robin_map/include/tsl/robin_map.h header)
string(FIND "${header}" " */" length)
string(SUBSTRING "${header}" 0 ${length} licence)
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/robin-map.txt "${licence} */\n")
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/robin-map.txt DESTINATION surefit/licenses)

install(CODE "
  include([[${PROJECT_SOURCE_DIR}/cmake/CopyLicences.cmake]])
  surefit_copy_licences(FOLDER \${CMAKE_INSTALL_PREFIX}/surefit/licenses
                        EXTENSION [[$<TARGET_FILE:_engine>]]
                        PROGRAM [[$<TARGET_FILE:surefit_command>]]
                        COMPILED_IN [[${compiled_in}]])")
