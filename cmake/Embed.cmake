# surefit_embed(<namespace> <output> <file>...) writes a C++ source that defines embedded_text, which
# returns each file's text by its name. Editing one of the files configures the build again.
function(surefit_embed namespace output)
  set(rows "")
  foreach(path ${ARGN})
    file(READ ${path} text)
    cmake_path(GET path FILENAME name)
    string(APPEND rows "  if (name == \"${name}\") return R\"embedded(${text})embedded\";\n")
  endforeach()
  file(WRITE ${output}.new
       "#include <string_view>\n"
       "namespace ${namespace} {\n"
       "std::string_view embedded_text(std::string_view name) {\n${rows}  return {};\n}\n}\n")
  file(COPY_FILE ${output}.new ${output} ONLY_IF_DIFFERENT)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
endfunction()
