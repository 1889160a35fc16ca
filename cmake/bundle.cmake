# A script, which writes the C++ file OUTPUT. That defines muster::server::FUNCTION(), which gives each of FILES by the
# name that stands at the same place in NAMES.
set(text "#include \"server/assets.hpp\"\n\nstd::map<std::string, std::string_view> muster::server::${FUNCTION}() {\n  return {\n")
foreach(file name IN ZIP_LISTS FILES NAMES)
  file(READ "${file}" content)
  string(APPEND text "{\"${name}\", R\"embedded(${content})embedded\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "${text}  };\n}\n")
