cmake_minimum_required(VERSION 3.21)

if(NOT DEFINED CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  find_program(MUSTER_CLANG NAMES clang++-19 clang++-20 clang++-21)
  if(MUSTER_CLANG)
    set(CMAKE_CXX_COMPILER "${MUSTER_CLANG}")
  endif()
endif()

project(muster VERSION 0.2.0 LANGUAGES CXX)

option(MUSTER_DEVELOPER "Build tests and examples, with sanitizers and warnings as errors" OFF)

option(MUSTER_BENCH "Build the benchmarks' programs" ${MUSTER_DEVELOPER})

include(cmake/toolchain.cmake)

include(cmake/dependencies.cmake)
include(GNUInstallDirs)
find_package(CLI11 REQUIRED)
# It is used through its headers alone, so the command needs no more libraries.
find_path(MUSTER_TOML_HEADERS toml++/toml.h REQUIRED)

find_library(MUSTER_BZIP2 NAMES libbz2.a bz2 REQUIRED)
# The web page's two libraries are built into the command.
find_file(MUSTER_CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js REQUIRED)
find_file(MUSTER_ANSI_UP_JS ansi_up.min.js PATHS /usr/share/javascript/ansi_up REQUIRED)

add_subdirectory(src)
if(MUSTER_BENCH)
  add_subdirectory(bench/programs)
endif()

if(MUSTER_DEVELOPER)
  add_subdirectory(examples)
  add_subdirectory(tests)
elseif(PROJECT_IS_TOP_LEVEL)
  include(cmake/install.cmake)
endif()
