#include "kinds/common/expansion.hpp"

#include <algorithm>
#include <cctype>
#include <utility>

#include "runtime/text.hpp"

namespace muster {
namespace {

bool is_name_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || contains("._-", {&c, 1}); }

bool path_stands_at(std::string_view text, std::size_t at, std::string_view path) {
  const std::size_t end = at + path.size();
  const std::string_view before = text.substr(0, at);
  const bool begins = at == 0 || before.ends_with("file://") || before.ends_with("local://") ||
                      !(is_name_character(text[at - 1]) || contains("/)}", text.substr(at - 1, 1)));
  return !path.empty() && begins && text.substr(at).starts_with(path) &&
         (end == text.size() || !is_name_character(text[end]));
}

bool names_a_host(const Expansion& expansion, std::string_view word, std::string_view rest) {
  const bool has_port = rest.size() > 1 && rest[0] == ':' && std::isdigit(static_cast<unsigned char>(rest[1])) != 0;
  const bool is_clear = has_port || contains(word, ".");
  for (const std::string& domain :
       {std::string(".cluster.local"), std::string(".svc"), "." + expansion.namespace_name}) {
    if (is_clear && expansion.hosts->contains(std::string(word))) return true;
    if (word.ends_with(domain)) word.remove_suffix(domain.size());
  }
  return is_clear && expansion.hosts->contains(std::string(word));
}

std::string with_hosts_replaced(const Expansion& expansion, std::string_view text) {
  if (expansion.hosts == nullptr) return std::string(text);
  std::string replaced;
  while (!text.empty()) {
    const auto size = std::find_if_not(text.begin(), text.end(), is_name_character) - text.begin();
    const std::string_view word = text.substr(0, std::max<std::size_t>(size, 1));
    text.remove_prefix(word.size());
    replaced += names_a_host(expansion, word, text) ? "127.0.0.1" : word;
  }
  return replaced;
}

}  // namespace

Value Expansion::of(std::string_view text) const {
  std::vector<Value> parts;
  std::string literal;
  std::size_t at = 0;
  const auto replace = [&](std::size_t size, Value value) {
    at += size;
    if (hosts != nullptr && value.references().empty()) {
      literal += value.evaluate({});  // It may be part of a host's name.
      return;
    }
    parts.emplace_back(with_hosts_replaced(*this, std::exchange(literal, {})));
    parts.push_back(std::move(value));
  };
  while (at < text.size()) {
    const std::string_view rest = text.substr(at);
    const std::size_t close = rest.starts_with("$(") ? rest.find(')') : std::string_view::npos;
    // The paths are tried in reverse order, so that /data/in comes before /data.
    auto path = paths.rbegin();
    while (path != paths.rend() && !path_stands_at(text, at, path->first)) ++path;
    const std::string name(close == std::string_view::npos ? "" : rest.substr(2, close - 2));
    if (!name.empty() && variables.contains(name)) {
      replace(close + 1, variables.at(name));
    } else if (!name.empty() && in_pod && std::all_of(name.begin(), name.end(), is_name_character)) {
      replace(close + 1, Reference{.kind = Reference::Kind::variable, .name = name});
    } else if (path != paths.rend()) {
      replace(path->first.size(), path->second);
    } else {
      literal += rest.front();
      at += rest.starts_with("$$") ? 2 : 1;
    }
  }
  literal = with_hosts_replaced(*this, literal);
  if (parts.empty()) return literal;
  parts.emplace_back(std::move(literal));
  return Value::join(std::move(parts));
}

}  // namespace muster
