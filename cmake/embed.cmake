# Makes a text file into a header beside it in the build tree: `a/b.py` gives `a/b_py.hpp`, with the constant `b_py`.
function(muster_embed file)
  get_filename_component(folder "${file}" DIRECTORY)
  get_filename_component(name "${file}" NAME)
  string(MAKE_C_IDENTIFIER "${name}" name)
  file(READ "${CMAKE_CURRENT_SOURCE_DIR}/${file}" content)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}")
  file(CONFIGURE OUTPUT "${CMAKE_CURRENT_BINARY_DIR}/embedded/${folder}/${name}.hpp" @ONLY
    CONTENT "#pragma once\nnamespace muster {\nconstexpr const char* @name@ = R\"embedded(@content@)embedded\";\n}\n")
endfunction()
