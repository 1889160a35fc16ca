# `cmake --install`, and the .deb.
include(CMakePackageConfigHelpers)

get_property(layers GLOBAL PROPERTY MUSTER_LIBRARY_LAYERS)
set_target_properties(muster_session PROPERTIES EXPORT_NAME muster)
install(TARGETS muster_flags ${layers} EXPORT muster ARCHIVE DESTINATION "${CMAKE_INSTALL_LIBDIR}/muster"
  INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(TARGETS muster)
file(CREATE_LINK muster "${PROJECT_BINARY_DIR}/kubectl-muster" SYMBOLIC)
install(FILES "${PROJECT_BINARY_DIR}/kubectl-muster" TYPE BIN)
install(DIRECTORY include/muster TYPE INCLUDE)

set(config_folder "${CMAKE_INSTALL_LIBDIR}/cmake/muster")
install(EXPORT muster NAMESPACE muster:: FILE muster-targets.cmake DESTINATION "${config_folder}")
write_basic_package_version_file(muster-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/muster-config.cmake cmake/dependencies.cmake cmake/compiler.cmake
  "${PROJECT_BINARY_DIR}/muster-config-version.cmake" DESTINATION "${config_folder}")

set(completions bash:bash-completion/completions/muster fish:fish/vendor_completions.d/muster.fish zsh:zsh/vendor-completions/_muster)
foreach(entry IN LISTS completions)
  string(REGEX MATCH "(.*):(.*)" parts "${entry}")
  set(file "${PROJECT_BINARY_DIR}/share/${CMAKE_MATCH_2}")
  get_filename_component(folder "${file}" DIRECTORY)
  file(MAKE_DIRECTORY "${folder}")
  install(CODE "execute_process(COMMAND \"$<TARGET_FILE:muster>\" completion ${CMAKE_MATCH_1} OUTPUT_FILE \"${file}\" COMMAND_ERROR_IS_FATAL ANY)")
endforeach()
install(DIRECTORY "${PROJECT_BINARY_DIR}/share/" TYPE DATA)
install(FILES docs/muster.1 DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
install(FILES README.md LICENSE SECURITY.md TYPE DOC)
# The command may have any of these linked in.
foreach(library libarchive libsodium liblz4 libxxhash libssl libyaml-cpp libspdlog libfmt libcli11 libtomlplusplus libc6)
  install(FILES /usr/share/doc/${library}-dev/copyright TYPE DOC RENAME ${library}.copyright OPTIONAL)
endforeach()
install(DIRECTORY docs TYPE DOC PATTERN muster.1 EXCLUDE)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The muster project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Brings up distributed compute clusters on Kubernetes or on one machine")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
# A program that links the library needs these, and its Boost must be the version that the library was built with.
set(clang_version 19)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  string(REGEX MATCH "^[0-9]+" clang_version "${CMAKE_CXX_COMPILER_VERSION}")
endif()
set(boost_version "${Boost_VERSION_MAJOR}.${Boost_VERSION_MINOR}")
set(suggested clang-${clang_version} libboost-json${boost_version}-dev libboost-url${boost_version}-dev
  libssl-dev libspdlog-dev libyaml-cpp-dev libarchive-dev libsodium-dev liblz4-dev)
list(JOIN suggested ", " CPACK_DEBIAN_PACKAGE_SUGGESTS)
include(CPack)
