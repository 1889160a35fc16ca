#include "runtime/text.hpp"

#include <fmt/core.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <ctime>
#include <random>

namespace muster {
namespace {
using namespace std::chrono_literals;

constexpr std::string_view replacement_character = "\xEF\xBF\xBD";

/// The length of the valid UTF-8 sequence that `text` starts with, or 0.
std::size_t sequence_length(std::string_view text) {
  const auto byte = [&](std::size_t index) {
    return index < text.size() ? static_cast<unsigned char>(text[index]) : 0;
  };
  const int lead = byte(0);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  // The second byte's range rules out overlong forms, surrogates and values past U+10FFFF.
  const int lowest = lead == 0xE0 ? 0xA0 : (lead == 0xF0 ? 0x90 : 0x80);
  const int highest = lead == 0xED ? 0x9F : (lead == 0xF4 ? 0x8F : 0xBF);
  if (byte(1) < lowest || byte(1) > highest) return 0;
  const std::size_t length = lead < 0xE0 ? 2 : (lead < 0xF0 ? 3 : 4);
  for (std::size_t index = 2; index < length; ++index) {
    if ((byte(index) & 0xC0) != 0x80) return 0;
  }
  return length;
}

template <class Visit>
void each_character(std::string_view text, Visit visit) {
  while (!text.empty()) {
    const std::size_t length = sequence_length(text);
    visit(length == 0 ? replacement_character : text.substr(0, length));
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }

}  // namespace

std::string_view trim(std::string_view text) {
  constexpr std::string_view space = " \t\r\n";
  const std::size_t first = text.find_first_not_of(space);
  return first == std::string_view::npos ? "" : text.substr(first, text.find_last_not_of(space) - first + 1);
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (std::size_t start = 0; !text.empty() && start <= text.size();) {
    const std::size_t end = std::min(text.find(separator, start), text.size());
    parts.emplace_back(text.substr(start, end - start));
    start = end + 1;
  }
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) text.append(&part == parts.data() ? "" : separator).append(part);
  return text;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t at = text.find(from); at != std::string_view::npos; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

std::string counted(std::int64_t number, std::string_view noun) {
  return (std::to_string(number) + " ").append(noun).append(number == 1 ? "" : "s");
}

std::optional<std::int64_t> parse_integer(std::string_view text) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

std::string valid_utf8(std::string_view text) {
  unsigned char bits = 0;
  for (const char c : text) bits |= static_cast<unsigned char>(c);
  if (bits < 0x80) return std::string(text);
  std::string result;
  each_character(text, [&](std::string_view character) { result += character; });
  return result;
}

std::string without_terminal_codes(std::string_view text) {
  std::string plain;
  for (std::size_t at = text.find("\x1b["); at != std::string_view::npos; at = text.find("\x1b[")) {
    plain += text.substr(0, at);
    text.remove_prefix(std::min(text.find_first_not_of("0123456789:;?", at + 2), text.size() - 1) + 1);
  }
  return plain += text;
}

std::string printable(std::string_view text) {
  std::string result;
  each_character(text, [&](std::string_view character) {
    const auto last = static_cast<unsigned char>(character.back());
    const bool c0 = character.size() == 1 && (last < 0x20 || last == 0x7F) && last != '\n' && last != '\t';
    const bool c1 = character.front() == '\xC2' && last < 0xA0;
    result += c0 || c1 ? fmt::format("\\x{:02x}", last) : std::string(character);
  });
  return result;
}

void append_json_escaped(std::string& out, std::string_view text) {
  each_character(text, [&](std::string_view character) {
    const auto first = static_cast<unsigned char>(character.front());
    if (first == '"' || first == '\\') out += '\\';
    if (first < 0x20) {
      out += fmt::format("\\u{:04x}", first);
    } else {
      out += character;
    }
  });
}

std::string base64_encode(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()), reinterpret_cast<const unsigned char*>(bytes.data()),
                  static_cast<int>(bytes.size()));
  return text;
}

std::optional<std::string> base64_decode(std::string_view text) {
  std::string packed(text);
  std::erase_if(packed, [](unsigned char c) { return std::isspace(c) != 0; });
  std::string bytes(packed.size(), '\0');
  const int size =
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(packed.data()), static_cast<int>(packed.size()));
  if (size < 0) return std::nullopt;
  bytes.resize(size - (packed.ends_with("==") ? 2 : static_cast<int>(packed.ends_with('='))));
  return bytes;
}

std::string hex_encode(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return text;
}

std::string sha1(std::string_view bytes) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_Digest(bytes.data(), bytes.size(), digest.data(), &size, EVP_sha1(), nullptr);
  return {digest.begin(), digest.begin() + size};
}

std::string random_token(std::size_t length) {
  std::random_device random;
  std::string token;
  while (token.size() < length) token += fmt::format("{:08x}", random());
  return token.substr(0, length);
}

std::optional<std::chrono::nanoseconds> parse_duration(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, double>, 5> units{
      {{"ms", 0.001}, {"s", 1}, {"m", 60}, {"h", 3600}, {"d", 86400}}};
  constexpr double ten_years = 10.0 * 365 * 86400;
  const std::size_t length = text.size();
  double seconds = 0;
  do {
    double number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number, std::chars_format::fixed);
    if (error != std::errc() || !is_digit(text.front())) return std::nullopt;
    const bool bare = end == text.end() && text.size() == length;
    text = std::string_view(end, text.end());
    const auto* unit =
        std::find_if(units.begin(), units.end(), [&](auto each) { return text.starts_with(each.first); });
    if (!bare && unit == units.end()) return std::nullopt;
    seconds += bare ? number : number * unit->second;
    text.remove_prefix(bare ? 0 : unit->first.size());
  } while (!text.empty());
  if (seconds > ten_years) return std::nullopt;
  return std::chrono::round<std::chrono::nanoseconds>(std::chrono::duration<double>(seconds));
}

std::string format_duration(std::chrono::nanoseconds duration) {
  if (duration <= 0s) return "0s";
  if (duration < 1s) return fmt::format("{}ms", duration / 1ms);
  if (duration < 10s && duration % 1s >= 100ms) return fmt::format("{}.{}s", duration / 1s, duration % 1s / 100ms);
  const auto pair = [&](std::chrono::seconds large, char large_name, std::chrono::seconds small, char small_name) {
    const auto rest = duration % large / small;
    return fmt::format("{}{}", duration / large, large_name) + (rest == 0 ? "" : fmt::format("{}{}", rest, small_name));
  };
  if (duration < 1min) return fmt::format("{}s", duration / 1s);
  if (duration < 1h) return pair(1min, 'm', 1s, 's');
  return duration < 24h ? pair(1h, 'h', 1min, 'm') : pair(24h, 'd', 1h, 'h');
}

std::optional<WallTime> parse_time(std::string_view text) {
  namespace chrono = std::chrono;
  const auto fits = [&](std::string_view shape) {
    return text.size() >= shape.size() && std::equal(shape.begin(), shape.end(), text.begin(), [](char want, char c) {
             return want == '0' ? is_digit(c) : want == c;
           });
  };
  const auto two = [&](std::size_t at) { return ((text[at] - '0') * 10) + (text[at + 1] - '0'); };
  if (!fits("0000-00-00T00:00:00")) return std::nullopt;
  const auto date = chrono::year((two(0) * 100) + two(2)) / two(5) / two(8);
  if (!date.ok() || date.year() < chrono::year(1700) || date.year() > chrono::year(2250)) return std::nullopt;
  WallTime time = chrono::sys_days(date) + (two(11) * 1h) + (two(14) * 1min) + (two(17) * 1s);
  text.remove_prefix(19);
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    for (chrono::nanoseconds place = 100ms; !text.empty() && is_digit(text.front()); place /= 10) {
      time += (text.front() - '0') * place;
      text.remove_prefix(1);
    }
  }
  if (text == "Z") return time;
  if (text.size() != 6 || !(fits("+00:00") || fits("-00:00"))) return std::nullopt;
  return time + ((text.front() == '+' ? -1 : 1) * ((two(1) * 1h) + (two(4) * 1min)));
}

std::string format_time(WallTime time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts{};
  ::gmtime_r(&seconds, &parts);
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%S", &parts);
  const auto milliseconds = time.time_since_epoch() % 1s / 1ms;
  return text.data() + (milliseconds == 0 ? "Z" : fmt::format(".{:03}Z", milliseconds));
}

}  // namespace muster
