#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace muster {

/// Splits at white space, and heeds quotes and backslashes as a shell does. Throws `InputError`, which names no file.
std::vector<std::string> split_command(std::string_view text);
/// The reverse, with quotes where a shell needs them.
std::string join_command(const std::vector<std::string>& words);

}  // namespace muster
