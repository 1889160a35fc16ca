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
  /// The key, if this node is a child of a map. `line` is then the line of the key.
  std::string key;
  int line = 1;

  /// The child with that key, or a null node.
  const Node& operator[](std::string_view wanted) const;
  [[nodiscard]] bool is_null() const noexcept { return kind == Kind::null; }
};

/// Converts text that is UTF-8, or UTF-16 with a byte-order mark, to UTF-8 with no such mark and with plain newlines.
std::string as_utf8_lines(std::string_view bytes);

/// Reads the one document in `text`, which is UTF-8, or UTF-16 with a byte-order mark. Throws an `InputError` whose
/// message starts with `file:line`.
Node parse_document(std::string_view text, const std::string& file);
/// Like `parse_document`, for any number of documents. Empty documents are left out, and kubectl's `List` is replaced
/// by its items.
std::vector<Node> parse_documents(std::string_view text, const std::string& file);

/// Unquoted numbers and booleans become JSON numbers and booleans. Other scalars become strings.
boost::json::value to_json(const Node& node);
/// Converts a manifest that muster has generated. All its nodes get the line number `line`, where 0 means none.
Node to_node(const boost::json::value& value, int line);
/// Block-style YAML with sorted keys, as kubectl prints it.
std::string to_yaml(const boost::json::value& value);

}  // namespace muster
