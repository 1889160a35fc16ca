#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace muster {

bool is_dns_label(std::string_view name);
bool is_label_key(std::string_view key);
bool is_label_value(std::string_view value);

/// `worker-2`.
std::string replica_name(std::string_view role, int index);
/// Undoes `replica_name`.
std::optional<std::pair<std::string, int>> split_replica_name(std::string_view name);

/// The choice that an unknown word was most likely meant to be, if any is near enough.
std::optional<std::string> nearest(std::string_view word, const std::vector<std::string>& choices);
/// For an unknown word: `did you mean "x"?` if one choice is near, and otherwise the choices.
std::string suggest(std::string_view word, const std::vector<std::string>& choices);

/// `TERM` for SIGTERM, and the number for a signal without a common name.
std::string signal_name(int number);
/// Takes `TERM` or `SIGTERM`.
std::optional<int> parse_signal(std::string_view name);

}  // namespace muster
