# Layers that are SMALL do nothing for each line or byte. Optimising them for size takes the compiler less time.
foreach(group fast small)
  file(CONFIGURE OUTPUT ${group}.cpp CONTENT "")
  add_library(muster_headers_${group} OBJECT "${CMAKE_CURRENT_BINARY_DIR}/${group}.cpp")
  target_link_libraries(muster_headers_${group} PRIVATE muster_flags Boost::json fmt::fmt)
  muster_precompile(muster_headers_${group} WITH <filesystem> <boost/json/value.hpp> <fmt/core.h>)
endforeach()
set(for_size $<$<CONFIG:Release>:-Oz>)
target_compile_options(muster_headers_small PRIVATE ${for_size})

# One target a layer. A layer links only layers above it; tools/lint checks the includes in the same order.
function(muster_layer name)
  cmake_parse_arguments(LAYER "SMALL" "" "USES;LIBRARIES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${name}/*.cpp")
  list(FILTER sources EXCLUDE REGEX "main\\.cpp$|/agent/program/|/cli/self_contained/")
  list(TRANSFORM LAYER_USES PREPEND muster_)
  add_library(muster_${name} STATIC ${sources})
  target_include_directories(muster_${name} PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
    PRIVATE "${PROJECT_SOURCE_DIR}/src" "${CMAKE_CURRENT_BINARY_DIR}/embedded")
  target_link_libraries(muster_${name} PUBLIC muster_flags ${LAYER_USES} PRIVATE fmt::fmt ${LAYER_LIBRARIES})
  if(LAYER_SMALL)
    target_compile_options(muster_${name} PRIVATE ${for_size})
    muster_precompile(muster_${name} FROM muster_headers_small)
  else()
    muster_precompile(muster_${name} FROM muster_headers_fast)
  endif()
  set_property(GLOBAL APPEND PROPERTY MUSTER_LAYERS muster_${name})
endfunction()

include("${PROJECT_SOURCE_DIR}/cmake/embed.cmake")
foreach(file recipes/mars/service.py server/openapi.yaml)
  muster_embed(${file})
endforeach()
foreach(file index.html style.css app.js log-view.js timeline.js util.js)
  muster_embed(server/web/${file})
endforeach()

muster_layer(runtime LIBRARIES Threads::Threads Boost::json OpenSSL::Crypto spdlog::spdlog)
muster_layer(agent USES runtime LIBRARIES muster::sodium muster::lz4)
muster_layer(plan USES runtime LIBRARIES Boost::json yaml-cpp)
muster_layer(recipes SMALL USES plan)
muster_layer(status SMALL USES plan)
muster_layer(logs USES plan)
muster_layer(store USES logs)
muster_layer(process USES agent store status)
muster_layer(http USES runtime LIBRARIES Boost::url OpenSSL::SSL)
muster_layer(kube USES http process)
muster_layer(backend SMALL USES kube store)
muster_layer(session SMALL USES backend)
muster_layer(control SMALL USES session)
muster_layer(drivers SMALL USES control recipes)
muster_layer(kinds SMALL USES kube recipes)
muster_layer(jobs SMALL USES drivers kinds LIBRARIES LibArchive::LibArchive)
muster_layer(server SMALL USES jobs LIBRARIES OpenSSL::Crypto)
muster_layer(cli SMALL USES server LIBRARIES CLI11::CLI11)

# What an embedder links.
add_library(muster::muster ALIAS muster_session)
set_property(GLOBAL PROPERTY MUSTER_LIBRARY_LAYERS
  muster_runtime muster_agent muster_plan muster_status muster_logs muster_store muster_process muster_http muster_kube muster_backend muster_session)

include("${PROJECT_SOURCE_DIR}/cmake/command.cmake")

set_source_files_properties(kube/client.cpp cli/parser/parser.cpp
  PROPERTIES COMPILE_DEFINITIONS "MUSTER_VERSION=\"${PROJECT_VERSION}\"")

# A project that fetches muster builds only what it links.
if(NOT PROJECT_IS_TOP_LEVEL)
  set_target_properties(muster muster_recipes muster_control muster_drivers muster_kinds muster_jobs muster_server muster_cli
    PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

include("${PROJECT_SOURCE_DIR}/cmake/agent.cmake")
