#include "kube/oidc.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>

#include <filesystem>

#include "plan/document.hpp"
#include "runtime/json.hpp"
#include "runtime/worker.hpp"

namespace muster::kube {
namespace {
using namespace std::chrono_literals;
using std::chrono::system_clock;
namespace fs = std::filesystem;

/// kubectl renews a token as long before its end.
constexpr Duration margin = 10s;
constexpr Duration reply_limit = 30s;
constexpr std::size_t largest_reply = std::size_t{1} << 20;

/// The `config` of the user's auth provider. It blocks.
Labels read_settings(const OidcUser& user) {
  const Node document = parse_document(read_file(user.file), user.file);
  Labels settings;
  for (const Node& entry : document["users"].children) {
    if (entry["name"].text != user.name) continue;
    for (const Node& setting : entry["user"]["auth-provider"]["config"].children) settings[setting.key] = setting.text;
  }
  return settings;
}

/// It blocks.
void write_tokens(const OidcUser& user, const Labels& tokens) {
  Json document = to_json(parse_document(read_file(user.file), user.file));
  const JsonObject provider{{"auth-provider", JsonObject{{"config", json_object(tokens)}}}};
  merge_overlay(document, JsonObject{{"users", only(JsonObject{{"name", user.name}, {"user", provider}})}});
  replace_file(fs::canonical(user.file), to_yaml(document));
}

/// It gives nothing for a token that does not say.
std::optional<WallTime> expiry_of(const std::string& token) {
  const std::vector<std::string> parts = split(token, '.');
  std::string claims = parts.size() == 3 ? replace_all(replace_all(parts[1], "-", "+"), "_", "/") : "";
  claims.append((4 - claims.size() % 4) % 4, '=');
  const Json parsed = parse_json(base64_decode(claims).value_or("")).value_or(nullptr);
  const std::int64_t seconds = Field(parsed)["exp"].integer();
  if (seconds <= 0 || seconds > WallTime::duration::max() / 1s) return std::nullopt;
  return WallTime(seconds * 1s);
}

Task<Json> ask_issuer(std::string address, http::TlsOptions tls, http::Request request) {
  std::optional<http::Url> url = http::parse_url(address, "https");
  if (!url) throw http::Rejected(fmt::format("the OIDC issuer's address \"{}\" is not a URL", printable(address)));
  request.target = std::exchange(url->path, "") + (address.ends_with('/') ? "/" : "");
  http::Client issuer(*url, tls, http::choose_proxy(*url, environment_value));
  const auto exchange = [&]() -> Task<Json> {
    const std::unique_ptr<http::Response> response = co_await issuer.send(request);
    const Json reply = parse_json(co_await response->body().read_all(largest_reply)).value_or(nullptr);
    if (response->status() == 200) co_return reply;
    // Only the error's word is shown, since a description may quote the token.
    const std::string problem = fmt::format("the OIDC issuer at {} has answered {} {}", url->text(), response->status(),
                                            printable(Field(reply)["error"].text()));
    if (response->status() >= 500 || response->status() == 429) throw Error(problem);
    throw http::Rejected(problem + ", so the token cannot be refreshed; log in again");
  };
  std::optional<Json> reply = co_await with_timeout(reply_limit, exchange());
  if (!reply) throw Error("the OIDC issuer has not answered in " + format_duration(reply_limit));
  co_return std::move(*reply);
}

Task<Labels> refresh(OidcUser user, Labels settings) {
  http::TlsOptions tls{.authorities = base64_decode(settings["idp-certificate-authority-data"]).value_or("")};
  if (const std::string& file = settings["idp-certificate-authority"]; !file.empty())
    tls.authorities =
        co_await run_blocking([path = fs::path(user.file).parent_path() / file] { return read_file(path); });
  std::string issuer = settings["idp-issuer-url"];
  if (issuer.ends_with('/')) issuer.pop_back();
  const Json description = co_await ask_issuer(issuer + "/.well-known/openid-configuration", tls, {});

  http::Request request{.method = "POST", .headers = {{"Content-Type", "application/x-www-form-urlencoded"}}};
  http::Query form{{"grant_type", "refresh_token"}, {"refresh_token", settings["refresh-token"]}};
  if (const std::string& secret = settings["client-secret"]; secret.empty()) {
    form.emplace_back("client_id", settings["client-id"]);
  } else {
    const std::string pair = http::percent_encode(settings["client-id"]) + ":" + http::percent_encode(secret);
    request.headers.emplace_back("Authorization", "Basic " + base64_encode(pair));
  }
  request.body = http::with_query("", form).substr(1);
  const Json reply = co_await ask_issuer(Field(description)["token_endpoint"].text(), tls, request);
  Labels tokens{{"id-token", Field(reply)["id_token"].text()}};
  if (tokens["id-token"].empty()) throw http::Rejected("the OIDC issuer has given no id_token; log in again");
  if (const std::string next = Field(reply)["refresh_token"].text(); !next.empty()) tokens["refresh-token"] = next;
  co_return tokens;
}

/// A refresh token may work only once, so all of muster's clients on this machine take turns. The file itself is
/// replaced, and could not carry the lock.
Task<Fd> lock_folder_of(std::string file) {
  Fd folder = open_file(fs::path(file).parent_path(), O_RDONLY | O_DIRECTORY);
  while (::flock(folder.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) co_await sleep_for(50ms);
  co_return folder;
}

}  // namespace

Task<IdToken> current_id_token(OidcUser user, Notice notice) {
  const Fd lock = co_await lock_folder_of(user.file);
  Labels settings = co_await run_blocking([user] { return read_settings(user); });
  std::string token = settings["id-token"];
  const bool is_stale = token.empty() || expiry_of(token).value_or(WallTime::max()) - margin <= system_clock::now();
  const auto renew = [&]() -> Task<> {
    const Labels tokens = co_await refresh(user, settings);
    token = tokens.at("id-token");
    try {
      co_await run_blocking([user, tokens] { write_tokens(user, tokens); });
    } catch (const std::runtime_error& error) {
      notice(fmt::format("the refreshed OIDC tokens cannot be saved in {}: {}", user.file, error.what()));
    }
  };
  // An interrupt must not cost the user a refresh token that has just been used up.
  if (is_stale && !settings["refresh-token"].empty()) co_await stoppable(renew(), sleep_for(3s));
  const WallTime soon = system_clock::now() + 1s;
  co_return IdToken{token, std::max<WallTime>(soon, expiry_of(token).value_or(soon + 1min) - margin)};
}

}  // namespace muster::kube
