find_package(hwy REQUIRED)
add_executable(surefit_bench surefit_bench.cpp)
target_link_libraries(surefit_bench PRIVATE surefit_internal hwy::hwy)

add_executable(surefit_rates surefit_rates.cpp)
target_link_libraries(surefit_rates PRIVATE surefit_internal)

add_executable(surefit_loading surefit_loading.cpp)
target_link_libraries(surefit_loading PRIVATE surefit_internal)

add_executable(surefit_tokens EXCLUDE_FROM_ALL surefit_tokens.cpp)
target_link_libraries(surefit_tokens PRIVATE surefit_internal)
