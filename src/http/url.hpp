#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace muster::http {

struct Url {
  std::string scheme;
  /// Without brackets.
  std::string host;
  int port = 0;
  /// Encoded, and without a slash at its end.
  std::string path;
  std::string user;
  std::string password;

  /// For the Host header.
  [[nodiscard]] std::string authority() const;
  /// Without user and password, so that it can be shown.
  [[nodiscard]] std::string text() const { return scheme + "://" + authority() + path; }
};

/// `fallback_scheme` is for a bare `host:port`.
std::optional<Url> parse_url(const std::string& text, const std::string& fallback_scheme);

using Query = std::vector<std::pair<std::string, std::string>>;
std::string percent_encode(std::string_view text);
std::string percent_decode(std::string_view text);
/// Empty values are kept.
std::string with_query(std::string path, const Query& query);

/// The proxy that `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` choose for `target`, by Go's rules as kubectl has them.
std::optional<Url> choose_proxy(const Url& target, const std::function<std::string(const std::string&)>& variable);

}  // namespace muster::http
