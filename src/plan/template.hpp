#pragma once

#include <string>
#include <string_view>

#include "muster/value.hpp"

namespace muster {

/// Reads the session file's `{{…}}` notation. Throws an `InputError` that does not name the file or line.
Value parse_template(std::string_view text);
/// Writes one reference in that notation, for use in messages.
std::string to_template(const Reference& reference);

}  // namespace muster
