# Each example is one file, built as build/examples/<name> against the public headers alone.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source ${sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE surefit::surefit)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()

# This one needs nvcc, for one small file. Enabling CUDA as a language would slow every configure.
find_library(SUREFIT_CUDART cudart_static HINTS ${SUREFIT_CUDA_INCLUDE}/.. PATH_SUFFIXES lib64 lib)
if(SUREFIT_CUDA AND SUREFIT_NVCC AND SUREFIT_CUDART)
  set(kernel ${CMAKE_CURRENT_SOURCE_DIR}/own_kernel/kernel.cu)
  add_custom_command(OUTPUT own_kernel.o DEPENDS ${kernel}
                     COMMAND ${SUREFIT_NVCC} -O2 -Xcompiler -fPIC -allow-unsupported-compiler
                             -c ${kernel} -o own_kernel.o)
  add_executable(own_kernel own_kernel/main.cpp ${CMAKE_CURRENT_BINARY_DIR}/own_kernel.o)
  target_include_directories(own_kernel SYSTEM PRIVATE ${SUREFIT_CUDA_INCLUDE})
  target_link_libraries(own_kernel PRIVATE surefit::surefit ${SUREFIT_CUDART} ${CMAKE_DL_LIBS} rt)
  set_target_properties(own_kernel PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()
