#pragma once

// Small conversions that every layer needs.

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace muster {

using WallTime = std::chrono::system_clock::time_point;

std::string_view trim(std::string_view text);
/// Empty parts are kept, but an empty text gives no parts.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
std::string lower_case(std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }
/// As in `1 pod` and `4 pods`.
std::string counted(std::int64_t number, std::string_view noun);
std::optional<std::int64_t> parse_integer(std::string_view text);

/// Replaces each byte that is not part of valid UTF-8 with U+FFFD.
std::string valid_utf8(std::string_view text);
/// Escapes all control characters except newline and tab, so that untrusted text cannot control a terminal.
std::string printable(std::string_view text);
/// Removes the codes with which a program colours its text or moves the cursor.
std::string without_terminal_codes(std::string_view text);
/// Appends `text` escaped for a JSON string, as valid UTF-8 and without the surrounding quotes.
void append_json_escaped(std::string& out, std::string_view text);

std::string base64_encode(std::string_view bytes);
/// White space is ignored.
std::optional<std::string> base64_decode(std::string_view text);
std::string hex_encode(std::string_view bytes);
/// The digest's bytes. It is for names that others derive in this way, and not for safety.
std::string sha1(std::string_view bytes);
/// `length` random hexadecimal digits.
std::string random_token(std::size_t length);

/// Reads `90s`, `10m`, `1h30m`, `2d`, `250ms`; a bare number is seconds.
std::optional<std::chrono::nanoseconds> parse_duration(std::string_view text);
/// Writes a duration with at most two units, such as `2m30s`.
std::string format_duration(std::chrono::nanoseconds duration);
/// Reads an RFC 3339 time, with any fraction of a second and any time zone.
std::optional<WallTime> parse_time(std::string_view text);
/// Writes an RFC 3339 time in UTC, with milliseconds unless they are zero.
std::string format_time(WallTime time);

}  // namespace muster
