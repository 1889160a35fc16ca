# Builds the agent's executables, which the library embeds: a static one for this machine, and a packed one for pods of
# each architecture. The other architecture's needs clang, and the libraries that `tools/setup build` fetches.

set(MUSTER_CROSS_ROOT "/opt/muster-cross" CACHE PATH "Has libsodium.a and liblz4.a below usr/lib/<triple>")
find_program(MUSTER_LZ4 lz4 REQUIRED)
find_path(MUSTER_XXHASH xxhash.h REQUIRED)

file(GLOB_RECURSE agent_sources CONFIGURE_DEPENDS agent/*.cpp)
list(FILTER agent_sources EXCLUDE REGEX "loader\\.cpp$")
foreach(name file loop scope socket stream wait worker)
  list(APPEND agent_sources runtime/${name}.cpp)
endforeach()
# Each byte of a transfer passes through it.
set_source_files_properties(agent/protocol/checksum.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

# ccache does not see the files that the assembler includes, and would give this and the loaders an earlier agent.
add_library(muster_agent_files OBJECT process/agent_files.cpp)
set_target_properties(muster_agent_files PROPERTIES CXX_COMPILER_LAUNCHER "")
target_include_directories(muster_agent_files PRIVATE . "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(muster_agent_files PRIVATE muster_flags Boost::headers)
target_sources(muster_process PRIVATE $<TARGET_OBJECTS:muster_agent_files>)

# `target_flags` is empty for this machine's own architecture.
function(muster_agent processor target_flags sodium lz4)
  set(agent muster_agent_${processor})
  set(file "${CMAKE_CURRENT_BINARY_DIR}/${agent}")
  add_executable(${agent} ${agent_sources})
  target_include_directories(${agent} PRIVATE . "${PROJECT_SOURCE_DIR}/include" "${CMAKE_CURRENT_BINARY_DIR}/embedded")
  target_compile_options(${agent} PRIVATE ${target_flags} -Oz -g0 -ffunction-sections -fdata-sections)
  target_link_options(${agent} PRIVATE ${target_flags} -static -s LINKER:--gc-sections)
  target_link_libraries(${agent} PRIVATE Boost::headers Threads::Threads ${sodium} ${lz4})
  if(MUSTER_MOLD)
    target_link_options(${agent} PRIVATE LINKER:--icf=all)
  endif()
  set_target_properties(${agent} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  muster_precompile(${agent} WITH <muster/runtime.hpp>)
  if(NOT target_flags)
    list(APPEND embedded_files "${file}")
    list(APPEND embedded_definitions "MUSTER_OWN_AGENT=\"${file}\"")
  endif()

  if(processor MATCHES "^(x86_64|aarch64)$")
    set(loader muster_loader_${processor})
    add_custom_command(OUTPUT "${file}.lz4" DEPENDS ${agent} COMMAND "${MUSTER_LZ4}" -q -f -l -12 "${file}" "${file}.lz4")
    # Each architecture needs a source file of its own, on which to hang that dependency.
    set(source "${CMAKE_CURRENT_BINARY_DIR}/${loader}.cpp")
    file(CONFIGURE OUTPUT "${source}" CONTENT
      "#define MUSTER_PACKED_FILE \"${file}.lz4\"\n#include \"agent/program/loader.cpp\"  // NOLINT\n")
    set_source_files_properties("${source}" PROPERTIES OBJECT_DEPENDS "${file}.lz4")
    add_executable(${loader} "${source}")
    target_include_directories(${loader} PRIVATE .)
    target_compile_options(${loader} PRIVATE ${target_flags} -Os -g0 -ffreestanding -fno-exceptions -fno-stack-protector)
    target_link_options(${loader} PRIVATE ${target_flags} -static -s -nostdlib LINKER:--gc-sections)
    set_target_properties(${loader} PROPERTIES POSITION_INDEPENDENT_CODE OFF CXX_COMPILER_LAUNCHER "")
    list(APPEND embedded_files "${CMAKE_CURRENT_BINARY_DIR}/${loader}")
    string(TOUPPER ${processor} name)
    list(APPEND embedded_definitions "MUSTER_AGENT_${name}=\"${CMAKE_CURRENT_BINARY_DIR}/${loader}\"")
    add_dependencies(muster_agent_files ${loader})
  endif()
  add_dependencies(muster_agent_files ${agent})
  set(embedded_files "${embedded_files}" PARENT_SCOPE)
  set(embedded_definitions "${embedded_definitions}" PARENT_SCOPE)
endfunction()

# The files must be where the paths above say, whatever a project that fetches muster has chosen for its own.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
muster_agent(${CMAKE_SYSTEM_PROCESSOR} "" muster::sodium muster::lz4)

foreach(processor x86_64 aarch64)
  set(triple ${processor}-linux-gnu)
  set(libraries "${MUSTER_CROSS_ROOT}/usr/lib/${triple}")
  if(processor STREQUAL CMAKE_SYSTEM_PROCESSOR)
    continue()
  elseif(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND MUSTER_MOLD AND EXISTS "${libraries}/libsodium.a"
         AND EXISTS "/usr/lib/gcc-cross/${triple}")
    muster_agent(${processor} --target=${triple} "${libraries}/libsodium.a" "${libraries}/liblz4.a")
  else()
    message(STATUS "This build has no agent for ${processor} pods; docs/install.md says what that needs")
  endif()
endforeach()

set_source_files_properties(process/agent_files.cpp PROPERTIES
  COMPILE_DEFINITIONS "${embedded_definitions}" OBJECT_DEPENDS "${embedded_files}")
