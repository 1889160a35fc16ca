# What the library links. The build and the installed package both read this.
find_package(Threads REQUIRED)
find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS json url)
find_package(OpenSSL 3 REQUIRED)
find_package(spdlog REQUIRED)
find_package(fmt REQUIRED)
find_package(yaml-cpp REQUIRED)
find_package(LibArchive REQUIRED)

# These two are linked statically, as they are into the agent.
foreach(name sodium lz4)
  find_library(MUSTER_LIBRARY_${name} lib${name}.a REQUIRED)
  if(NOT TARGET muster::${name})
    add_library(muster::${name} STATIC IMPORTED GLOBAL)
    set_target_properties(muster::${name} PROPERTIES IMPORTED_LOCATION "${MUSTER_LIBRARY_${name}}")
  endif()
endforeach()
