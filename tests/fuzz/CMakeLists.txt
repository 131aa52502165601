# A program for each NAME_fuzzer.cpp. As a project of its own (`make fuzz`) this builds them with
# libFuzzer and the sanitizers. Within Surefit's build they only replay their seeds, as tests.
cmake_minimum_required(VERSION 3.22)
cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(surefit_fuzz LANGUAGES C CXX)
  set(FUZZ_SECONDS 30 CACHE STRING "How long each target runs")
  set(CMAKE_CXX_STANDARD 20)
  set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
  list(APPEND CMAKE_MODULE_PATH ${root}/cmake)
  foreach(package EXPAT fmt GIF JPEG LibIsal LibUchardet LibUtf8proc LibWebp nlohmann_json PNG
                  Threads ZLIB)
    find_package(${package} REQUIRED)
  endforeach()
  add_compile_options(-O1 -g1 -D_GLIBCXX_ASSERTIONS -fsanitize=address,undefined,fuzzer-no-link
                      -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined,fuzzer)

  # The parsers and what they stand on, without the engine.
  file(GLOB_RECURSE parsers CONFIGURE_DEPENDS ${root}/src/core/*.cpp ${root}/src/io/*.cpp)
  file(GLOB others CONFIGURE_DEPENDS ${root}/src/data/*/*.cpp ${root}/src/doctor/*.cpp
       ${root}/src/doctor/rules/*.cpp)
  list(APPEND parsers ${others})
  include(${root}/cmake/Embed.cmake)
  surefit_embed(surefit::doctor::data ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp
                ${root}/src/doctor/compatibility.json)
  list(APPEND parsers ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp)
  list(FILTER parsers EXCLUDE REGEX "/src/io/(hdf5|zip|array_writers|saved_)")
  list(FILTER parsers EXCLUDE REGEX "/src/data/(pipeline/|[a-z_]+/embedding)")
  add_library(fuzz_support STATIC ${parsers} ${root}/src/data/class_folders.cpp
              ${root}/src/data/encoded_rows.cpp ${root}/src/data/fallible_reader.cpp
              ${root}/src/data/holdout.cpp ${root}/src/io/encoding_file.cpp host_only.cpp support.cpp)
  target_include_directories(fuzz_support PUBLIC ${root}/include ${root}/src)
  target_link_libraries(fuzz_support PUBLIC fmt::fmt JPEG::JPEG nlohmann_json::nlohmann_json
                        LibIsal::LibIsal LibUchardet::LibUchardet LibUtf8proc::LibUtf8proc
                        EXPAT::EXPAT GIF::GIF LibWebp::LibWebp PNG::PNG Threads::Threads ZLIB::ZLIB)
  add_custom_target(fuzz)
else()
  add_compile_options(-O0)
  add_library(fuzz_support STATIC replay.cpp support.cpp)
  target_link_libraries(fuzz_support PUBLIC surefit_internal)
endif()

file(GLOB targets CONFIGURE_DEPENDS *_fuzzer.cpp)
foreach(source ${targets})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE fuzz_support)

  file(STRINGS ${source} patterns REGEX "^// Seeds: ")
  string(REGEX MATCHALL "[a-z]+/[^ ;]+" patterns "${patterns}")
  list(TRANSFORM patterns PREPEND ${root}/)
  file(GLOB seeds ${patterns})
  if(NOT TARGET fuzz)
    add_test(NAME Fuzz.${name} COMMAND ${name} ${seeds})
    set_tests_properties(Fuzz.${name} PROPERTIES TIMEOUT ${SUREFIT_TEST_SECONDS})
    continue()
  endif()
  file(COPY ${seeds} DESTINATION corpus/${name})
  add_custom_target(run_${name} USES_TERMINAL COMMAND ${name} corpus/${name} -verbosity=0 -print_funcs=0
                    -max_total_time=${FUZZ_SECONDS} -max_len=8192 -timeout=20 -print_final_stats=1
                    -artifact_prefix=${name}-)
  add_dependencies(fuzz run_${name})
endforeach()
