#pragma once

#include <string>
#include <string_view>

#include "muster/value.hpp"

namespace muster {

/// Reads the session file's `{{…}}` notation. Throws `InputError`, without a place.
Value parse_template(std::string_view text);
/// The notation for one reference, for messages.
std::string to_template(const Reference& reference);

}  // namespace muster
