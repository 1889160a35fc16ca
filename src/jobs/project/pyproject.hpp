#pragma once

#include <string>

#include "runtime/json.hpp"

namespace muster {

constexpr const char* pyproject_file = "pyproject.toml";

/// Reads TOML. Throws an `InputError` whose message starts with `file`.
Json parse_toml(std::string_view bytes, const std::string& file);

}  // namespace muster
