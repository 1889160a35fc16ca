#pragma once

#include "runtime/json.hpp"

namespace muster {

constexpr const char* hidden_value = "(hidden)";

/// Puts `hidden_value` in place of the values of names such as `DB_PASSWORD`, and of passwords in URLs.
Json without_secrets(Json object);

}  // namespace muster
