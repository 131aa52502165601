find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(surefit_command ${sources})
surefit_compile_in_batches(surefit_command)
set_target_properties(surefit_command PROPERTIES OUTPUT_NAME surefit)
target_link_libraries(surefit_command PRIVATE surefit_internal CLI11::CLI11)
# CLI11 takes far longer to optimise than it ever runs.
set_source_files_properties(arguments.cpp PROPERTIES COMPILE_OPTIONS -O0
                            COMPILE_DEFINITIONS SUREFIT_VERSION="${PROJECT_VERSION}")
