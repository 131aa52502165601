file(GLOB_RECURSE cpu_sources CONFIGURE_DEPENDS cpu/*.cpp)
target_sources(surefit_backend PRIVATE registry.cpp ${cpu_sources})

# Tiles are untyped memory. Contraction would make a fused kernel round unlike its parts.
set_property(SOURCE ${cpu_sources} TARGET_DIRECTORY surefit_backend APPEND PROPERTY COMPILE_OPTIONS
             $<$<CONFIG:Release>:-O3> -fno-strict-aliasing -ffp-contract=off -fno-math-errno
             -fno-trapping-math)
# The kernels keep arrays of vectors, which the scalable instruction sets do not allow.
set_property(SOURCE ${cpu_sources} TARGET_DIRECTORY surefit_backend APPEND PROPERTY COMPILE_DEFINITIONS
             "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")

add_subdirectory(cuda)
