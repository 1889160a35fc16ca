foreach(name embedder tasks watcher)
  add_executable(bench_${name} ${name}.cpp)
  target_link_libraries(bench_${name} PRIVATE muster::muster)
endforeach()
# Watches are not part of the public library.
target_include_directories(bench_watcher PRIVATE "${PROJECT_SOURCE_DIR}/src")
