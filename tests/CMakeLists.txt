find_package(doctest REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS "*.cpp")
add_executable(unit_tests ${sources})
target_include_directories(unit_tests PRIVATE . "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(unit_tests PRIVATE muster_cli doctest::doctest fmt::fmt LibArchive::LibArchive)
