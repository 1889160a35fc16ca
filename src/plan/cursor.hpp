#pragma once

#include <chrono>
#include <string>
#include <utility>
#include <vector>

#include "muster/plan.hpp"
#include "plan/document.hpp"

namespace muster {

/// A place in a document that is being read strictly. Every error names the file, the line and the key.
class Cursor {
 public:
  /// The file and line of each key that is visited are recorded in `origins`. `file`, `root` and `origins` must outlive
  /// the cursor, and so must `objections` if it is given.
  Cursor(const Node& root, const std::string& file, Labels& origins, std::string path = "",
         std::vector<std::string>* objections = nullptr)
      : node_(&root),
        file_(&file),
        origins_(&origins),
        objections_(objections),
        path_(std::move(path)),
        line_(root.line) {}

  /// Where this node is, as `file:line`.
  [[nodiscard]] std::string origin() const;
  [[noreturn]] void fail(const std::string& message) const;
  /// For a mistake after which reading can go on. It is added to the objections, or without those it is a failure.
  void object(const std::string& message) const;

  /// Requires a map, and objects to other keys than these. Null counts as an empty map.
  void allow(const std::vector<std::string>& keys) const;
  Cursor operator[](const std::string& key) const;
  /// Like `[]`, for a key that must be there.
  [[nodiscard]] Cursor require(const std::string& key) const;
  /// Requires exactly one of `keys`, and returns its position among them.
  [[nodiscard]] std::size_t one_key_of(const std::vector<std::string>& keys) const;

  explicit operator bool() const noexcept { return !node_->is_null(); }
  [[nodiscard]] bool is_scalar() const noexcept { return node_->kind == Node::Kind::scalar; }
  [[nodiscard]] const std::string& key() const noexcept { return node_->key; }
  /// The keys that lead here, joined by dots.
  [[nodiscard]] const std::string& path() const noexcept { return path_; }
  [[nodiscard]] const Node& node() const noexcept { return *node_; }

  /// The children of a map, or of a list. Null has no children.
  [[nodiscard]] std::vector<Cursor> entries() const;
  [[nodiscard]] std::vector<Cursor> items() const;
  /// Like `items`, but one scalar counts as a list of one.
  [[nodiscard]] std::vector<Cursor> one_or_more() const;

  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string text_or(const std::string& fallback) const { return *this ? text() : fallback; }
  [[nodiscard]] std::vector<std::string> texts() const;
  [[nodiscard]] Labels text_map() const;
  /// This, `flag` and `choice` object to a value that does not fit, and give one with which reading can go on.
  [[nodiscard]] int integer() const;
  /// Reads a boolean. Null counts as false.
  [[nodiscard]] bool flag() const;
  [[nodiscard]] std::chrono::nanoseconds duration() const;
  /// Requires the text to be one of `choices`, and returns its position among them.
  [[nodiscard]] std::size_t choice(const std::vector<std::string>& choices) const;

 private:
  [[nodiscard]] std::string placed(const std::string& message) const;
  [[nodiscard]] Cursor child(const Node& node, const std::string& step) const;

  const Node* node_;
  const std::string* file_;
  Labels* origins_;
  std::vector<std::string>* objections_;
  std::string path_;
  int line_;
};

}  // namespace muster
