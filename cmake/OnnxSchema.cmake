# Defines surefit_onnx_schema: the classes that protoc makes of ONNX's own schema. They are in the
# namespace surefit::onnx, so that a program can link ONNX's library beside Surefit.
# From version 22 Protobuf needs Abseil, which only its own config names. Debian's has no config.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
find_file(SUREFIT_ONNX_SCHEMA onnx/onnx.proto REQUIRED)

set(schema_folder ${CMAKE_CURRENT_BINARY_DIR}/onnx_schema)
file(READ ${SUREFIT_ONNX_SCHEMA} schema)
string(REPLACE "package onnx;" "package surefit.onnx;" schema "${schema}")
file(CONFIGURE OUTPUT ${schema_folder}/onnx.proto CONTENT "${schema}" @ONLY)
add_custom_command(OUTPUT ${schema_folder}/onnx.pb.cc ${schema_folder}/onnx.pb.h DEPENDS ${schema_folder}/onnx.proto
                   COMMAND protobuf::protoc --cpp_out=lite:. onnx.proto WORKING_DIRECTORY ${schema_folder})
add_library(surefit_onnx_schema OBJECT ${schema_folder}/onnx.pb.cc)
target_include_directories(surefit_onnx_schema SYSTEM PUBLIC ${schema_folder})
target_link_libraries(surefit_onnx_schema PUBLIC protobuf::libprotobuf-lite)
# It is not ours to warn about or to lint.
target_compile_options(surefit_onnx_schema PRIVATE -w -O1)
set_target_properties(surefit_onnx_schema PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
