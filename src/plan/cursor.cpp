#include "plan/cursor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "plan/names.hpp"
#include "runtime/text.hpp"

namespace muster {

std::string Cursor::origin() const { return line_ == 0 ? *file_ : fmt::format("{}:{}", *file_, line_); }

std::string Cursor::placed(const std::string& message) const {
  return fmt::format("{}: {}{}", origin(), path_.empty() ? "" : path_ + ": ", message);
}

void Cursor::fail(const std::string& message) const { throw InputError(placed(message)); }

void Cursor::object(const std::string& message) const {
  constexpr std::size_t most_objections = 50;
  if (objections_ == nullptr || objections_->size() == most_objections) fail(message);
  // A template that serves for several roles is read once for each.
  if (std::count(objections_->begin(), objections_->end(), placed(message)) == 0)
    objections_->push_back(placed(message));
}

Cursor Cursor::child(const Node& node, const std::string& step) const {
  Cursor next(node, *file_, *origins_, path_.empty() ? step : path_ + "." + step, objections_);
  if (node.is_null() && node.key.empty()) next.line_ = line_;
  (*origins_)[next.path_] = next.origin();
  return next;
}

Cursor Cursor::operator[](const std::string& key) const { return child((*node_)[key], key); }

Cursor Cursor::require(const std::string& key) const {
  Cursor value = (*this)[key];
  if (!value) value.fail("this key is required");
  return value;
}

void Cursor::allow(const std::vector<std::string>& keys) const {
  for (const Cursor& entry : entries()) {
    if (std::find(keys.begin(), keys.end(), entry.key()) == keys.end()) {
      entry.object(fmt::format("unknown key \"{}\"; {}", entry.key(), suggest(entry.key(), keys)));
    }
  }
}

std::size_t Cursor::one_key_of(const std::vector<std::string>& keys) const {
  const auto present = [this](const std::string& key) { return !(*node_)[key].is_null(); };
  if (std::count_if(keys.begin(), keys.end(), present) != 1) fail("give exactly one of " + join(keys, ", "));
  return std::find_if(keys.begin(), keys.end(), present) - keys.begin();
}

std::vector<Cursor> Cursor::entries() const {
  if (*this && node_->kind != Node::Kind::map) fail("expected a map of keys and values");
  std::vector<Cursor> found;
  found.reserve(node_->children.size());
  for (const Node& entry : node_->children) found.push_back(child(entry, entry.key));
  return found;
}

std::vector<Cursor> Cursor::items() const {
  if (*this && node_->kind != Node::Kind::list) fail("expected a list, such as [a, b]");
  std::vector<Cursor> found;
  found.reserve(node_->children.size());
  for (const Node& item : node_->children) found.push_back(child(item, std::to_string(found.size())));
  return found;
}

std::vector<Cursor> Cursor::one_or_more() const { return is_scalar() ? std::vector{*this} : items(); }

std::string Cursor::text() const {
  if (!*this) fail("this has no value; for empty text write \"\", and put quotes around null or ~");
  if (!is_scalar()) fail("expected text; put quotes around a value that holds \": \", brackets or braces");
  if (node_->text.find('\0') != std::string::npos) fail("text cannot hold a NUL character");
  return node_->text;
}

std::vector<std::string> Cursor::texts() const {
  std::vector<std::string> found;
  for (const Cursor& item : one_or_more()) found.push_back(item.text());
  return found;
}

Labels Cursor::text_map() const {
  Labels found;
  for (const Cursor& entry : entries()) found[entry.key()] = entry.text();
  return found;
}

int Cursor::integer() const {
  const auto number = parse_integer(node_->text);
  if (number && *number <= std::numeric_limits<int>::max() && *number >= std::numeric_limits<int>::min())
    return static_cast<int>(*number);
  if (number) {
    object("the number is too large");
  } else {
    object(is_scalar() ? fmt::format("expected a whole number, not \"{}\"", text()) : "expected a whole number");
  }
  return 1;
}

bool Cursor::flag() const {
  if (!*this) return false;
  const std::string word = lower_case(text());
  if (word != "true" && word != "false") object(fmt::format("expected true or false, not \"{}\"", text()));
  return word == "true";
}

std::chrono::nanoseconds Cursor::duration() const {
  const auto value = parse_duration(text());
  if (!value) fail(fmt::format("\"{}\" is not a duration, such as 90s, 10m or 2h", text()));
  return *value;
}

std::size_t Cursor::choice(const std::vector<std::string>& choices) const {
  const auto found = std::find(choices.begin(), choices.end(), text());
  if (found != choices.end()) return found - choices.begin();
  object(fmt::format("unknown value \"{}\"; {}", text(), suggest(text(), choices)));
  return 0;
}

}  // namespace muster
