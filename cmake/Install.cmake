# What `cmake --install` gives: the library, its headers, the command, and find_package(surefit).
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/surefit)
write_basic_package_version_file(surefitConfigVersion.cmake COMPATIBILITY SameMinorVersion)

install(TARGETS surefit EXPORT surefitTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS surefit_command)
install(DIRECTORY include/surefit TYPE INCLUDE)
install(EXPORT surefitTargets NAMESPACE surefit:: DESTINATION ${package_folder})
install(FILES cmake/surefitConfig.cmake cmake/FindLibHdf5.cmake cmake/FindLibZip.cmake
              cmake/FindLibIsal.cmake cmake/FindLibUchardet.cmake cmake/FindLibUtf8proc.cmake
              cmake/FindLibWebp.cmake ${PROJECT_BINARY_DIR}/surefitConfigVersion.cmake
        DESTINATION ${package_folder})
