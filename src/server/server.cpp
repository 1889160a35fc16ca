#include "server/server.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kinds/registry.hpp"
#include "server/assets.hpp"
#include "server/notebook_door.hpp"
#include "server/openapi_yaml.hpp"

namespace muster::server {
namespace {
using namespace std::chrono_literals;

constexpr std::size_t largest_body = std::size_t{1} << 20;
constexpr std::size_t most_connections = 500;
constexpr const char* json_type = "application/json";

std::optional<std::vector<std::string>> match(std::string_view pattern, std::string_view path) {
  const std::vector<std::string> wanted = split(pattern, '/');
  const std::vector<std::string> given = split(path, '/');
  if (wanted.size() != given.size()) return std::nullopt;
  std::vector<std::string> steps;
  for (std::size_t at = 0; at < wanted.size(); ++at) {
    if (wanted[at].starts_with('{') ? given[at].empty() : wanted[at] != given[at]) return std::nullopt;
    if (wanted[at].starts_with('{')) steps.push_back(http::percent_decode(given[at]));
  }
  return steps;
}

const Routes& all_routes() {
  static const Routes all = [] {
    Routes gathered;
    for (const Routes& some : {job_routes(), log_routes(), submitting_routes(), notebook_routes(), submarine_routes()})
      gathered.insert(gathered.end(), some.begin(), some.end());
    return gathered;
  }();
  return all;
}

Labels query_of(const std::string& target) {
  Labels query;
  for (const std::string& pair : split(target.substr(std::min(target.find('?'), target.size() - 1) + 1), '&')) {
    const std::size_t equals = std::min(pair.find('='), pair.size());
    query[http::percent_decode(pair.substr(0, equals))] =
        http::percent_decode(pair.substr(std::min(equals + 1, pair.size())));
  }
  return query;
}

int status_for(const Error& error) {
  if (const auto* refusal = dynamic_cast<const Refusal*>(&error)) return refusal->status;
  if (dynamic_cast<const NameTaken*>(&error) != nullptr) return 409;
  if (dynamic_cast<const InputError*>(&error) != nullptr) return 400;
  if (dynamic_cast<const NotFound*>(&error) != nullptr) return 404;
  // A 401 from the cluster is about the server's own account.
  const auto* api = dynamic_cast<const kube::ApiError*>(&error);
  return api != nullptr && api->status >= 400 && api->status < 500 && api->status != 401 ? api->status : 502;
}

std::string envelope(int status, const Json& message, const Json& result) {
  const std::string name = replace_all(http::status_name(status), " ", "_");
  std::string upper;
  for (const char c : name) upper += static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  return to_json_text(JsonObject{{"status", upper},
                                 {"code", status},
                                 {"success", status == 200},
                                 {"message", message},
                                 {"result", result},
                                 {"attributes", JsonObject()}});
}

}  // namespace

std::string foreign_source(const http::Headers& headers, const std::vector<std::string>& hosts) {
  const std::string authority = lower_case(http::header_value(headers, "host"));
  const std::string host = http::parse_url(authority, "http").value_or(http::Url()).host;
  // Another site's page could otherwise point a name of its own at this address.
  if (host != "localhost" && !is_ip_address(host) && std::count(hosts.begin(), hosts.end(), host) == 0) {
    return fmt::format("the server does not answer to the name \"{}\"; see --allow-host", host);
  }
  const std::string origin = lower_case(http::header_value(headers, "origin"));
  return origin.empty() || origin == "http://" + authority || origin == "https://" + authority
             ? ""
             : "requests from other origins are refused";
}

Task<> Server::run(Listener& listener, const http::TlsContext* tls) {
  const http::Headers always{
      {"Content-Security-Policy",
       "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'"},
      {"X-Content-Type-Options", "nosniff"},
      {"Referrer-Policy", "no-referrer"},
      {"Cache-Control", "no-store"}};
  const http::ServerOptions options{.largest_body = largest_body,
                                    .most_connections = most_connections,
                                    .patience = 10s,
                                    .tls = tls,
                                    .headers = always,
                                    .divert = [this](http::MessageReader& request, ByteStream& connection) {
                                      return pass_to_notebook(cluster_, users_, request, connection);
                                    }};
  const auto handle = [this](const http::Request& request, http::Reply& reply) { return answer(request, reply); };
  co_await with_scope([&](Scope& scope) -> Task<> {
    scope.spawn(cluster_.shared->feeds.run());
    scope.spawn(http::serve(listener, handle, options));
    co_return;
  });
}

Task<> Server::answer(const http::Request& request, http::Reply& reply) {
  const TimePoint began = now();
  std::string name = "other";
  const auto respond = [&]() -> Task<> {
    int status = 500;
    std::string message;
    try {
      co_return co_await route(request, reply, name);
    } catch (const Error& error) {
      std::tie(status, message) = std::pair(status_for(error), error.what());
    } catch (const Cancelled&) {
      throw;
    } catch (const std::exception& error) {
      cluster_.notice(message = fmt::format("internal error in {}: {}", name, error.what()));
    }
    if (reply.status() != 0) co_return;
    if (status == 401) reply.headers.emplace_back("WWW-Authenticate", "Bearer");
    co_await reply.send(
        status, json_type,
        valid_utf8(request.target.starts_with("/api/") ? envelope(status, Json(message), nullptr)
                                                       : to_json_text(json_object({{"error", message}}))));
  };
  const auto count = [&]() -> Task<> {
    --answering_;
    Tally& tally = tallies_[{name, reply.status()}];
    ++tally.count;
    tally.seconds += std::chrono::duration<double>(now() - began).count();
    co_return;
  };
  ++answering_;
  co_await finally(respond(), count(), 1s);
}

/// These hold nothing about any job.
Task<bool> Server::answer_anyone(std::string path, http::Reply& reply) {
  static const std::string openapi = to_json_text(
      to_json(parse_document(replace_all(openapi_yaml, "JOB_TYPES", join(job_types(), ", ")), "openapi.yaml")));
  static const std::map<std::string, std::pair<const char*, std::string_view>> files = [] {
    const std::map<std::string, const char*> types{
        {".html", "text/html; charset=utf-8"}, {".css", "text/css"}, {".js", "text/javascript; charset=utf-8"}};
    std::map<std::string, std::pair<const char*, std::string_view>> all{{"/openapi.json", {json_type, openapi}},
                                                                        {"/healthz", {"text/plain", "ok\n"}},
                                                                        {"/readyz", {"text/plain", "ok\n"}}};
    for (const auto& [name, content] : page_files())
      all["/" + (name == "index.html" ? "" : name)] = {types.at(name.substr(name.rfind('.'))), content};
    return all;
  }();
  if (!files.contains(path)) co_return false;
  if (path == "/readyz" && cluster_.config) {
    Access access(cluster_, the_server());
    try {
      if (!co_await with_timeout(3s, access.client("").get("/version"))) throw Error("no reply");
    } catch (const Error&) {
      throw Refusal(503, "the cluster cannot be reached");
    }
  }
  co_await reply.send(200, files.at(path).first, std::string(files.at(path).second));
  co_return true;
}

Task<> Server::route(const http::Request& request, http::Reply& reply, std::string& name) {
  if (const std::string why = foreign_source(request.headers, hosts_); !why.empty()) throw Refusal(403, why);
  std::string path = request.target.substr(0, request.target.find('?'));
  if (path.size() > 1 && path.ends_with('/')) path.pop_back();
  if (request.method == "GET" && co_await answer_anyone(path, reply)) {
    name = "GET " + path;
    co_return;
  }
  const User* user = find_user(users_, http::header_value(request.headers, "authorization"));
  if (user == nullptr) throw Refusal(401, "this needs a valid token, as `Authorization: Bearer TOKEN`");
  if (request.method == "GET" && path == "/metrics") {
    name = "GET /metrics";
    co_return co_await reply.send(200, "text/plain; version=0.0.4", metrics());
  }

  const bool enveloped = path.starts_with("/api/");
  std::vector<std::string> methods;
  for (const Route& route : all_routes()) {
    const std::optional<std::vector<std::string>> steps = match(route.path, path);
    if (steps) methods.emplace_back(route.method);
    if (!steps || route.method != request.method) continue;
    name = fmt::format("{} {}", route.method, route.path);
    Call call{{cluster_, *user}, request, reply, *steps, query_of(request.target)};
    const Json result = co_await route.answer(call);
    if (request.method != "GET") {
      cluster_.shared->note_write();
      cluster_.notice(fmt::format("{}: {} {}", user->name, request.method, path));
    }
    if (reply.status() == 0)
      co_await reply.send(200, json_type,
                          valid_utf8(enveloped ? envelope(200, nullptr, result) : to_json_text(result)));
    co_return;
  }
  if (methods.empty()) throw Refusal(404, "there is no such route; /openapi.json lists them");
  reply.headers.emplace_back("Allow", join(methods, ", "));
  throw Refusal(405, "this route takes " + join(methods, ", "));
}

std::string Server::metrics() const {
  std::string text = fmt::format(
      "# HELP muster_http_requests_in_flight Requests and streams under way.\n# TYPE muster_http_requests_in_flight "
      "gauge\n"
      "muster_http_requests_in_flight {}\n"
      "# HELP muster_http_request_duration_seconds Requests that have ended, and their time.\n# TYPE "
      "muster_http_request_duration_seconds summary\n",
      answering_);
  for (const auto& [key, tally] : tallies_) {
    text += fmt::format(
        "muster_http_request_duration_seconds_count{{route=\"{0}\",code=\"{1}\"}} "
        "{2}\nmuster_http_request_duration_seconds_sum{{route=\"{0}\",code=\"{1}\"}} {3:.6f}\n",
        key.first, key.second, tally.count, tally.seconds);
  }
  return text;
}

}  // namespace muster::server
