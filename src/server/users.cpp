#include "server/users.hpp"

#include <openssl/sha.h>

#include <algorithm>
#include <array>

#include "plan/cursor.hpp"
#include "plan/names.hpp"
#include "runtime/text.hpp"

namespace muster::server {

bool User::may_use(const std::string& namespace_name) const {
  return std::any_of(namespaces.begin(), namespaces.end(),
                     [&](const std::string& own) { return own == "*" || own == namespace_name; });
}

std::string digest_of(std::string_view token) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(token.data()), token.size(), digest.data());
  return hex_encode({reinterpret_cast<const char*>(digest.data()), digest.size()});
}

std::vector<User> read_users(std::string_view text, const std::string& file) {
  const Node document = parse_document(text, file);
  Labels origins;
  const Cursor root(document, file, origins);
  root.allow({"users"});
  std::vector<User> users;
  for (const Cursor& at : root.require("users").items()) {
    at.allow({"name", "token", "token_sha256", "namespaces", "admin"});
    const bool plain = at.one_key_of({"token", "token_sha256"}) == 0;
    if (plain && at["token"].text().size() < 16) at["token"].fail("a token needs at least 16 characters");
    const User user{at.require("name").text(),
                    plain ? digest_of(at["token"].text()) : lower_case(at["token_sha256"].text()),
                    at.require("namespaces").texts(), at["admin"].flag()};
    if (user.name.empty() || !is_label_value(user.name))
      at["name"].fail("a user's name is up to 63 letters, digits, dashes, dots and underscores");
    if (user.token_sha256.size() != 64 || user.token_sha256.find_first_not_of("0123456789abcdef") != std::string::npos)
      at["token_sha256"].fail("expected 64 hexadecimal digits");
    if (user.namespaces.empty() ||
        !std::all_of(user.namespaces.begin(), user.namespaces.end(),
                     [](const std::string& name) { return name == "*" || is_dns_label(name); })) {
      at["namespaces"].fail("expected namespaces' names, or \"*\" for all");
    }
    if (std::any_of(users.begin(), users.end(),
                    [&](const User& other) { return other.token_sha256 == user.token_sha256; }))
      at.fail("another user has the same token");
    users.push_back(user);
  }
  if (users.empty()) root["users"].fail("there must be a user");
  return users;
}

const User* find_user(const std::vector<User>& users, std::string_view authorization) {
  if (lower_case(authorization.substr(0, 7)) != "bearer ") return nullptr;
  // The time that comparing digests takes says nothing about a token.
  const std::string digest = digest_of(trim(authorization.substr(7)));
  const auto found =
      std::find_if(users.begin(), users.end(), [&](const User& user) { return user.token_sha256 == digest; });
  return found == users.end() ? nullptr : &*found;
}

}  // namespace muster::server
