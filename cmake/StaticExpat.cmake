# auditwheel leaves Expat out of a wheel, but small systems lack it, so the wheel links its archive.
# That salts a hash by arc4random_buf, which would shut out every glibc before 2.36, such as Ubuntu
# 22.04's. getentropy takes the same arguments, and does the same for so few bytes.
find_library(SUREFIT_EXPAT_ARCHIVE libexpat.a)
if(SUREFIT_EXPAT_ARCHIVE)
  set(EXPAT_LIBRARY ${CMAKE_CURRENT_BINARY_DIR}/libexpat.a)
  execute_process(COMMAND ${CMAKE_OBJCOPY} --redefine-sym arc4random_buf=getentropy
                          ${SUREFIT_EXPAT_ARCHIVE} ${EXPAT_LIBRARY} COMMAND_ERROR_IS_FATAL ANY)
endif()
