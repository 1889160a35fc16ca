#pragma once

// Files that the build has put into the program, by their names. cmake/bundle.cmake writes the definitions.

#include <map>
#include <string>
#include <string_view>

namespace muster::server {

/// Those of src/server/web, and the page's libraries below `lib/`.
std::map<std::string, std::string_view> page_files();
/// Those of examples/kinds, each of which is named after its kind.
std::map<std::string, std::string_view> example_files();

}  // namespace muster::server
