#include "control/server.hpp"

#include <unistd.h>

#include <algorithm>

#include "http/url.hpp"
#include "plan/session_file.hpp"
#include "status/report.hpp"

namespace muster::control {
namespace {
using namespace std::chrono_literals;

constexpr std::size_t largest_backlog = std::size_t{4} << 20;

/// Gives nothing for an unknown route.
Task<std::optional<JsonObject>> route(Coordinator& coordinator, const http::Request& request) {
  const std::size_t slash = request.target.find('/', std::string_view("/v1/").size());
  const std::string name = slash == std::string::npos ? "" : http::percent_decode(request.target.substr(slash + 1));
  const std::string action = request.method + " " + request.target.substr(0, slash) + (name.empty() ? "" : "/NAME");
  if (action == "GET /v1/status") co_return to_json(coordinator.status());
  if (action == "GET /v1/stacks" || action == "GET /v1/usage" || action == "GET /v1/silence") {
    const agent::Inspect wanted{request.target == "/v1/stacks", request.target == "/v1/usage"};
    co_return JsonObject{{"replicas", to_json(co_await coordinator.inspect(wanted))}};
  }
  if (action == "GET /v1/replicas/NAME") co_return coordinator.surroundings(name);
  if (action == "GET /v1/ready/NAME") {
    const bool ready = co_await coordinator.ready(name);
    JsonObject answer{{"ready", ready}};
    if (ready) answer["endpoints"] = json_object(co_await coordinator.endpoints(name));
    if (const std::optional<Outcome> failure = coordinator.failure(name)) answer["failure"] = to_json(*failure);
    if (const std::optional<Outcome> outcome = coordinator.outcome(); outcome && !ready)
      answer["outcome"] = to_json(*outcome);
    co_return answer;
  }
  if (action == "PUT /v1/tasks/NAME") {
    coordinator.add(parse_task(name, request.body));
    co_await coordinator.until_saved();
  } else if (action == "DELETE /v1/tasks/NAME") {
    if (coordinator.is_role(name)) throw InputError(name + " is a role, not a task");
    co_await coordinator.remove(name);
  } else if (action == "PUT /v1/roles/NAME") {
    const std::int64_t replicas = Field(body_of(request))["replicas"].integer();
    co_await coordinator.scale(name, static_cast<int>(std::clamp<std::int64_t>(replicas, -1, 1000000)));
  } else if (action == "POST /v1/files") {
    const Json body = body_of(request);
    const Field file(body);
    if (!file["from"].text().starts_with('/'))
      throw InputError("`from` must be an absolute path on the coordinator's machine");
    co_await coordinator.deliver(file["role"].text(), file["from"].text(), file["to"].text());
  } else if (action == "POST /v1/resume") {
    coordinator.start_suspended();
    co_await coordinator.until_saved();
  } else if (action == "POST /v1/stop") {
    const Json body = body_of(request);
    const Field order(body);
    const std::int64_t status = order["status"].integer();
    if (status < 0 || status > 255) throw InputError("`status` must be between 0 and 255");
    if (code_named(order["code"].text()) == Code::deleted) {
      coordinator.stop_for_deletion();
    } else {
      coordinator.stop(order["reason"].exists() ? order["reason"].text() : "stopped through the control API",
                       static_cast<int>(status));
    }
    if (order["hurry"].is_true()) coordinator.hurry();
  } else {
    co_return std::nullopt;
  }
  co_return JsonObject{};
}

/// The client hangs up when it has what it wants. So a connection that is still open means a reader that is not done.
Task<> send_log(Coordinator& coordinator, std::size_t offset, http::Reply& reply) {
  Journal& journal = coordinator.journal();
  reply.headers.emplace_back(log_id_header, coordinator.log_id());
  reply.headers.emplace_back(log_size_header, std::to_string(journal.size()));
  const auto begin = [&]() -> Task<> {
    if (reply.status() == 0) co_await reply.begin("application/octet-stream");
  };
  if (journal.defect().empty()) co_await begin();
  co_await journal.read(offset, [&](std::string_view bytes) -> Task<> {
    co_await begin();
    co_await reply.write(bytes);
  });
  if (reply.status() != 0) co_return;
  const JsonObject refusal{{"error", "the coordinator's saved log is not whole: " + journal.defect()}};
  co_await reply.send(status_log_is_cut, "application/json", to_json_text(refusal) + "\n");
}

}  // namespace

Json body_of(const http::Request& request) {
  std::optional<Json> body = parse_json(request.body.empty() ? "{}" : request.body);
  if (!body || !body->is_object()) throw InputError("the body must be a JSON object");
  return std::move(*body);
}

Task<> Server::run(Coordinator& coordinator) {
  const RunFolder folder = co_await coordinator.opened();
  if (folder.path.empty()) co_return;
  Listener listener = Listener::unix_socket(folder.socket());
  if (listening) listening(folder.socket());
  const auto handle = [&](const http::Request& request, http::Reply& reply) {
    ++answering_;
    return finally(
        answer(coordinator, request, reply),
        [](Server& server) -> Task<> {
          --server.answering_;
          server.changed_.notify();
          co_return;
        }(*this),
        1s);
  };
  const auto remove_socket = [&]() -> Task<> {
    ::unlink(folder.socket().c_str());
    co_return;
  };
  co_await finally(http::serve(listener, handle), remove_socket(), 1s);
}

Task<> Server::answer(Coordinator& coordinator, const http::Request& request, http::Reply& reply) {
  if (request.method == "GET" && request.target == "/v1/events") co_return co_await send_events(coordinator, reply);
  if (request.method == "GET" && request.target.starts_with(log_route)) {
    if (const std::int64_t offset = parse_integer(request.target.substr(log_route.size())).value_or(-1); offset >= 0)
      co_return co_await race(send_log(coordinator, offset, reply), reply.abandoned());
  }
  int status = 200;
  JsonObject body;
  try {
    std::optional<JsonObject> result = co_await route(coordinator, request);
    if (!result && more_routes) result = co_await more_routes(request);
    status = result ? 200 : 404;
    body =
        result ? std::move(*result) : JsonObject{{"error", "no such route: " + request.method + " " + request.target}};
  } catch (const Error& error) {
    status = dynamic_cast<const InputError*>(&error) != nullptr ? 400 : 500;
    body = {{"error", error.what()}};
  }
  co_await reply.send(status, "application/json", to_json_text(body) + "\n");
}

Task<> Server::send_events(Coordinator& coordinator, http::Reply& reply) {
  JsonObject first = to_json(coordinator.status());
  first["type"] = "status";
  const auto follower = followers_.insert(followers_.end(), {to_json_text(first) + "\n"});
  const auto send = [&]() -> Task<> {
    co_await reply.begin("application/x-ndjson");
    while (!follower->unsent.empty() || !(ended_ || follower->overrun)) {
      const std::string lines = std::exchange(follower->unsent, {});
      co_await (lines.empty() ? changed_.wait() : reply.write(lines));
    }
  };
  const auto leave = [&]() -> Task<> {
    followers_.erase(follower);
    co_return;
  };
  co_await finally(race(send(), reply.abandoned()), leave(), 1s);
}

void Server::publish(const Event& event) {
  ended_ = ended_ || event.type == Event::Type::end;
  for (Follower& follower : followers_) {
    if (follower.overrun) continue;
    follower.overrun = follower.unsent.size() > largest_backlog;
    follower.unsent += follower.overrun ? R"({"type":"overrun"})" : to_json_text(to_json(event));
    follower.unsent += '\n';
  }
  changed_.notify();
}

Task<> Server::drain() {
  return changed_.until([this] { return answering_ == 0; });
}

}  // namespace muster::control
