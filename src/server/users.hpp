#pragma once

#include <string>
#include <vector>

#include "muster/error.hpp"

namespace muster::server {

struct User {
  std::string name;
  /// Hexadecimal.
  std::string token_sha256;
  /// The first is the default; `*` stands for all.
  std::vector<std::string> namespaces;
  /// May see and change everyone's notebooks.
  bool admin = false;

  [[nodiscard]] bool may_use(const std::string& namespace_name) const;
};

/// Reads the file of users; docs/server.md has its keys. Throws `InputError`.
std::vector<User> read_users(std::string_view text, const std::string& file);
std::string digest_of(std::string_view token);
/// By an Authorization header; null if it is nobody's.
const User* find_user(const std::vector<User>& users, std::string_view authorization);

}  // namespace muster::server
