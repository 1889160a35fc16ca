#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace boost::json {
class value;
}

namespace muster {

/// YAML or JSON as it was typed: scalars stay text, and every node knows its line. Aliases and merge keys are expanded.
struct Node {
  enum class Kind : std::uint8_t { null, scalar, list, map };

  Kind kind = Kind::null;
  std::string text;
  bool quoted = false;
  std::vector<Node> children;
  /// For a map's child: its key. `line` is then the key's line.
  std::string key;
  int line = 1;

  /// The child with that key, or a null node.
  const Node& operator[](std::string_view wanted) const;
  [[nodiscard]] bool is_null() const noexcept { return kind == Kind::null; }
};

/// Reads the one document in `text`, which is UTF-8, or UTF-16 with a byte-order mark. Throws `InputError` that starts
/// with `file:line`.
Node parse_document(std::string_view text, const std::string& file);
/// The same for any number of documents. Empty ones are left out, and kubectl's `List` stands for its items.
std::vector<Node> parse_documents(std::string_view text, const std::string& file);

/// Unquoted numbers and booleans become such; other scalars become strings.
boost::json::value to_json(const Node& node);
/// For a manifest that muster has written itself. All its nodes get `line`; 0 means that there is none.
Node to_node(const boost::json::value& value, int line);
/// Block-style YAML with sorted keys, as kubectl prints it.
std::string to_yaml(const boost::json::value& value);

}  // namespace muster
