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

# Adds a function to `target` that gives all files below `folder`, and each of the further ones as `lib/ITS-NAME`.
function(muster_bundle target function folder)
  file(GLOB_RECURSE names CONFIGURE_DEPENDS RELATIVE "${folder}" "${folder}/*.html" "${folder}/*.css" "${folder}/*.js"
    "${folder}/*.yaml")
  list(TRANSFORM names PREPEND "${folder}/" OUTPUT_VARIABLE files)
  list(TRANSFORM ARGN REPLACE ".*/" "lib/" OUTPUT_VARIABLE further)
  list(APPEND names ${further})
  list(APPEND files ${ARGN})
  set(output "${CMAKE_CURRENT_BINARY_DIR}/embedded/${function}.cpp")
  set(script "${PROJECT_SOURCE_DIR}/cmake/bundle.cmake")
  add_custom_command(OUTPUT "${output}" DEPENDS ${files} "${script}" VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-DOUTPUT=${output}" "-DFUNCTION=${function}" "-DFILES=${files}" "-DNAMES=${names}" -P "${script}")
  target_sources(${target} PRIVATE "${output}")
endfunction()
