find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(ZLIB REQUIRED)
include(GoogleTest)

set(SUREFIT_TEST_SECONDS 600 CACHE STRING "How long one test may take")

# One program for each folder of tests, named <folder>_tests. Each links tests/support.
file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
file(GLOB folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*_test.cpp)
list(TRANSFORM folders REPLACE "/.*" "")
list(REMOVE_DUPLICATES folders)

add_library(test_support STATIC ${support})
surefit_compile_in_batches(test_support)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC surefit_internal GTest::gtest rapidcheck)
target_link_libraries(test_support PRIVATE LibZip::LibZip ZLIB::ZLIB)

foreach(folder ${folders})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${folder}_tests ${sources})
  surefit_compile_in_batches(${folder}_tests)
  # Tests are quick to run and slow to compile.
  target_compile_options(${folder}_tests PRIVATE -O0)
  target_link_libraries(${folder}_tests PRIVATE test_support GTest::gtest_main)
  gtest_discover_tests(${folder}_tests DISCOVERY_MODE PRE_TEST
                       WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                       PROPERTIES TIMEOUT ${SUREFIT_TEST_SECONDS})
endforeach()

add_subdirectory(doctor/mock)
add_subdirectory(emulator)
add_subdirectory(fuzz)

add_dependencies(cli_tests surefit_command mnist_mlp sequence_classifier)
add_dependencies(pretrained_tests surefit_command)
add_dependencies(profile_tests surefit_command)
add_dependencies(models_tests surefit_command iris_custom_loop transfer_learning)
add_dependencies(machines_tests surefit_command)
add_dependencies(doctor_tests surefit_command)
add_dependencies(vision_tests surefit_command)
