include("${CMAKE_CURRENT_LIST_DIR}/compiler.cmake")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

if(PROJECT_IS_TOP_LEVEL)
  find_program(MUSTER_CCACHE ccache)
  if(MUSTER_CCACHE)
    # In its depend mode, ccache spares each new file a run of the preprocessor.
    set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_DEPEND=1 CCACHE_SLOPPINESS=pch_defines,time_macros "${MUSTER_CCACHE}")
  endif()
  find_program(MUSTER_MOLD mold)
  if(MUSTER_MOLD)
    add_link_options(-fuse-ld=mold)
  endif()
endif()

# Flags for everything but the agent's executable, which must stay small.
add_library(muster_flags INTERFACE)
target_compile_features(muster_flags INTERFACE cxx_std_20)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(MUSTER_DEVELOPER)
  add_compile_options(-Werror)
  set(MUSTER_SANITIZERS address,undefined CACHE STRING "For -fsanitize")
  target_compile_options(muster_flags INTERFACE -fsanitize=${MUSTER_SANITIZERS} -fno-sanitize-recover=all)
  target_link_options(muster_flags INTERFACE -fsanitize=${MUSTER_SANITIZERS})
endif()

# Reading these headers is nearly half of the compiler's work on most files. Clang lets targets with different
# definitions share them, and without a time stamp ccache can keep what is built with them.
function(muster_precompile target)
  cmake_parse_arguments(PRECOMPILE "" "FROM" "WITH" ${ARGN})
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
    return()
  elseif(PRECOMPILE_FROM)
    target_precompile_headers(${target} REUSE_FROM ${PRECOMPILE_FROM})
  else()
    target_precompile_headers(${target} PRIVATE <algorithm> <array> <chrono> <coroutine> <deque> <functional> <list> <map>
      <memory> <optional> <set> <string> <thread> <variant> <vector> ${PRECOMPILE_WITH})
    target_compile_options(${target} PRIVATE "SHELL:-Xclang -fno-pch-timestamp")
  endif()
endfunction()
