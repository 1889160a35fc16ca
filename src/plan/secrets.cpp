#include "plan/secrets.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "runtime/text.hpp"

namespace muster {
namespace {

bool sounds_secret(std::string_view name) {
  std::string lower = replace_all(lower_case(name), "-", "_");
  // These tokens are a language model's.
  for (const char* harmless : {"tokenizer", "max_tokens", "new_tokens"}) lower = replace_all(lower, harmless, "");
  constexpr std::array words{"password", "passwd", "secret", "token", "credential"};
  return lower.ends_with("key") ||
         std::any_of(words.begin(), words.end(), [&](const char* word) { return contains(lower, word); });
}

std::string without_url_passwords(std::string text) {
  for (std::size_t at = text.find("://"); at != std::string::npos; at = text.find("://", at)) {
    at += 3;
    const std::size_t end = text.substr(at, text.find_first_of("/ ", at) - at).rfind('@');
    if (end != std::string::npos) text.replace(at, end, hidden_value);
  }
  return text;
}

/// Blanks the values in `HF_TOKEN=abc`, `--api-key="a b"` and `--password abc`.
std::string without_settings(std::string text) {
  constexpr const char* space = " \t\n;";
  for (std::size_t start = 0, end = 0; (end = text.find_first_of("= \t\n;", start)) < text.size(); start = end + 1) {
    const bool takes_value = text[end] == '=' || (text[end] == ' ' && text[start] == '-');
    if (!takes_value || end + 1 == text.size() || !sounds_secret(text.substr(start, end - start))) continue;
    const char first = text[++end];
    const std::size_t last = first == '"' || first == '\'' ? text.find_first_of(space, text.find(first, end + 1))
                                                           : text.find_first_of(space, end);
    text.replace(end, last - end, hidden_value);
  }
  return text;
}

void hide_secrets(Json& value, bool holds_settings) {
  if (value.is_string()) {
    value = without_settings(without_url_passwords(Field(value).text()));
  } else if (value.is_array()) {
    bool follows_flag = false;
    for (Json& item : value.get_array()) {
      const std::string text = item.is_string() ? Field(item).text() : "";
      if (std::exchange(follows_flag, text.starts_with('-') && !contains(text, "=") && sounds_secret(text)))
        item = hidden_value;
      hide_secrets(item, false);
    }
  } else if (value.is_object()) {
    const bool is_secret_variable = sounds_secret(Field(value)["name"].text());
    for (auto& entry : value.get_object()) {
      const std::string key = entry.key();
      // Ray's variables stand in a text of YAML.
      if (key == "runtimeEnvYAML" &&
          sounds_secret(replace_all(lower_case(Field(entry.value()).text()), "key", "token")))
        entry.value() = hidden_value;
      if (holds_settings ? sounds_secret(key) : (key == "value" && is_secret_variable) || key == "password")
        entry.value() = hidden_value;
      hide_secrets(entry.value(), key.ends_with("Conf") || key == "envVars" || key == "env");
    }
  }
}

}  // namespace

Json without_secrets(Json object) {
  hide_secrets(object, false);
  return object;
}

}  // namespace muster
