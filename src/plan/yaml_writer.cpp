// Writes JSON values as block YAML. yaml-cpp's emitter takes over 100 ns for each byte, which is half a minute for the
// dry run of a large session.

#include <algorithm>
#include <set>

#include "plan/document.hpp"
#include "runtime/json.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {

/// A longer key has to be announced.
constexpr std::size_t longest_simple_key = 1000;

bool is_printable_ascii(std::string_view text) {
  unsigned char others = 0;
  for (const char c : text) others |= static_cast<unsigned char>(c - ' ') > '~' - ' ' ? 1 : 0;
  return others == 0;
}

/// Whether every reader takes this unquoted text for the same string, also one for YAML 1.1 such as kubectl's.
bool can_be_plain(std::string_view text) {
  static const std::set<std::string> words{"y", "n", "yes", "no", "on", "off", "true", "false", "null"};
  if (text.empty() || (std::isalpha(static_cast<unsigned char>(text.front())) == 0 && text.front() != '/'))
    return false;
  return is_printable_ascii(text) && !text.ends_with(':') && !text.ends_with(' ') && !contains(text, ": ") &&
         !contains(text, " #") && !words.contains(lower_case(text.substr(0, 6)));
}

/// A script is easier to read and to edit as a block. A block without indicators gives only such texts back unchanged.
bool fits_a_block(std::string_view text) {
  const auto is_visible = [](char c) { return c > ' ' && c <= '~'; };
  return text.size() > 2 && text.ends_with('\n') && text.find('\n') < text.size() - 1 && is_visible(text.front()) &&
         is_visible(text[text.size() - 2]) &&
         std::all_of(text.begin(), text.end(), [&](char c) { return is_visible(c) || c == ' ' || c == '\n'; });
}

std::string scalar(std::string_view text) {
  if (can_be_plain(text)) return std::string(text);
  // A JSON string is a YAML one, except that YAML refuses or folds these characters.
  std::string quoted = to_json_text(Json(text));
  for (const auto& [character, escape] : {std::pair("\x7f", "\\x7f"),
                                          {"\u2028", "\\u2028"},
                                          {"\u2029", "\\u2029"},
                                          {"\ufeff", "\\ufeff"},
                                          {"\ufffe", "\\ufffe"},
                                          {"\uffff", "\\uffff"}}) {
    if (contains(quoted, character)) quoted = replace_all(quoted, character, escape);
  }
  return quoted;
}

bool has_children(const Json& value) {
  return (value.is_object() && !value.get_object().empty()) || (value.is_array() && !value.get_array().empty());
}

class Writer {
 public:
  /// Its first line has been indented already. It ends with a newline.
  void write(const Json& value, std::size_t indent) {
    if (has_children(value))
      return value.is_object() ? map(value.get_object(), indent) : list(value.get_array(), indent);
    if (!value.is_string()) {
      text += value.is_null() ? "~" : to_json_text(value);
    } else if (const std::string_view string = value.get_string(); fits_a_block(string)) {
      text += '|';
      for (const std::string& line : split(string.substr(0, string.size() - 1), '\n'))
        (text += '\n').append(line.empty() ? 0 : std::max<std::size_t>(indent, 2), ' ').append(line);
    } else {
      text += scalar(string);
    }
    text += '\n';
  }

  std::string text;

 private:
  void map(const JsonObject& entries, std::size_t indent) {
    std::map<std::string_view, const Json*> sorted;
    for (const auto& entry : entries) sorted.emplace(entry.key(), &entry.value());
    for (std::size_t margin = 0; const auto& [name, child] : sorted) {
      text.append(std::exchange(margin, indent), ' ');
      if (const std::string key = scalar(name); key.size() > longest_simple_key) {
        text.append("? ").append(key).append("\n").append(indent, ' ');
      } else {
        text += key;
      }
      has_children(*child) ? text.append(":\n").append(indent + 2, ' ') : text.append(": ");
      write(*child, indent + 2);
    }
  }

  void list(const JsonArray& items, std::size_t indent) {
    for (std::size_t margin = 0; const Json& item : items) {
      text.append(std::exchange(margin, indent), ' ').append("- ");
      write(item, indent + 2);
    }
  }
};

}  // namespace

std::string to_yaml(const Json& value) {
  Writer writer;
  writer.write(value, 0);
  return std::move(writer.text);
}

}  // namespace muster
