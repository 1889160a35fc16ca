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
  /// A name or an IP address. An IPv6 address has no brackets here.
  std::string host;
  int port = 0;
  /// The path is percent-encoded, and has no slash at its end.
  std::string path;
  std::string user;
  std::string password;

  /// The host and port, as the Host header needs them.
  [[nodiscard]] std::string authority() const;
  /// The URL without its user and password, so that it is safe to show.
  [[nodiscard]] std::string text() const { return scheme + "://" + authority() + path; }
};

/// `fallback_scheme` is used if the text is a bare `host:port`.
std::optional<Url> parse_url(const std::string& text, const std::string& fallback_scheme);

using Query = std::vector<std::pair<std::string, std::string>>;
std::string percent_encode(std::string_view text);
std::string percent_decode(std::string_view text);
/// Appends `query` to `path`. Parameters with empty values are included.
std::string with_query(std::string path, const Query& query);

/// The proxy that `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` choose for `target`. It follows Go's rules, as kubectl
/// does.
std::optional<Url> choose_proxy(const Url& target, const std::function<std::string(const std::string&)>& variable);

}  // namespace muster::http
