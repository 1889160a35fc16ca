foreach(name agents embedder tasks watcher)
  add_executable(bench_${name} ${name}.cpp)
  target_link_libraries(bench_${name} PRIVATE muster::muster)
endforeach()
# Watches and the agent's parts are not part of the public library.
foreach(name agents watcher)
  target_include_directories(bench_${name} PRIVATE "${PROJECT_SOURCE_DIR}/src")
endforeach()
target_sources(bench_agents PRIVATE "${PROJECT_SOURCE_DIR}/src/agent/program/run.cpp" "${PROJECT_SOURCE_DIR}/src/agent/program/sockets.cpp")
