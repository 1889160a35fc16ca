if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  message(FATAL_ERROR
    "g++ ${CMAKE_CXX_COMPILER_VERSION} miscompiles coroutines: it frees temporaries in co_await expressions twice. "
    "Use clang 19: run tools/setup, then configure a fresh build folder with -DCMAKE_CXX_COMPILER=clang++-19.")
endif()
