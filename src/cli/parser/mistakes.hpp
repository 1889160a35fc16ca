#pragma once

// What to make of words that muster does not know. No I/O.

#include <string>
#include <vector>

namespace muster::cli {

/// Rewrites other tools' words for a command that only looks, such as `ls` or `help run`, into muster's own.
std::vector<std::string> in_own_words(std::vector<std::string> arguments);

std::string explain_unknown_command(const std::string& word, const std::vector<std::string>& commands);
/// `what_follows_dashes` is empty for a command that takes nothing after `--`.
std::string explain_unknown_flag(const std::string& word, const std::vector<std::string>& flags,
                                 const std::string& what_follows_dashes);

}  // namespace muster::cli
