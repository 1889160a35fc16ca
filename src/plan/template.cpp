#include "plan/template.hpp"

#include <fmt/core.h>

#include <array>

#include "muster/error.hpp"
#include "plan/names.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {

struct Word {
  std::string_view text;
  Reference::Kind kind;
  bool takes_name;
  bool takes_target;
};

using enum Reference::Kind;
constexpr std::array<Word, 14> words{{
    {"session", session, false, false},
    {"index", index, false, false},
    {"restarts", restarts, false, false},
    {"reruns", reruns, false, false},
    {"workspace", workspace, false, false},
    {"volume", volume, true, false},
    {"env", variable, true, false},
    {"replicas", replicas, false, true},
    {"host", host, false, true},
    {"hosts", hosts, false, true},
    {"ready", ready, true, true},
    {"port", port, true, true},
    {"address", address, true, true},
    {"addresses", addresses, true, true},
}};

Reference parse_reference(std::string_view text) {
  const std::vector<std::string> parts = split(text, '.');
  for (const std::size_t at : {0, 1}) {
    for (const Word& word : words) {
      if (parts.size() != at + (word.takes_name ? 2 : 1) || parts[at] != word.text) continue;
      if (at == 1 && (!word.takes_target || parts[0].empty())) continue;
      return {.kind = word.kind, .target = at == 1 ? parts[0] : "", .name = word.takes_name ? parts.back() : ""};
    }
  }
  std::vector<std::string> forms;
  for (const Word& word : words) {
    const std::string form =
        std::string(word.text) + (word.takes_name ? "." + (parts.size() > 1 ? parts.back() : "NAME") : "");
    forms.push_back(form);
    if (word.takes_target && parts.size() > 1) forms.push_back(parts[0] + "." + form);
  }
  const std::string near = suggest(text, forms);
  throw InputError(fmt::format("unknown name {{{{{}}}}}; {}", text,
                               near.ends_with('?') ? near : "to pass braces to the program, write {{'{{'}}"));
}

}  // namespace

Value parse_template(std::string_view text) {
  std::vector<Value> parts;
  for (std::size_t open = text.find("{{"); open != std::string_view::npos; open = text.find("{{")) {
    parts.emplace_back(std::string(text.substr(0, open)));
    text.remove_prefix(std::min(text.find_first_not_of(' ', open + 2), text.size()));
    const bool quoted = text.starts_with('\'') || text.starts_with('"');
    const std::size_t quote_end = quoted ? text.find(text.front(), 1) : 0;
    const std::size_t close = text.find("}}", quote_end);
    if (close == std::string_view::npos || (quoted && trim(text.substr(0, close)).size() != quote_end + 1)) {
      throw InputError("{{ is not closed; to pass braces to the program, write {{'{{'}}");
    }
    parts.push_back(quoted ? Value(std::string(text.substr(1, quote_end - 1)))
                           : parse_reference(trim(text.substr(0, close))));
    text.remove_prefix(close + 2);
  }
  if (parts.empty()) return std::string(text);
  parts.emplace_back(std::string(text));
  return Value::join(std::move(parts));
}

std::string to_template(const Reference& reference) {
  std::string text = reference.replica ? replica_name(reference.target, *reference.replica) : reference.target;
  for (const Word& word : words) {
    if (word.kind != reference.kind) continue;
    text += fmt::format("{}{}{}", text.empty() ? "" : ".", word.text, word.takes_name ? "." + reference.name : "");
  }
  return "{{" + text + "}}";
}

}  // namespace muster
