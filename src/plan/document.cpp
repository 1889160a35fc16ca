#include "plan/document.hpp"

#include <fmt/core.h>
#include <yaml-cpp/emitterstyle.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/node/node.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <cctype>
#include <charconv>
#include <map>
#include <set>
#include <sstream>

#include "muster/error.hpp"
#include "runtime/json.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {

/// Text that is copied from a web page often has these, and YAML takes them for letters.
constexpr std::string_view no_break_space = "\u00A0";
constexpr const char* no_break_advice =
    "this line has a no-break space (U+00A0), which YAML does not count as a space; replace it with a plain one";

constexpr int most_documents = 1000;
/// The size is limited because yaml-cpp can use some hundred bytes of memory for each byte that it reads.
constexpr std::size_t largest_document = std::size_t{4} << 20;
constexpr std::size_t deepest_nesting = 100;
constexpr const char* too_deep = "nesting is deeper than the limit of 100 levels";
constexpr std::size_t largest_expansion = std::size_t{64} << 20;

std::size_t weight(const Node& node) {
  std::size_t bytes = sizeof(Node) + node.text.size() + node.key.size();
  for (const Node& child : node.children) bytes += weight(child);
  return bytes;
}

std::size_t depth(const Node& node) {
  std::size_t deepest = 0;
  for (const Node& child : node.children) deepest = std::max(deepest, depth(child));
  return deepest + 1;
}

class Builder : public YAML::EventHandler {
 public:
  explicit Builder(std::string file) : file_(std::move(file)) {}

  [[noreturn]] void fail(int line, const std::string& message) const {
    throw InputError(fmt::format("{}:{}: {}", file_, line, message));
  }

  void OnDocumentStart(const YAML::Mark&) override { anchors_.clear(); }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { add({.line = mark.line + 1}, anchor); }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& text) override {
    add({.kind = Node::Kind::scalar, .text = text, .quoted = tag != "?", .line = mark.line + 1}, anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) fail(mark.line + 1, "an alias cannot be used inside its own anchor");
    charge(weight(found->second), mark.line + 1);
    check_depth(depth(found->second), mark.line + 1);
    add(found->second, YAML::NullAnchor);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(Node::Kind::list, mark, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(Node::Kind::map, mark, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

  std::vector<Node> roots;

 private:
  void charge(std::size_t bytes, int line) {
    spent_ += bytes;
    if (spent_ > largest_expansion) fail(line, "the document, with its aliases expanded, is over the limit of 64 MiB");
  }

  void check_depth(std::size_t more, int line) const {
    if (open_.size() + more > deepest_nesting) fail(line, too_deep);
  }

  void open(Node::Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    check_depth(1, mark.line + 1);
    open_.emplace_back(Node{.kind = kind, .line = mark.line + 1}, anchor);
  }

  void close() {
    auto [node, anchor] = std::move(open_.back());
    open_.pop_back();
    if (node.kind == Node::Kind::map) node.children = pair_up(std::move(node.children));
    add(std::move(node), anchor);
  }

  /// Turns a flat list of keys and values into keyed children. A key that comes from a merge (`<<`) never replaces one
  /// that is written out.
  [[nodiscard]] std::vector<Node> pair_up(std::vector<Node> flat) const {
    std::vector<Node> entries;
    std::vector<Node> merged;
    std::map<std::string, int> lines;
    for (std::size_t at = 0; at + 1 < flat.size(); at += 2) {
      const Node& key = flat[at];
      Node& value = flat[at + 1];
      if (key.kind != Node::Kind::scalar) fail(key.line, "a key must be text; put quotes around a value with {{ in it");
      if (!key.quoted && key.text.starts_with(no_break_space)) fail(key.line, no_break_advice);
      if (key.text == "<<" && !key.quoted) {
        for (const Node& source : value.kind == Node::Kind::list ? value.children : std::vector{value}) {
          if (source.kind != Node::Kind::map) fail(key.line, "<< takes a map, or a list of maps");
          merged.insert(merged.end(), source.children.begin(), source.children.end());
        }
        continue;
      }
      if (const auto [first, fresh] = lines.emplace(key.text, key.line); !fresh) {
        fail(key.line,
             fmt::format("duplicate key \"{}\", first on line {}; keep one of them", key.text, first->second));
      }
      value.key = key.text;
      value.line = key.line;
      entries.push_back(std::move(value));
    }
    for (Node& entry : merged) {
      if (lines.emplace(entry.key, entry.line).second) entries.push_back(std::move(entry));
    }
    return entries;
  }

  void add(Node node, YAML::anchor_t anchor) {
    charge(anchor == YAML::NullAnchor ? sizeof(Node) : weight(node), node.line);
    if (anchor != YAML::NullAnchor) anchors_[anchor] = node;
    if (!open_.empty()) {
      open_.back().first.children.push_back(std::move(node));
    } else if (node["kind"].text == "List" && node["items"].kind == Node::Kind::list) {
      roots.insert(roots.end(), node["items"].children.begin(), node["items"].children.end());
    } else if (!node.is_null()) {
      roots.push_back(std::move(node));
    }
  }

  std::string file_;
  std::vector<std::pair<Node, YAML::anchor_t>> open_;
  std::map<YAML::anchor_t, Node> anchors_;
  std::size_t spent_ = 0;
};

/// JSON writes characters past U+FFFF as two \u escapes, which YAML refuses.
std::string join_surrogate_escapes(std::string_view json) {
  std::string text;
  for (std::size_t at = 0; at < json.size();) {
    const bool pair = json.substr(at).starts_with("\\u") && lower_case(json.substr(at + 2, 2)) >= "d8" &&
                      lower_case(json.substr(at + 2, 2)) <= "db";
    const std::size_t length = pair ? 12 : (json[at] == '\\' ? 2 : 1);
    const std::string piece(json.substr(at, length));
    text += pair ? Field(parse_json('"' + piece + '"').value_or(nullptr)).text() : piece;
    at += length;
  }
  return text;
}

std::size_t most_open_brackets(std::string_view text) {
  std::size_t open = 0;
  std::size_t most = 0;
  for (const char c : text) {
    if (c == '[' || c == '{') most = std::max(most, ++open);
    if ((c == ']' || c == '}') && open > 0) --open;
  }
  return most;
}

/// What is wrong with a line although it cannot be seen, or null.
const char* unseen_mistake_in(std::string_view line) {
  const std::size_t indent = line.find_first_not_of(" \t");
  if (trim(line).empty()) return nullptr;
  if (line.find('\t') < indent) return "YAML does not allow tabs in indentation; use spaces";
  const std::string_view before = line.substr(0, line.find(no_break_space));
  const bool is_structure = before.size() == indent || before.ends_with(':') || before.ends_with('-');
  return before.size() < line.size() && is_structure ? no_break_advice : nullptr;
}

}  // namespace

/// YAML counts a lone carriage return as a line break, but yaml-cpp does not.
std::string as_utf8_lines(std::string_view bytes) {
  std::string text(bytes);
  if (const bool big_endian = bytes.starts_with("\xFE\xFF"); big_endian || bytes.starts_with("\xFF\xFE")) {
    std::u16string units;
    const auto byte = [&](std::size_t at) { return static_cast<unsigned char>(bytes[big_endian ? at : at ^ 1]); };
    for (std::size_t at = 0; at + 1 < bytes.size(); at += 2)
      units += static_cast<char16_t>(byte(at) << 8 | byte(at + 1));
    text = boost::locale::conv::utf_to_utf<char>(units);
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n");
}

const Node& Node::operator[](std::string_view wanted) const {
  static const Node absent;
  const auto found = std::find_if(children.begin(), children.end(), [&](const Node& n) { return n.key == wanted; });
  return kind == Kind::map && found != children.end() ? *found : absent;
}

std::vector<Node> parse_documents(std::string_view text, const std::string& file) {
  Builder builder(file);
  if (text.size() > largest_document) throw InputError(file + " is larger than the limit of 4 MiB");
  const std::string lines = as_utf8_lines(text);
  if (const std::size_t zero = lines.find('\0'); zero != std::string::npos) {
    builder.fail(static_cast<int>(split(lines.substr(0, zero + 1), '\n').size()),
                 "this has a zero byte, so it is not UTF-8 text; save it as that");
  }
  // yaml-cpp reads to the closing bracket before it reports the opening one, so the usual check of nesting would come
  // too late. The bound here is loose, because brackets in ordinary text are counted too.
  if (most_open_brackets(lines) > 100 * deepest_nesting) builder.fail(1, too_deep);
  const bool json = trim(lines).starts_with('{') && parse_json(lines).has_value();
  std::istringstream input(json ? join_surrogate_escapes(lines) : lines);
  try {
    YAML::Parser parser(input);
    // At a stray comma, yaml-cpp can report empty documents forever, so their number is limited.
    for (int documents = 0; parser.HandleNextDocument(builder); ++documents) {
      if (documents == most_documents)
        builder.fail(1, fmt::format("this has a stray comma, or more documents than the limit of {}", most_documents));
    }
  } catch (const YAML::Exception& error) {
    int number = 0;
    for (const std::string& line : split(lines, '\n')) {
      if (++number > error.mark.line + 2) break;
      if (const char* mistake = unseen_mistake_in(line)) builder.fail(number, mistake);
    }
    builder.fail(error.mark.line + 1, "this is not valid YAML: " + error.msg);
  }
  return std::move(builder.roots);
}

Node parse_document(std::string_view text, const std::string& file) {
  std::vector<Node> documents = parse_documents(text, file);
  if (documents.size() > 1)
    throw InputError(
        fmt::format("{}:{}: a second document starts here, but only one is read", file, documents[1].line));
  return documents.empty() ? Node() : std::move(documents.front());
}

Json to_json(const Node& node) {
  switch (node.kind) {
    case Node::Kind::null: return nullptr;
    case Node::Kind::scalar: {
      if (node.quoted) return Json(node.text);
      std::optional<Json> typed = parse_json(node.text);
      return typed && (typed->is_bool() || typed->is_int64()) ? *typed : Json(node.text);
    }
    case Node::Kind::list: {
      JsonArray items;
      for (const Node& child : node.children) items.push_back(to_json(child));
      return items;
    }
    case Node::Kind::map: break;
  }
  JsonObject entries;
  for (const Node& child : node.children) entries[child.key] = to_json(child);
  return entries;
}

Node to_node(const Json& value, int line) {
  Node node{.line = line};
  if (value.is_object()) {
    node.kind = Node::Kind::map;
    for (const auto& entry : value.get_object())
      node.children.emplace_back(to_node(entry.value(), line)).key = entry.key();
  } else if (value.is_array()) {
    node.kind = Node::Kind::list;
    for (const Json& item : value.get_array()) node.children.push_back(to_node(item, line));
  } else if (!value.is_null()) {
    node.kind = Node::Kind::scalar;
    node.quoted = value.is_string();
    node.text = node.quoted ? Field(value).text() : to_json_text(value);
  }
  return node;
}

}  // namespace muster
