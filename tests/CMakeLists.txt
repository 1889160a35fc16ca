find_package(doctest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS "*_test.cpp")
add_executable(unit_tests support/main.cpp ${sources})
target_include_directories(unit_tests PRIVATE . "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(unit_tests PRIVATE muster_cli doctest::doctest fmt::fmt LibArchive::LibArchive)
muster_precompile(unit_tests WITH <boost/json/value.hpp> <fmt/core.h>)
target_compile_definitions(unit_tests PRIVATE MUSTER_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# Outside the preset `fuzz` it sees no coverage, but still runs the seeds.
add_executable(fuzzer fuzz/targets.cpp)
target_include_directories(fuzzer PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(fuzzer PRIVATE muster_jobs fmt::fmt)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
if(MUSTER_SANITIZERS STREQUAL "thread")
  set_target_properties(fuzzer PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
