find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(JPEG REQUIRED)
find_package(LibHdf5 REQUIRED)
find_package(LibUtf8proc REQUIRED)
find_package(LibZip REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)

add_library(surefit STATIC)
add_library(surefit::surefit ALIAS surefit)
target_include_directories(surefit PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                           PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_features(surefit PUBLIC cxx_std_20)
target_link_libraries(surefit PRIVATE fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
target_link_libraries(surefit PRIVATE LibHdf5::LibHdf5 LibZip::LibZip nlohmann_json::nlohmann_json
                      ZLIB::ZLIB)
target_link_libraries(surefit PRIVATE JPEG::JPEG PNG::PNG)
target_link_libraries(surefit PRIVATE LibUtf8proc::LibUtf8proc)

# For the project's own programs that reach past the public headers.
add_library(surefit_internal INTERFACE)
target_include_directories(surefit_internal INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(surefit_internal INTERFACE surefit fmt::fmt)

set(patterns core ir ops autodiff control compiler runtime distributed verify io data train
    diagnostics nn keras models doctor)
list(TRANSFORM patterns APPEND /*.cpp)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
include(Embed)
surefit_embed(surefit::doctor::data ${CMAKE_CURRENT_BINARY_DIR}/embedded_compatibility.cpp
              ${CMAKE_CURRENT_SOURCE_DIR}/doctor/compatibility.json)
list(APPEND sources ${CMAKE_CURRENT_BINARY_DIR}/embedded_compatibility.cpp)
surefit_embed(surefit::html ${CMAKE_CURRENT_BINARY_DIR}/embedded_page.cpp
              ${CMAKE_CURRENT_SOURCE_DIR}/diagnostics/report/page.html)
target_sources(surefit PRIVATE ${sources} ${CMAKE_CURRENT_BINARY_DIR}/embedded_page.cpp)
add_subdirectory(backend)
add_subdirectory(doctor/probes)
# Alone, so that the Python extension can leave it out.
set_source_files_properties(io/hdf5.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
surefit_compile_in_batches(surefit)
