find_package(Threads REQUIRED)
if(SKBUILD)
  include(StaticExpat)
endif()
find_package(EXPAT REQUIRED)
find_package(fmt REQUIRED)
find_package(GIF 5.1 REQUIRED)
find_package(hwy REQUIRED)
find_package(JPEG REQUIRED)
find_package(LibHdf5 REQUIRED)
find_package(LibIsal REQUIRED)
find_package(LibUchardet REQUIRED)
find_package(LibUtf8proc REQUIRED)
find_package(LibWebp REQUIRED)
find_package(LibZip REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
find_path(SUREFIT_PROTOZERO_INCLUDE protozero/pbf_reader.hpp REQUIRED)
find_path(SUREFIT_STB_INCLUDE stb/stb_image.h REQUIRED)
include(Embed)
include(Folders)
include(OnnxSchema)

add_library(surefit STATIC)
add_library(surefit::surefit ALIAS surefit)
target_include_directories(surefit PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(surefit PUBLIC cxx_std_20)
target_link_libraries(surefit PRIVATE fmt::fmt Threads::Threads)

# For the project's own programs that reach past the public headers.
add_library(surefit_internal INTERFACE)
target_include_directories(surefit_internal INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(surefit_internal INTERFACE surefit fmt::fmt)

# A folder can include only those above it.
surefit_add_folder(core PUBLIC_HEADERS device dtype error finding memory tensor
                   USES LibUtf8proc::LibUtf8proc ${CMAKE_DL_LIBS})
surefit_add_folder(ir PUBLIC_HEADERS variable)
surefit_add_folder(ops PUBLIC_HEADERS custom_op ops random window_ops)
surefit_add_folder(autodiff PUBLIC_HEADERS tape)
surefit_add_folder(control PUBLIC_HEADERS control_flow)
surefit_add_folder(fused PUBLIC_HEADERS attention)
surefit_add_folder(compiler PUBLIC_HEADERS compile)
surefit_add_folder(runtime USES ZLIB::ZLIB)
surefit_add_folder(backend OWN_SOURCES USES hwy::hwy)
surefit_add_folder(distributed)
surefit_add_folder(verify)
surefit_add_folder(io PUBLIC_HEADERS data data_options
                   USES EXPAT::EXPAT GIF::GIF JPEG::JPEG LibHdf5::LibHdf5 LibIsal::LibIsal
                        LibUchardet::LibUchardet LibUtf8proc::LibUtf8proc LibWebp::LibWebp
                        LibZip::LibZip nlohmann_json::nlohmann_json PNG::PNG ZLIB::ZLIB)
target_include_directories(surefit_io SYSTEM PRIVATE ${SUREFIT_PROTOZERO_INCLUDE}
                           ${SUREFIT_STB_INCLUDE})
surefit_add_folder(data PUBLIC_HEADERS dataset text USES LibUtf8proc::LibUtf8proc ZLIB::ZLIB)
surefit_add_folder(train PUBLIC_HEADERS history)
surefit_add_folder(diagnostics)
surefit_add_folder(nn PUBLIC_HEADERS augmentation_layers callbacks conv_layers custom_layer
                   functional initializers layers losses masks metrics model normalization_layers
                   optimizers regularizers reshaping_layers schedules sequence_layers symbol
                   transformer_layers)
surefit_add_folder(keras PUBLIC_HEADERS files USES ZLIB::ZLIB)
surefit_add_folder(models PUBLIC_HEADERS bert predictor pretrained)
surefit_add_folder(export PUBLIC_HEADERS export surefit USES protobuf::libprotobuf-lite)
target_link_libraries(surefit_export PRIVATE surefit_onnx_schema)
target_sources(surefit PRIVATE $<TARGET_OBJECTS:surefit_onnx_schema>)
surefit_add_folder(doctor)
surefit_require_all_placed()

add_subdirectory(backend)
surefit_embed(surefit::html ${CMAKE_CURRENT_BINARY_DIR}/embedded_page.cpp
              ${CMAKE_CURRENT_SOURCE_DIR}/diagnostics/report/page.html)
target_sources(surefit_diagnostics PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded_page.cpp)
surefit_embed(surefit::doctor::data ${CMAKE_CURRENT_BINARY_DIR}/embedded_compatibility.cpp
              ${CMAKE_CURRENT_SOURCE_DIR}/doctor/compatibility.json)
target_sources(surefit_doctor PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded_compatibility.cpp)
add_subdirectory(doctor/probes)

# Alone, so that the Python extension can leave them out.
set_source_files_properties(io/hdf5.cpp export/model.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
foreach(folder ${SUREFIT_FOLDERS})
  surefit_compile_in_batches(surefit_${folder})
endforeach()
set(SUREFIT_FOLDERS ${SUREFIT_FOLDERS} PARENT_SCOPE)
