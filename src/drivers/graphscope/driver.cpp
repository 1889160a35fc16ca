#include "drivers/graphscope/driver.hpp"

#include <fmt/format.h>

#include <filesystem>

#include "control/server.hpp"
#include "plan/names.hpp"
#include "runtime/file.hpp"
#include "status/report.hpp"

namespace muster::graphscope {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

std::string absolute_path(Field body, const std::string& key) {
  std::string path = body[key].text();
  if (!path.starts_with('/')) throw InputError("`" + key + "` must be an absolute path on the coordinator's machine");
  return path;
}

}  // namespace

GraphScopeDriver::GraphScopeDriver(Stack stack, Surroundings* surroundings, std::string node_address,
                                   kube::Notice notice)
    : stack_(std::move(stack)),
      surroundings_(surroundings),
      node_address_(std::move(node_address)),
      notice_(std::move(notice)),
      instances_(stack_,
                 [this] {
                   record_stale_ = true;
                   changed_.notify();
                 }),
      session_workspace_(stack_.workspace()) {}

void GraphScopeDriver::on_event(const Event& event) {
  if (event.type == Event::Type::ready) endpoints_ = event.endpoints;
  if (event.type == Event::Type::ending) outcome_ = event.outcome;
  if (code_named(event.outcome.code) == Code::taken_over) is_final_ = true;

  if (event.member.name == coordinator_task && event.member.state == Member::State::done) coordinator_exited_ = true;
  changed_.notify();
}

Task<> GraphScopeDriver::run(Coordinator& coordinator) {
  co_await coordinator.opened();
  opened_ = true;
  co_await with_scope([&](Scope& scope) -> Task<> {
    scope.spawn(keep_record(coordinator));
    // GraphScope's coordinator gets the heartbeats itself, and has a timer of its own.
    if (coordinator.has(coordinator_task)) {
      co_await changed_.until([this] { return coordinator_exited_; });
      stop_unit(coordinator, false, "the coordinator has exited");
    } else {
      co_await await_silence();
      stop_unit(coordinator, true,
                "no heartbeat came for " + format_duration(stack_.settings.dangling_timeout.value_or(0s)));
    }
  });
}

Task<> GraphScopeDriver::await_silence() {
  co_await changed_.until([this] { return endpoints_.has_value(); });
  while (true) {
    const std::size_t seen = heartbeats_;
    const Duration limit = stack_.settings.dangling_timeout ? *stack_.settings.dangling_timeout : Duration::max();
    if (!co_await with_timeout(limit, changed_.until([&] { return heartbeats_ != seen; }))) co_return;
  }
}

void GraphScopeDriver::stop_unit(Coordinator& coordinator, bool dangling, std::string reason) {
  dangling_ = dangling_ || (dangling && (is_final_ || !outcome_));
  is_final_ = is_final_ || !outcome_;
  coordinator.stop(std::move(reason), 0);
}

JsonArray GraphScopeDriver::resources(const Coordinator& coordinator) const {
  const Settings& settings = stack_.settings;
  JsonArray all;
  if (settings.local) return all;
  const auto add = [&](const std::string& kind, const std::string& name) {
    if (!name.empty())
      all.emplace_back(json_object(
          {{"kind", kind}, {"namespace", kind == "Namespace" ? "" : settings.namespace_name}, {"name", name}}));
  };
  for (const auto& [kind, name] : coordinator.objects()) add(kind, name);
  for (const std::string& service : instances_.foreign_services()) add("Service", service);
  add("Service", settings.coordinator_service);
  add("Deployment", settings.coordinator_deployment);
  if (settings.delete_namespace) add("Namespace", settings.namespace_name);
  return all;
}

Task<> GraphScopeDriver::keep_record(Coordinator& coordinator) {
  const std::string folder = stack_.workspace();
  while (true) {
    co_await changed_.until([this] { return record_stale_; });
    record_stale_ = false;
    try {
      co_await run_blocking([folder, record = to_json_text(resources(coordinator)) + "\n"] {
        fs::create_directories(folder);
        replace_file(folder + "/resources.json", record);
      });
    } catch (const std::runtime_error& error) {
      notice_(fmt::format("the resource record is not up to date: {}", error.what()));
    }
  }
}

Task<> GraphScopeDriver::prepare() {
  owns_workspace_ = co_await run_blocking([folder = stack_.workspace()] {
    std::error_code absent;
    return !fs::exists(folder, absent);
  });
}

Task<bool> GraphScopeDriver::finish() {
  if (owns_workspace_ && opened_) co_await run_blocking([folder = stack_.workspace()] { remove_tree(folder); });
  if (surroundings_ == nullptr) co_return true;
  const bool services_gone = co_await surroundings_->remove_services(instances_.foreign_services());
  co_return (!dangling_ || co_await surroundings_->remove_coordinator(stack_.settings)) && services_gone;
}

Task<> GraphScopeDriver::await_ready() {
  co_await changed_.until([this] { return endpoints_ || outcome_; });
  if (outcome_) throw Error("the session is ending: " + describe(*outcome_));
}

JsonObject describe_engine(const JobStatus& status) {
  const MemberStatus* engine = status.find_member("analytical");
  const bool has_ended_it = status.outcome && status.outcome->source == "analytical";
  return {{"state", engine != nullptr ? Json(state_name(engine->member.state)) : Json()},
          {"status", has_ended_it ? Json(status.outcome->status) : Json()}};
}

Task<JsonObject> GraphScopeDriver::describe_stack(Coordinator& coordinator) {
  co_await await_ready();
  const Settings& settings = stack_.settings;
  const Endpoints endpoints = endpoints_.value_or(Endpoints{});
  std::vector<std::string> hosts{"localhost"};
  std::vector<std::string> stream_hosts = hosts;
  if (!settings.local) hosts = stream_hosts = {};
  for (int index = 0; !settings.local && index < settings.workers; ++index) {
    hosts.push_back(replica_name(stack_.engine_prefix(), index));
    stream_hosts.push_back(settings.namespace_name + ":" + hosts.back());
  }

  const std::string role = stack_.vineyard_role();
  std::string vineyard =
      role.empty() ? fmt::format("localhost:{}", settings.vineyard_port) : coordinator.address(role, 0, "vineyard");
  JsonObject config{
      {"mars_endpoint", settings.has("scheduler") ? Json("http://" + endpoints.at("scheduler.web")) : Json()}};
  if (settings.local) {
    config["engine_hosts"] = "localhost";
  } else {
    if (role.empty())
      vineyard = co_await surroundings_->endpoint_of(stack_.vineyard_service(), hosts.front(), node_address_);
    config["vineyard_service_name"] = stack_.vineyard_service();
    config["vineyard_rpc_endpoint"] = role.empty() ? vineyard : endpoints.at("engine.vineyard");
  }
  co_return JsonObject{{"instance_id", settings.id},
                       {"num_workers", settings.workers},
                       {"namespace", settings.local ? "" : settings.namespace_name},
                       {"hosts", json_array(hosts)},
                       {"analytical_engine_endpoint", endpoints.at("analytical.rpc")},
                       {"engine_config", config},
                       {"vineyard_socket", stack_.vineyard_socket()},
                       {"vineyard_endpoint", vineyard},
                       {"vineyard_stream_info", JsonObject{{"deployment", settings.local ? "ssh" : "kubernetes"},
                                                           {"hosts", json_array(stream_hosts)}}},
                       {"workspace", session_workspace_},
                       {"instances", json_array(instances_.names())},
                       {"resources", resources(coordinator)}};
}

Task<JsonObject> GraphScopeDriver::set_workspace(std::string session) {
  if (session.empty() || !is_label_value(session))
    throw InputError("`session` must be letters, digits, dashes, dots and underscores");
  const std::string path = stack_.workspace() + "/" + session;
  co_await run_blocking([path] { make_private_folder(path); });
  session_workspace_ = path;
  co_return JsonObject{{"workspace", path}};
}

Task<> GraphScopeDriver::distribute(Coordinator& coordinator, std::string path) {
  if (std::error_code absent; !fs::exists(path, absent)) throw InputError(path + " does not exist");
  co_await await_ready();
  if (!stack_.settings.local) co_await coordinator.deliver("engine", path, path);
}

Task<JsonObject> GraphScopeDriver::instance_route(Coordinator& coordinator, bool opening, std::string kind,
                                                  std::string id, Field body) {
  if (id.empty() || id.size() > 20 || id.find_first_not_of("0123456789") != std::string::npos)
    throw InputError("an object id is a decimal number, not \"" + id + "\"");
  if (!opening) {
    if (!outcome_) co_await instances_.close(coordinator, kind, id);
    co_return JsonObject{};
  }
  co_await await_ready();
  if (kind == "learning") {
    const std::vector<std::string> endpoints =
        co_await instances_.open_learning(coordinator, id, body["handle"].text(), body["config"].text());
    co_return JsonObject{{"endpoints", json_array(endpoints)}};
  }
  const GremlinRequest request{id, absolute_path(body, "schema"), body["params"].text_map(), body["cypher"].is_true(),
                               session_workspace_};
  if (std::error_code absent; !fs::exists(request.schema, absent)) throw InputError(request.schema + " does not exist");
  Endpoints endpoints = co_await instances_.open_gremlin(coordinator, request);
  // 0.13's giectl chooses a node by itself.
  if (const auto external = endpoints.find("external_gremlin");
      external != endpoints.end() && !node_address_.empty() && stack_.settings.service_type == "NodePort") {
    external->second =
        node_address_ + external->second.substr(std::min(external->second.rfind(':'), external->second.size()));
  }
  co_return json_object(endpoints);
}

Task<std::optional<JsonObject>> GraphScopeDriver::route(Coordinator& coordinator, const http::Request& request) {
  constexpr std::string_view prefix = "/v1/graphscope";
  if (!request.target.starts_with(prefix)) co_return std::nullopt;
  const std::string action = request.method + " " + request.target.substr(prefix.size());
  const Json parsed = control::body_of(request);
  const Field body(parsed);

  if (action == "GET ") co_return co_await describe_stack(coordinator);
  if (action == "GET /engine") co_return describe_engine(coordinator.status());
  if (action == "POST /workspace") co_return co_await set_workspace(body["session"].text());
  for (const std::string kind : {"gremlin", "learning"}) {
    if (!action.starts_with("PUT /" + kind + "/") && !action.starts_with("DELETE /" + kind + "/")) continue;
    co_return co_await instance_route(coordinator, request.method == "PUT", kind,
                                      action.substr(action.find(kind) + kind.size() + 1), body);
  }
  if (action == "POST /files") {
    co_await distribute(coordinator, absolute_path(body, "path"));
  } else if (action == "POST /heartbeat") {
    if (body["timeout"].exists()) {
      const std::chrono::seconds timeout(std::min<std::int64_t>(body["timeout"].integer(), 315'360'000));
      stack_.settings.dangling_timeout = timeout > 0s ? std::optional(timeout) : std::nullopt;
    }
    ++heartbeats_;
    changed_.notify();
  } else if (action == "POST /stop") {
    const bool dangling = body["dangling"].is_true();
    stop_unit(coordinator, dangling, dangling ? "the client has fallen silent" : "stopped on request");
  } else {
    co_return std::nullopt;
  }
  co_return JsonObject{};
}

}  // namespace muster::graphscope
