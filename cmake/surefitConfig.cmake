# Defines surefit::surefit, a static library, and finds the libraries that it needs.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(fmt)
find_dependency(hwy)
find_dependency(nlohmann_json)
find_dependency(ZLIB)
list(PREPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})
find_dependency(LibHdf5)
find_dependency(LibZip)
list(POP_FRONT CMAKE_MODULE_PATH)

include(${CMAKE_CURRENT_LIST_DIR}/surefitTargets.cmake)
