# The `muster` command. It is one self-contained file, unless MUSTER_STATIC is off or a static library is missing.

add_executable(muster cli/main.cpp)
target_include_directories(muster PRIVATE .)
set_target_properties(muster PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

include(CMakeDependentOption)
cmake_dependent_option(MUSTER_STATIC "Link all libraries into the command" ON "PROJECT_IS_TOP_LEVEL;NOT MUSTER_DEVELOPER" OFF)
option(MUSTER_STATIC_TAR "Link libarchive's tar code into the command, where there is a static libarchive" ON)

set(archives)
set(lacking)
foreach(name archive yaml-cpp boost_json boost_url boost_container ssl crypto)
  find_library(MUSTER_ARCHIVE_${name} lib${name}.a)
  list(APPEND archives "${MUSTER_ARCHIVE_${name}}")
  if(NOT MUSTER_ARCHIVE_${name})
    list(APPEND lacking lib${name}.a)
  endif()
endforeach()
# muster needs only libarchive's tar code. The rest needs ten more libraries, so the linker must drop it before it looks
# for those, as mold does.
if(NOT MUSTER_MOLD)
  list(APPEND lacking mold)
endif()

if(MUSTER_STATIC AND MUSTER_STATIC_TAR AND NOT lacking)
  # The layers are named as files, since as targets they would bring their shared libraries along. No distribution has
  # static builds of fmt and spdlog, so those are compiled here from their headers.
  get_property(layers GLOBAL PROPERTY MUSTER_LAYERS)
  list(REVERSE layers)
  list(TRANSFORM layers REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE layer_files)
  file(GLOB sources CONFIGURE_DEPENDS cli/self_contained/*.cpp)
  target_sources(muster PRIVATE ${sources} runtime/trace.cpp)
  target_include_directories(muster PRIVATE "${PROJECT_SOURCE_DIR}/include")
  target_compile_options(muster PRIVATE ${for_size})
  add_dependencies(muster ${layers})
  # A newer OpenSSL can compress, and may have a source of entropy of its own.
  foreach(name z zstd jitterentropy)
    find_library(MUSTER_ARCHIVE_${name} lib${name}.a)
    if(MUSTER_ARCHIVE_${name})
      list(APPEND archives "${MUSTER_ARCHIVE_${name}}")
    endif()
  endforeach()
  target_link_libraries(muster PRIVATE ${layer_files} ${archives} "${MUSTER_BZIP2}" muster::sodium muster::lz4 Boost::headers
    Threads::Threads)
  target_compile_definitions(muster PRIVATE FMT_HEADER_ONLY SPDLOG_FMT_EXTERNAL)
  target_link_options(muster PRIVATE -static
    LINKER:--gc-sections,--wrap=getaddrinfo,--wrap=SSL_CTX_set_default_verify_paths)
  return()
endif()

if(MUSTER_STATIC AND lacking)
  message(STATUS "The command is linked dynamically, because these are missing: ${lacking}")
endif()
target_link_libraries(muster PRIVATE muster_cli fmt::fmt OpenSSL::Crypto)
if(MUSTER_STATIC_TAR AND MUSTER_ARCHIVE_archive AND MUSTER_MOLD)
  target_link_options(muster PRIVATE LINKER:--gc-sections,--as-needed)
  target_link_libraries(muster PRIVATE muster_jobs "${MUSTER_ARCHIVE_archive}")
endif()
