# Each folder of src/ is an object library that can include only itself and the folders that were
# added before it. Their objects make up the one library that is installed.
#
# For every header of a folder, the build writes a stand-in of the same name that holds only an
# #error. The folders before it find the stand-ins first, so an include that points the wrong way
# does not compile, while every allowed header keeps its real path in messages and debuggers.

set(SUREFIT_STAND_INS ${PROJECT_BINARY_DIR}/stand_ins)

# Writes stand-ins for `headers`, which are spelled as in an #include, into SUREFIT_STAND_INS/`name`.
function(surefit_write_stand_ins name reason headers)
  set(root ${SUREFIT_STAND_INS}/${name})
  file(GLOB_RECURSE stale RELATIVE ${root} ${root}/*)
  list(REMOVE_ITEM stale "" ${headers})
  foreach(header ${stale})
    file(REMOVE ${root}/${header})
  endforeach()
  foreach(header ${headers})
    if(NOT EXISTS ${root}/${header})
      file(WRITE ${root}/${header} "#error \"${header} ${reason}; see docs/architecture.md\"\n")
    endif()
  endforeach()
endfunction()

# surefit_add_folder(<folder> [PUBLIC_HEADERS <name>...] [USES <library>...] [OWN_SOURCES])
#
# Defines the target surefit_<folder>. PUBLIC_HEADERS are the folder's files in include/surefit,
# without ".h". With OWN_SOURCES, the folder's CMakeLists.txt says which files are compiled.
function(surefit_add_folder folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg OWN_SOURCES "" "PUBLIC_HEADERS;USES")
  set(source_root ${PROJECT_SOURCE_DIR}/src)
  set(target surefit_${folder})
  add_library(${target} OBJECT)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include ${source_root})
  target_link_libraries(${target} PRIVATE fmt::fmt Threads::Threads ${arg_USES})
  target_link_libraries(surefit PRIVATE ${arg_USES})
  target_sources(surefit PRIVATE $<TARGET_OBJECTS:${target}>)
  if(NOT arg_OWN_SOURCES)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${source_root}/${folder}/*.cpp)
    target_sources(${target} PRIVATE ${sources})
  endif()

  file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${source_root} ${source_root}/${folder}/*.h)
  list(TRANSFORM arg_PUBLIC_HEADERS REPLACE ".+" "surefit/\\0.h")
  list(APPEND headers ${arg_PUBLIC_HEADERS})
  surefit_write_stand_ins(${folder} "belongs to ${folder}, which comes after this folder" "${headers}")
  foreach(earlier ${SUREFIT_FOLDERS})
    target_include_directories(surefit_${earlier} BEFORE PRIVATE ${SUREFIT_STAND_INS}/${folder})
  endforeach()
  set(SUREFIT_FOLDERS ${SUREFIT_FOLDERS} ${folder} PARENT_SCOPE)
  set(SUREFIT_PUBLIC_HEADERS ${SUREFIT_PUBLIC_HEADERS} ${arg_PUBLIC_HEADERS} PARENT_SCOPE)
endfunction()

# Fails if a folder of src/ or a public header has no place in the order.
function(surefit_require_all_placed)
  file(GLOB unplaced CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/src/*)
  file(GLOB headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include
       ${PROJECT_SOURCE_DIR}/include/surefit/*.h)
  list(APPEND unplaced ${headers})
  list(FILTER unplaced EXCLUDE REGEX "^\\.|^CMakeLists")
  list(REMOVE_ITEM unplaced ${SUREFIT_FOLDERS} ${SUREFIT_PUBLIC_HEADERS})
  if(unplaced)
    message(FATAL_ERROR "Give these a place in src/CMakeLists.txt: ${unplaced}")
  endif()
endfunction()
