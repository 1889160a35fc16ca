#include "kube/client.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>

#include "runtime/trace.hpp"

namespace muster::kube {
namespace {
using namespace std::chrono_literals;

constexpr std::size_t largest_reply = std::size_t{256} << 20;
/// Above the 30 s that an admission webhook may take.
constexpr Duration reply_time_limit = 35s;
/// A 500 is as likely to be a broken webhook or kubelet as a passing fault, so it gets only a few tries.
constexpr int tries_on_doubtful_errors = 6;
/// A pod in a service mesh has no network until its proxy is up.
constexpr Duration proxy_patience = 1min;
constexpr std::string_view creation_annotation = "muster/creation";

/// A failure after which the request must not be sent again.
class Final : public Error {
 public:
  using Error::Error;
};

JsonObject& child_object(JsonObject& parent, std::string_view key) {
  Json& child = parent[key];
  return child.is_object() ? child.get_object() : child.emplace_object();
}

}  // namespace

std::string Collection::path() const {
  return fmt::format("/{}/{}{}/{}", contains(group_version, "/") ? "apis" : "api", group_version,
                     namespace_name.empty() ? "" : "/namespaces/" + http::percent_encode(namespace_name), plural);
}

JsonObject owner_reference(Field owner) {
  const Meta meta = meta_of(owner);
  return json_object({{"apiVersion", owner["apiVersion"].text()},
                      {"kind", owner["kind"].text()},
                      {"name", meta.name},
                      {"uid", meta.uid}});
}

Client::Client(Config config, Notice notice, Duration patience)
    : config_(std::move(config)),
      notice_(std::move(notice)),
      patience_(patience),
      http_(config_.server, config_.tls, config_.proxy),
      credentials_(config_, http_, notice_) {}

WallTime Client::server_time() const { return clock_reading_.first + (now() - clock_reading_.second); }

void Client::note_reply(const http::Headers& headers) {
  has_answered_ = true;
  if (std::exchange(unreachable_, false)) notice_("the API server answers again");
  for (const auto& [name, value] : headers) {
    const std::string key = lower_case(name);
    if (std::tm date{}; key == "date" && ::strptime(value.c_str(), "%a, %d %b %Y %H:%M:%S", &date) != nullptr) {
      clock_reading_ = {std::chrono::system_clock::from_time_t(::timegm(&date)), now()};
    } else if (key == "retry-after") {
      retry_after_ = now() + (std::clamp<std::int64_t>(parse_integer(value).value_or(0), 0, 60) * 1s);
    } else if (key == "warning" && warnings_.size() < 100 && warnings_.insert(value).second) {
      const std::size_t start = value.find('"') + 1;
      notice_("the API server warns: " + replace_all(value.substr(start, value.rfind('"') - start), "\\\"", "\""));
    }
  }
}

Task<> Client::persist(Attempt attempt) {
  const TimePoint started = now();
  Backoff backoff(100ms, 2s, 0.5);
  bool replayed = false;
  int doubtful = 0;
  while (true) {
    http::Headers headers{{"User-Agent", "muster/" MUSTER_VERSION}, {"Accept", "application/json, */*"}};
    int credentials = 0;
    try {
      credentials = co_await credentials_.sign(headers);
      co_return co_await attempt(std::move(headers));
    } catch (const ApiError& error) {
      if (error.status == 401) credentials_.refused(credentials);
      if (error.status == 401 && !std::exchange(replayed, true)) continue;
      if (error.status == 500 || error.status == 403) ++doubtful;
      if (!error.is_passing() || doubtful >= tries_on_doubtful_errors || now() - started >= patience_) throw;
    } catch (const http::Rejected&) {
      throw;
    } catch (const Final&) {
      throw;
    } catch (const Error& error) {
      http_.drop_idle();
      const std::string problem =
          fmt::format("cannot reach the API server at {}: {}", config_.server.text(), error.what());
      // Even a first request may have been acted on, if it got as far as a connection.
      const bool may_lack_network = config_.is_of_pod && now() - started < proxy_patience;
      const bool hopeless = !has_answered_ && !may_lack_network && (http_.local_host().empty() || ++doubtful >= 3);
      if (hopeless || now() - started >= patience_) throw Error(problem);
      if (now() - started >= 1s && !std::exchange(unreachable_, true)) notice_(problem + "; still trying");
    }
    co_await sleep_until(std::max(now() + backoff.next(), retry_after_));
  }
}

Task<std::unique_ptr<http::Response>> Client::send(http::Request request, http::Headers signature) {
  request.headers.insert(request.headers.end(), signature.begin(), signature.end());
  const std::string line = request.method + " " + request.target;
  std::unique_ptr<http::Response> response = co_await http_.send(std::move(request));
  trace(fmt::format("{}: {}", line, response->status()));
  note_reply(response->headers());
  if (response->status() < 300) co_return response;
  const std::string body = co_await response->body().read_all(largest_reply);
  throw ApiError::from_reply(response->status(), body);
}

Task<Json> Client::call(http::Request request) {
  if (!request.body.empty()) {
    request.headers.emplace_back("Content-Type",
                                 request.method == "PATCH" ? "application/merge-patch+json" : "application/json");
  }
  std::string body;
  const auto exchange = [&](http::Headers signature) -> Task<> {
    const std::unique_ptr<http::Response> response = co_await send(request, std::move(signature));
    body = co_await response->body().read_all(largest_reply);
  };
  co_await persist([&](http::Headers signature) -> Task<> {
    if (!co_await with_timeout(reply_time_limit, exchange(std::move(signature)))) {
      throw Error("no reply in " + format_duration(reply_time_limit));
    }
  });
  std::optional<Json> reply = parse_json(body);
  if (!reply) throw Error(config_.server.text() + " did not answer with JSON; is it a Kubernetes API server?");
  co_return std::move(*reply);
}

Task<bool> Client::serves(Collection collection) {
  const Json group = (co_await find("/apis/" + collection.group_version)).value_or(nullptr);
  co_return Field(group)["resources"].find("name", collection.plural).exists();
}

Task<Json> Client::look(std::string path) {
  try {
    co_return (co_await find(std::move(path))).value_or(nullptr);
  } catch (const ApiError& error) {
    if (!error.is_denied()) throw;
  }
  co_return nullptr;
}

Task<Json> Client::get(std::string path) { return call({.target = std::move(path)}); }

Task<Json> Client::post(std::string path, JsonObject object) {
  return call({.method = "POST", .target = std::move(path), .body = to_json_text(std::move(object))});
}

Task<Json> Client::patch(std::string path, JsonObject changes) {
  return call({.method = "PATCH", .target = std::move(path), .body = to_json_text(std::move(changes))});
}

Task<Json> Client::replace(std::string path, Json object) {
  return call({.method = "PUT", .target = std::move(path), .body = to_json_text(object)});
}

Task<std::optional<Json>> Client::find(std::string path) {
  try {
    co_return std::optional<Json>(std::in_place, co_await get(std::move(path)));
  } catch (const ApiError& error) {
    if (error.status != 404) throw;
  }
  co_return std::nullopt;
}

Task<Listing> Client::list(Collection collection, http::Query selectors) {
  Listing all;
  co_await list_pages(std::move(collection), std::move(selectors), [&](Listing page) {
    if (page.first) all.items.clear();
    for (Json& item : page.items) all.items.push_back(std::move(item));
    all.resource_version = page.resource_version;
  });
  co_return all;
}

Task<> Client::list_pages(Collection collection, http::Query selectors, std::function<void(Listing)> take) {
  const std::string first_page = http::with_query(collection.path() + "?limit=500", selectors);
  std::string token;
  while (true) {
    Json reply;
    try {
      reply = co_await get(token.empty() ? first_page : http::with_query(first_page, {{"continue", token}}));
    } catch (const ApiError& error) {
      if (error.status != 410 || token.empty()) throw;
      token.clear();
      continue;
    }
    const Field metadata = Field(reply)["metadata"];
    Listing page{.resource_version = metadata["resourceVersion"].text(), .first = token.empty()};
    token = metadata["continue"].text();
    page.last = token.empty();
    if (Field(reply)["items"].json().is_array()) page.items = std::move(reply.at("items").get_array());
    take(std::move(page));
    if (token.empty()) co_return;
  }
}

Task<Json> Client::create(Collection collection, JsonObject object) {
  const std::string token = random_token(16);
  JsonObject& metadata = child_object(object, "metadata");
  const std::string name = Field(metadata["name"]).text();
  child_object(metadata, "annotations")[creation_annotation] = token;
  std::exception_ptr refusal;
  try {
    co_return co_await post(collection.path() + "?fieldValidation=Strict", std::move(object));
  } catch (const ApiError& error) {
    // Quota is checked before the name, so a repeat can be refused for the room that the first try took.
    if (error.reason != "AlreadyExists" && !contains(error.what(), "exceeded quota")) throw;
    refusal = std::current_exception();
  }
  std::optional<Json> existing = co_await find(collection.path(name));
  if (!existing || meta_of(*existing).annotation(std::string(creation_annotation)) != token) {
    std::rethrow_exception(refusal);
  }
  co_return std::move(*existing);
}

Task<Json> Client::rehearse(Collection collection, JsonObject object) {
  return post(collection.path() + "?fieldValidation=Strict&dryRun=All", std::move(object));
}

Task<bool> Client::remove(std::string path, Deletion deletion) {
  JsonObject options{{"apiVersion", "v1"},
                     {"kind", "DeleteOptions"},
                     {"propagationPolicy", deletion.foreground ? "Foreground" : "Background"},
                     {"preconditions", JsonObject{{"uid", deletion.uid}}}};
  if (deletion.grace_seconds) options["gracePeriodSeconds"] = *deletion.grace_seconds;
  const Semaphore::Permit permit = co_await deletions_.acquire();
  try {
    co_await call({.method = "DELETE", .target = std::move(path), .body = to_json_text(options)});
  } catch (const ApiError& error) {
    if (error.status != 404 && error.status != 409) throw;
    co_return false;
  }
  co_return true;
}

Task<std::unique_ptr<http::Response>> Client::open_stream(std::string path) {
  std::unique_ptr<http::Response> response;
  co_await persist(
      [&](http::Headers signature) -> Task<> { response = co_await send({.target = path}, std::move(signature)); });
  co_return response;
}

Task<std::unique_ptr<http::WebSocket>> Client::open_socket(std::string path, std::vector<std::string> offers,
                                                           std::string& protocol) {
  std::unique_ptr<http::WebSocket> socket;
  const auto upgrade = [&](http::Headers headers, std::string offered) -> Task<http::WebSocket::Answer> {
    headers.emplace_back("Sec-WebSocket-Protocol", std::move(offered));
    socket = std::make_unique<http::WebSocket>(co_await http_.take_fresh());
    std::optional<http::WebSocket::Answer> answer;
    try {
      answer =
          co_await with_timeout(reply_time_limit, socket->open(config_.server, {.target = path, .headers = headers}));
    } catch (const Error& error) {
      throw Final(error.what());
    }
    if (!answer) throw Final("no reply in " + format_duration(reply_time_limit));
    // The query is left out: it holds the command and its environment.
    trace(fmt::format("GET {}: {}", path.substr(0, path.find('?')), answer->status));
    note_reply(answer->headers);
    co_return std::move(*answer);
  };
  co_await persist([&](http::Headers headers) -> Task<> {
    http::WebSocket::Answer answer;
    for (const std::string& offered : offers) {
      answer = co_await upgrade(headers, offered);
      if (answer.status == 101 || answer.status == 401 || answer.status == 404 || answer.status == 429) break;
    }
    // A gateway's 502 or 504 does not say whether the server behind it acted.
    if (answer.status == 502 || answer.status == 504)
      throw Final(ApiError::from_reply(answer.status, answer.body).what());
    if (answer.status != 101) throw ApiError::from_reply(answer.status, answer.body);
    protocol = http::header_value(answer.headers, "sec-websocket-protocol");
  });
  co_return socket;
}

}  // namespace muster::kube
