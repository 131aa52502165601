# Small libraries for the probes' tests: a driver, and files that differ in what they tell the loader.
function(add_mock name)
  add_library(mock_${name} MODULE nvidia.cpp)
  set_target_properties(mock_${name} PROPERTIES PREFIX "" BUILD_WITH_INSTALL_RPATH ON
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_link_options(mock_${name} PRIVATE ${ARGN})
  add_dependencies(doctor_tests mock_${name})
endfunction()

add_mock(driver LINKER:-soname,libcuda.so.1)
add_mock(stub -nodefaultlibs)
add_mock(rpath LINKER:--disable-new-dtags)
add_mock(runpath LINKER:--enable-new-dtags)
set_target_properties(mock_rpath mock_runpath PROPERTIES
                      INSTALL_RPATH $ORIGIN/../../nvidia/cudnn/lib)
