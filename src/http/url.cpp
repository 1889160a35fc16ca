#include "http/url.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <boost/url/encode.hpp>
#include <boost/url/parse.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

#include "muster/error.hpp"
#include "runtime/socket.hpp"
#include "runtime/text.hpp"

namespace muster::http {
namespace {

int default_port(const std::string& scheme) {
  if (scheme == "https") return 443;
  return scheme.starts_with("socks5") ? 1080 : 80;
}

/// Returns an IP address as a string of 0s and 1s, or an empty string if `host` is a name.
std::string address_bits(const std::string& host) {
  std::array<unsigned char, 16> bytes{};
  const int size = ::inet_pton(AF_INET, host.c_str(), bytes.data()) == 1
                       ? 4
                       : 16 * static_cast<int>(::inet_pton(AF_INET6, host.c_str(), bytes.data()) == 1);
  std::string bits;
  for (int bit = 0; bit < size * 8; ++bit) bits += (bytes.at(bit / 8) & (0x80 >> (bit % 8))) != 0 ? '1' : '0';
  return bits;
}

bool exempts(std::string rule, const std::string& host, int port) {
  if (rule == "*") return true;
  const std::string bits = address_bits(host);
  if (const std::size_t slash = rule.find('/'); slash != std::string::npos) {
    const std::string network = address_bits(rule.substr(0, slash));
    const auto length = parse_integer(rule.substr(slash + 1));
    return length && !bits.empty() && bits.size() == network.size() && bits.starts_with(network.substr(0, *length));
  }
  if (const std::size_t colon = rule.rfind(':'); colon != std::string::npos && !is_ip_address(rule)) {
    if (rule.substr(colon + 1) != std::to_string(port)) return false;
    rule.resize(colon);
    std::erase_if(rule, [](char c) { return c == '[' || c == ']'; });
  }
  if (!bits.empty()) return bits == address_bits(rule);
  if (rule.starts_with("*.")) rule.erase(0, 1);
  return !rule.empty() && (rule.starts_with('.') ? host.ends_with(rule) : host == rule || host.ends_with("." + rule));
}

}  // namespace

std::string Url::authority() const {
  const std::string both = join_host_port(host, port);
  return port == default_port(scheme) ? both.substr(0, both.rfind(':')) : both;
}

std::optional<Url> parse_url(const std::string& text, const std::string& fallback_scheme) {
  const std::string whole = contains(text, "://") ? text : fallback_scheme + "://" + text;
  const auto parsed = boost::urls::parse_uri(whole);
  if (!parsed || parsed->encoded_host().empty()) return std::nullopt;
  Url url{lower_case(std::string(parsed->scheme())), parsed->host_address(), parsed->port_number(),
          std::string(parsed->encoded_path()),       parsed->user(),         parsed->password()};
  if (parsed->port().empty()) url.port = default_port(url.scheme);
  while (url.path.ends_with('/')) url.path.pop_back();
  return url.port == 0 ? std::nullopt : std::optional(url);
}

std::string percent_encode(std::string_view text) { return boost::urls::encode(text, boost::urls::unreserved_chars); }

std::string percent_decode(std::string_view text) {
  const auto encoded = boost::urls::make_pct_string_view(text);
  return encoded ? encoded->decode() : std::string(text);
}

std::string with_query(std::string path, const Query& query) {
  for (const auto& [name, value] : query) {
    path.append(contains(path, "?") ? "&" : "?").append(name).append("=").append(percent_encode(value));
  }
  return path;
}

std::optional<Url> choose_proxy(const Url& target, const std::function<std::string(const std::string&)>& variable) {
  const auto either_case = [&](const std::string& name) {
    return variable(name).empty() ? variable(lower_case(name)) : variable(name);
  };
  const std::string name = target.scheme == "https" ? "HTTPS_PROXY" : "HTTP_PROXY";
  const std::string proxy = either_case(name);
  if (proxy.empty()) return std::nullopt;
  for (const std::string& rule : split(either_case("NO_PROXY") + ",127.0.0.0/8,::1", ',')) {
    if (exempts(lower_case(trim(rule)), lower_case(target.host), target.port)) return std::nullopt;
  }
  if (target.host == "localhost") return std::nullopt;
  std::optional<Url> url = parse_url(proxy, "http");
  if (!url) throw Error(name + " is not a URL");
  return url;
}

}  // namespace muster::http
