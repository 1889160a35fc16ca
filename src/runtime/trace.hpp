#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace muster {

/// Notes what muster does, for `--verbose`, on the spdlog logger named "muster". Never pass credentials.
void trace(std::string_view message);
/// Turns tracing on, or off with an empty function.
void trace_to(std::function<void(std::string_view line)> write);

}  // namespace muster
