# One target a layer. A layer links only layers above it; tools/lint checks the includes in the same order.
function(muster_layer name)
  cmake_parse_arguments(LAYER "" "" "USES;LIBRARIES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${name}/*.cpp")
  list(FILTER sources EXCLUDE REGEX "main\\.cpp$|/agent/program/")
  list(TRANSFORM LAYER_USES PREPEND muster_)
  add_library(muster_${name} STATIC ${sources})
  target_include_directories(muster_${name} PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
    PRIVATE "${PROJECT_SOURCE_DIR}/src" "${CMAKE_CURRENT_BINARY_DIR}/embedded")
  target_link_libraries(muster_${name} PUBLIC muster_flags ${LAYER_USES} PRIVATE fmt::fmt ${LAYER_LIBRARIES})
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
muster_layer(recipes USES plan)
muster_layer(status USES plan)
muster_layer(logs USES plan)
muster_layer(store USES logs)
muster_layer(process USES agent logs status)
muster_layer(http USES runtime LIBRARIES Boost::url OpenSSL::SSL)
muster_layer(kube USES http process)
muster_layer(backend USES kube store)
muster_layer(session USES backend)
muster_layer(control USES session)
muster_layer(drivers USES control recipes)
muster_layer(kinds USES kube recipes)
muster_layer(jobs USES drivers kinds LIBRARIES LibArchive::LibArchive)
muster_layer(server USES jobs LIBRARIES OpenSSL::Crypto)
muster_layer(cli USES server LIBRARIES CLI11::CLI11)

# What an embedder links.
add_library(muster::muster ALIAS muster_session)
set_property(GLOBAL PROPERTY MUSTER_LIBRARY_LAYERS
  muster_runtime muster_agent muster_plan muster_status muster_logs muster_store muster_process muster_http muster_kube muster_backend muster_session)

add_executable(muster cli/main.cpp)
target_include_directories(muster PRIVATE .)
target_link_libraries(muster PRIVATE muster_cli fmt::fmt OpenSSL::Crypto)
set_target_properties(muster PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

# muster needs only libarchive's tar code. The shared library would load ten more at each start, ICU among them.
# The linker must drop the rest of it before it looks for those, as mold does.
option(MUSTER_STATIC_TAR "Link libarchive's tar code into the command, where there is a static libarchive" ON)
find_library(MUSTER_ARCHIVE_A libarchive.a)
if(MUSTER_STATIC_TAR AND MUSTER_ARCHIVE_A AND MUSTER_MOLD)
  target_link_options(muster PRIVATE LINKER:--gc-sections,--as-needed)
  target_link_libraries(muster PRIVATE muster_jobs "${MUSTER_ARCHIVE_A}")
endif()

set_source_files_properties(kube/client.cpp cli/parser/parser.cpp
  PROPERTIES COMPILE_DEFINITIONS "MUSTER_VERSION=\"${PROJECT_VERSION}\"")

# A project that fetches muster builds only what it links.
if(NOT PROJECT_IS_TOP_LEVEL)
  set_target_properties(muster muster_recipes muster_control muster_drivers muster_kinds muster_jobs muster_server muster_cli
    PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

include("${PROJECT_SOURCE_DIR}/cmake/agent.cmake")
