# Most of a compiler's time goes on the standard headers and their templates, so a folder's files
# are compiled together, which is about three times as fast. -DSUREFIT_BATCHES=OFF gives each file
# its own command, as editors' language servers like.
option(SUREFIT_BATCHES "Compile the files of a folder together" ON)

# What `text` declares outside classes and functions: clang-format starts those in the first column.
# Aliases may be repeated, so they do not count.
function(surefit_declared_names text result)
  string(REGEX MATCHALL "\n[A-Za-z][^][(={;\n]*" starts "${text}")
  list(FILTER starts EXCLUDE REGEX "^\n(namespace|template|using |static_assert|[A-Z_]+$)")
  list(FILTER starts EXCLUDE REGEX "::[A-Za-z0-9_~]+$")
  string(REGEX MATCHALL "\nSUREFIT_OP\\([ \n]*k[A-Za-z0-9]+" operations "${text}")
  list(APPEND starts ${operations})
  list(TRANSFORM starts REPLACE "( final| : ).*$| +$" "")
  list(TRANSFORM starts REPLACE ".*[^A-Za-z0-9_]" "")
  list(REMOVE_ITEM starts "" describe to_string)  # The last two are overloaded everywhere.
  set(${result} ${starts} PARENT_SCOPE)
endfunction()

# Puts the target's files in batches. Two that declare the same name are kept apart, and one that
# defines a macro stays alone. After adding a name that another file has, configure again.
function(surefit_compile_in_batches target)
  if(NOT SUREFIT_BATCHES)
    return()
  endif()
  set(largest 12)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(IS_PREFIX PROJECT_BINARY_DIR ${source} generated)
    if(generated OR NOT source MATCHES "\\.cpp$")
      continue()
    endif()
    file(READ ${source} text)
    if(text MATCHES "\n#define ")
      continue()
    endif()
    surefit_declared_names("${text}" names)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(REGEX MATCH "^[^/]+(/[^/]+)?" folder ${folder})  # Subfolders of src/NAME share batches.
    string(MAKE_C_IDENTIFIER ${folder} folder)
    foreach(number RANGE 99)
      set(batch ${folder}_${number})
      set(unshared ${names})
      list(REMOVE_ITEM unshared "" ${${batch}_names})
      list(LENGTH ${batch}_sources count)
      if(count LESS largest AND "${unshared}" STREQUAL "${names}")
        break()
      endif()
    endforeach()
    list(APPEND ${batch}_names ${names})
    list(APPEND ${batch}_sources ${source})
    set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${batch})
  endforeach()
endfunction()
