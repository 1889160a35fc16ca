#include "plan/command_line.hpp"

#include <fmt/core.h>

#include <utility>

#include "muster/error.hpp"
#include "runtime/text.hpp"

namespace muster {

std::vector<std::string> split_command(std::string_view text) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::string_view one = text.substr(at, 1);
    if (quote == 0 && contains(" \t\r\n", one)) {
      in_word = false;
      continue;
    }
    if (quote == 0 && contains("&|;<>", one)) {
      throw InputError(fmt::format(
          "no shell reads the command, so {} would be plain text; put it in quotes, or write sh -c \"...\"", one));
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (one[0] == quote || (quote == 0 && contains("'\"", one))) {
      quote = quote == 0 ? one[0] : '\0';
    } else if (one == "\\" && at + 1 < text.size() &&
               (quote == 0 || (quote == '"' && contains("\"\\$`", text.substr(at + 1, 1))))) {
      words.back() += text[++at];
    } else {
      words.back() += one;
    }
  }
  if (quote != 0) throw InputError(fmt::format("the quote {} is not closed", quote));
  return words;
}

std::string join_command(const std::vector<std::string>& words) {
  std::vector<std::string> quoted;
  for (const std::string& word : words) {
    const bool is_plain = !word.empty() && word.find_first_of(" \t\n'\"\\$&|;<>()`*?[{#~") == std::string::npos;
    quoted.push_back(is_plain ? word : "'" + replace_all(word, "'", "'\\''") + "'");
  }
  return join(quoted, " ");
}

}  // namespace muster
