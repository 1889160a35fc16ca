# Each layer is compiled with one of three sets of precompiled headers. Only the `fast` layers do something for each line
# or byte. The others are optimised for size, which takes the compiler less time.
set(for_size $<$<CONFIG:Release>:-Oz>)
set(fast_headers <filesystem> <boost/json/value.hpp> <fmt/core.h> <muster/runtime.hpp>)
set(small_headers ${fast_headers} <muster/session.hpp> <plan/graph.hpp> <runtime/json.hpp>)
set(upper_headers ${small_headers} <kube/client.hpp> <session/coordinator.hpp> <status/job_status.hpp>)
foreach(group fast small upper)
  file(CONFIGURE OUTPUT ${group}.cpp CONTENT "")
  add_library(muster_headers_${group} OBJECT "${CMAKE_CURRENT_BINARY_DIR}/${group}.cpp")
  target_include_directories(muster_headers_${group} PRIVATE "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/src")
  target_link_libraries(muster_headers_${group} PRIVATE muster_flags Boost::json fmt::fmt)
  muster_precompile(muster_headers_${group} WITH ${${group}_headers})
endforeach()
target_compile_options(muster_headers_small PRIVATE ${for_size})
target_compile_options(muster_headers_upper PRIVATE ${for_size})

# One target a layer. A layer links only layers above it; tools/lint checks the includes in the same order.
function(muster_layer name headers)
  cmake_parse_arguments(LAYER "" "" "USES;LIBRARIES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${name}/*.cpp")
  list(FILTER sources EXCLUDE REGEX "main\\.cpp$|/agent_files\\.cpp$|/agent/program/|/cli/self_contained/")
  list(TRANSFORM LAYER_USES PREPEND muster_)
  add_library(muster_${name} STATIC ${sources})
  target_include_directories(muster_${name} PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
    PRIVATE "${PROJECT_SOURCE_DIR}/src" "${CMAKE_CURRENT_BINARY_DIR}/embedded")
  target_link_libraries(muster_${name} PUBLIC muster_flags ${LAYER_USES} PRIVATE fmt::fmt ${LAYER_LIBRARIES})
  if(NOT headers STREQUAL "fast")
    target_compile_options(muster_${name} PRIVATE ${for_size})
  endif()
  muster_precompile(muster_${name} FROM muster_headers_${headers})
  set_property(GLOBAL APPEND PROPERTY MUSTER_LAYERS muster_${name})
endfunction()

include("${PROJECT_SOURCE_DIR}/cmake/embed.cmake")
foreach(file agent/inspect/sitecustomize.py kinds/ray/submitter.py kinds/sources/setup.sh recipes/mars/service.py server/openapi.yaml)
  muster_embed(${file})
endforeach()

muster_layer(runtime fast LIBRARIES Threads::Threads Boost::json OpenSSL::Crypto spdlog::spdlog)
muster_layer(agent fast USES runtime LIBRARIES muster::sodium muster::lz4)
muster_layer(plan fast USES runtime LIBRARIES Boost::json yaml-cpp)
muster_layer(recipes small USES plan)
muster_layer(status small USES plan)
muster_layer(logs fast USES plan)
muster_layer(store fast USES logs)
muster_layer(process fast USES agent store status)
muster_layer(http fast USES runtime LIBRARIES Boost::url OpenSSL::SSL)
muster_layer(kube fast USES http process)
muster_layer(backend small USES kube store)
muster_layer(session upper USES backend)
muster_layer(control upper USES session)
muster_layer(drivers upper USES control recipes)
muster_layer(kinds small USES kube recipes)
muster_layer(jobs upper USES drivers kinds LIBRARIES LibArchive::LibArchive "${MUSTER_BZIP2}")
target_include_directories(muster_jobs SYSTEM PRIVATE "${MUSTER_TOML_HEADERS}")
muster_layer(server upper USES jobs LIBRARIES OpenSSL::Crypto)
muster_bundle(muster_server page_files "${CMAKE_CURRENT_SOURCE_DIR}/server/web" "${MUSTER_CHART_JS}" "${MUSTER_ANSI_UP_JS}")
muster_bundle(muster_server example_files "${PROJECT_SOURCE_DIR}/examples/kinds")
muster_layer(cli upper USES server LIBRARIES CLI11::CLI11)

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
