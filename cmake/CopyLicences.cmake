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

# Copies into FOLDER the licences of COMPILED_IN, and of the libraries that auditwheel will add to the
# wheel: those that the extension and the program need, but for those that all Linux systems have.
function(surefit_copy_licences)
  cmake_parse_arguments(arg "" "FOLDER;EXTENSION;PROGRAM" COMPILED_IN ${ARGN})
  file(GET_RUNTIME_DEPENDENCIES RESOLVED_DEPENDENCIES_VAR libraries
       MODULES ${arg_EXTENSION} EXECUTABLES ${arg_PROGRAM}
       PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+|z)\\.so")
  file(MAKE_DIRECTORY ${arg_FOLDER}/common-licenses)
  foreach(file ${libraries} ${arg_COMPILED_IN})
    surefit_copy_licence(${file} ${arg_FOLDER})
  endforeach()
endfunction()
