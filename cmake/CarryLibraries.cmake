# Runs as a wheel is installed into its staging folder.
cmake_policy(VERSION 3.22)

# Copies the licence of the system's package that `file` belongs to, and the texts that it cites.
function(surefit_copy_licence file folder)
  file(REAL_PATH ${file} file)
  # Debian may know a file of /usr/lib by its older name in /lib.
  string(REGEX REPLACE "^/usr/lib/" "*/lib/" pattern ${file})
  execute_process(COMMAND dpkg-query --search ${pattern} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:, ]+" package "${owner}")
  set(notice /usr/share/doc/${package}/copyright)
  if(NOT EXISTS ${notice})
    message(WARNING "Found no licence for ${file}. Add it before you give the wheel to others.")
    return()
  endif()
  file(COPY_FILE ${notice} ${folder}/${package}.txt)
  file(READ ${notice} text)
  string(REGEX MATCHALL "/usr/share/common-licenses/[-.A-Za-z0-9]*[A-Za-z0-9]" cited "${text}")
  foreach(licence ${cited})
    cmake_path(GET licence FILENAME name)
    if(EXISTS ${licence})
      file(COPY_FILE ${licence} ${folder}/common-licenses/${name})
    endif()
  endforeach()
endfunction()

# Copies into PACKAGE/lib every library that the extension and the program need, but for those that
# all Linux systems have, and into PACKAGE/licenses their licences and those of COMPILED_IN.
#
# The copies are renamed. A process holds one library of each name, so under its own name ours
# would replace another package's version of it, or be replaced, whichever was imported first.
function(surefit_carry_libraries)
  cmake_parse_arguments(arg "" "PACKAGE;PATCHELF;EXTENSION;PROGRAM" COMPILED_IN ${ARGN})
  # The files as they were built still say where their libraries are.
  file(GET_RUNTIME_DEPENDENCIES RESOLVED_DEPENDENCIES_VAR libraries
       MODULES ${arg_EXTENSION} EXECUTABLES ${arg_PROGRAM}
       PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+|z)\\.so")
  file(MAKE_DIRECTORY ${arg_PACKAGE}/lib ${arg_PACKAGE}/licenses/common-licenses)

  file(GLOB binaries ${arg_PACKAGE}/*.so ${arg_PACKAGE}/bin/*)
  set(renamings "")
  foreach(library ${libraries})
    cmake_path(GET library FILENAME name)
    string(REGEX REPLACE "^lib" "libsurefit-" renamed ${name})
    set(copy ${arg_PACKAGE}/lib/${renamed})
    file(COPY_FILE ${library} ${copy})
    execute_process(COMMAND ${arg_PATCHELF} --set-soname ${renamed} ${copy}
                    COMMAND_ERROR_IS_FATAL ANY)
    execute_process(COMMAND ${arg_PATCHELF} --set-rpath $ORIGIN ${copy} COMMAND_ERROR_IS_FATAL ANY)
    list(APPEND renamings --replace-needed ${name} ${renamed})
    list(APPEND binaries ${copy})
  endforeach()
  foreach(binary ${binaries})
    execute_process(COMMAND ${arg_PATCHELF} ${renamings} ${binary} COMMAND_ERROR_IS_FATAL ANY)
  endforeach()

  foreach(file ${libraries} ${arg_COMPILED_IN})
    surefit_copy_licence(${file} ${arg_PACKAGE}/licenses)
  endforeach()
endfunction()
