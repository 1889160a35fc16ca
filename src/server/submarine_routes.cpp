#include <fmt/core.h>

#include "jobs/environments.hpp"
#include "logs/lines.hpp"
#include "server/routes.hpp"

namespace muster::server {
namespace {

constexpr std::int64_t usual_tail = 10000;
constexpr std::size_t most_log_bytes = std::size_t{32} << 20;

/// In Submarine's form, but from the job's place and name, so that no counter has to outlive the server.
std::string id_of(const std::string& prefix, const std::string& identity) {
  const std::string digest = digest_of(identity);
  return fmt::format("{}_{:013}_{:04}", prefix, std::stoull(digest.substr(0, 10), nullptr, 16),
                     std::stoull(digest.substr(10, 7), nullptr, 16));
}

bool is_notebook_status(Field status) { return status["type"].text() == "notebook"; }
Submitted job_in(Field status) { return {status["namespace"].text(), status["name"].text(), status["type"].text()}; }

std::string id_of(Field status) {
  return id_of(is_notebook_status(status) ? "notebook" : "experiment",
               join({status["namespace"].text(), status["name"].text(), status["type"].text()}, "/"));
}

Json spec_of(Field status) { return parse_json(status["submarine_spec"].text()).value_or(nullptr); }

JsonObject as_experiment(Field status) {
  const std::string phase = status["phase"].text();
  const Field began = status[status["via"].text() == "session" ? "started" : "began"];
  std::string word = began.exists() ? "Created" : "Accepted";
  if (phase == "Running" || phase == "Succeeded" || phase == "Failed" || phase == "Deleted") word = phase;
  if (phase == "Lost" || phase == "Stopped" || phase == "Held") word = "Failed";
  if (phase == "Restarting" || (phase == "Stopping" && began.exists())) word = "Running";
  const bool has_run = word != "Created" && word != "Accepted";
  return {{"experimentId", id_of(status)},
          {"name", status["name"].json()},
          {"uid", status["uid"].json()},
          {"status", word},
          {"reason", status["reason"].json()},
          {"acceptedTime", status["started"].json()},
          {"createdTime", began.json()},
          {"runningTime", has_run ? began.json() : Json()},
          {"finishedTime", status["ended"].json()},
          {"spec", spec_of(status)}};
}

JsonObject as_notebook(Field status) {
  const Labels words{{"Running", "running"},
                     {"Failed", "failed"},
                     {"Stopping", "terminating"},
                     {"Deleted", "terminating"},
                     {"Stopped", "stopped"}};
  const std::string phase = status["phase"].text();
  const std::string pending = status["members"].items().empty() ? "creating" : "waiting";
  return {{"notebookId", id_of(status)},
          {"name", status["name"].json()},
          {"uid", status["uid"].json()},
          {"url", status["url"].json()},
          {"status", words.contains(phase) ? words.at(phase) : pending},
          {"reason", status["reason"].json()},
          {"createdTime", status["started"].json()},
          {"deletedTime", phase == "Deleted" ? Json(format_time(std::chrono::system_clock::now())) : Json()},
          {"spec", spec_of(status)}};
}

JsonObject shown(Field status) { return is_notebook_status(status) ? as_notebook(status) : as_experiment(status); }

template <bool Notebooks>
Task<JsonArray> all_of_kind(Call& call) {
  JsonArray found;
  for (Json& status : co_await call.access.list("", Notebooks ? "notebook" : "")) {
    const std::string type = Field(status)["type"].text();
    const std::string wanted = lower_case(call.query[Notebooks ? "id" : "status"]);
    const bool fits = Notebooks ? Field(status)["owner"].text() == call.query["id"]
                                : lower_case(Field(as_experiment(status)["status"]).text()) == wanted;
    if ((Notebooks || type == "tfjob" || type == "pytorchjob") && (wanted.empty() || fits))
      found.push_back(std::move(status));
  }
  co_return found;
}

template <bool Notebooks>
Task<Json> find(Call& call) {
  for (const Json& status : co_await all_of_kind<Notebooks>(call)) {
    if (id_of(status) == call.steps.at(0)) co_return co_await call.access.get(job_in(status));
  }
  throw NotFound(fmt::format("there is no {} with the id {}", Notebooks ? "notebook" : "experiment", call.steps.at(0)));
}

template <bool Notebooks>
Node spec_in(const Call& call) {
  Node document = call.document();
  if (!is_submarine_spec(document) || is_notebook(document) != Notebooks) {
    throw InputError(Notebooks ? "expected a notebook's spec, with meta, environment and spec"
                               : "expected an experiment's spec, with meta, meta.framework, environment and spec");
  }
  if (contains(call.request.body, hidden_value))
    throw InputError(
        fmt::format("the spec has {} in place of a secret, as the server gave it back; fill that in", hidden_value));
  return document;
}

template <bool Notebooks>
Task<Json> create(Call& call) {
  co_return shown(co_await call.access.get(co_await call.access.submit(spec_in<Notebooks>(call), "")));
}

template <bool Notebooks>
Task<Json> list(Call& call) {
  JsonArray all;
  for (const Json& status : co_await all_of_kind<Notebooks>(call)) all.emplace_back(shown(status));
  co_return all;
}

template <bool Notebooks>
Task<Json> get(Call& call) {
  co_return shown(co_await find<Notebooks>(call));
}

template <bool Notebooks>
Task<Json> remove(Call& call) {
  Json status = co_await find<Notebooks>(call);
  const Submitted job = job_in(status);
  co_await call.access.jobs(job.namespace_name, job.type).remove(job.name);
  status.as_object()["phase"] = "Deleted";
  co_return shown(status);
}

Task<Json> patch_experiment(Call& call) {
  const Node document = spec_in<false>(call);
  const Json status = co_await find<false>(call);
  const Submitted job = job_in(status);
  const Node& meta = document["meta"];
  const bool moves = !meta["namespace"].text.empty() && meta["namespace"].text != job.namespace_name;
  if (moves || lower_case(meta["name"].text) != job.name ||
      (lower_case(meta["framework"].text) == "pytorch") != (job.type == "pytorchjob")) {
    throw InputError("an experiment keeps its name, namespace and framework");
  }
  // Where only its record is left, whatever has the name now is another job.
  const bool is_live = !Field(status)["record"].exists();
  co_return shown(co_await call.access.get(co_await call.access.submit(document, job.namespace_name, is_live)));
}

JsonObject as_log(Field status, const std::map<std::string, JsonArray>& lines) {
  JsonArray pods;
  for (const auto& [source, own] : lines)
    pods.emplace_back(JsonObject{{"podName", status["name"].text() + "-" + source}, {"podLog", own}});
  return {{"experimentId", id_of(status)}, {"logContent", pods}};
}

std::map<std::string, JsonArray> no_lines(Field status) {
  std::map<std::string, JsonArray> lines;
  for (const Field member : status["members"].items()) {
    if (member["unit"].text() != coordinator_role) lines[member["name"].text()];
  }
  return lines;
}

Task<Json> list_logs(Call& call) {
  JsonArray all;
  for (const Json& status : co_await all_of_kind<false>(call)) all.emplace_back(as_log(status, no_lines(status)));
  co_return all;
}

Task<Json> get_log(Call& call) {
  const Json status = co_await find<false>(call);
  const Submitted job = job_in(status);
  std::map<std::string, JsonArray> lines = no_lines(status);
  std::size_t size = 0;
  co_await call.access.jobs(job.namespace_name, job.type)
      .logs(job.name, {.tail = tail_in(call.query, usual_tail)}, [&](const LogLines& some) -> Task<> {
        size += some.text.size();
        if (size > most_log_bytes)
          throw InputError("these logs are over 32 MiB; give a smaller `tail`, or stream them from /v1/jobs");
        for_each_line(some.text, [&](std::string_view line) { lines[std::string(some.source)].emplace_back(line); });
        co_return;
      });
  co_return as_log(status, lines);
}

JsonObject as_environment(const StoredEnvironment& environment) {
  return {{"environmentId", id_of("environment", environment.name)}, {"environmentSpec", to_json(environment)}};
}

kube::Client& place_of(Call& call) { return call.access.client(call.query["namespace"]); }

Task<Json> create_environment(Call& call) {
  const StoredEnvironment environment = read_environment_file(call.document(), "the request");
  for (const StoredEnvironment& other : co_await list_environments(place_of(call))) {
    if (other.name == environment.name) throw Refusal(409, "this environment exists already; PATCH replaces it");
  }
  co_await store_environment(place_of(call), environment, false);
  co_return as_environment(environment);
}

Task<Json> patch_environment(Call& call) {
  StoredEnvironment environment = read_environment_file(call.document(), "the request");
  environment.name = (co_await get_environment(place_of(call), call.steps.at(0))).name;
  co_await store_environment(place_of(call), environment, true);
  co_return as_environment(environment);
}

Task<Json> all_environments(Call& call) {
  JsonArray all;
  for (const StoredEnvironment& each : co_await list_environments(place_of(call)))
    all.emplace_back(as_environment(each));
  co_return all;
}

Task<Json> one_environment(Call& call) {
  co_return as_environment(co_await get_environment(place_of(call), call.steps.at(0)));
}

Task<Json> delete_environment(Call& call) {
  Json last = co_await one_environment(call);
  co_await remove_environment(place_of(call), call.steps.at(0));
  co_return last;
}

Task<Json> ping(Call&) { co_return "Pong"; }

}  // namespace

const std::vector<Route>& submarine_routes() {
  static const std::vector<Route> routes{
      {"GET", "/api/v1/experiment/ping", ping},
      {"GET", "/api/v1/experiment/logs", list_logs},
      {"GET", "/api/v1/experiment/logs/{id}", get_log},
      {"POST", "/api/v1/experiment", create<false>},
      {"GET", "/api/v1/experiment", list<false>},
      {"GET", "/api/v1/experiment/{id}", get<false>},
      {"PATCH", "/api/v1/experiment/{id}", patch_experiment},
      {"DELETE", "/api/v1/experiment/{id}", remove<false>},
      {"GET", "/api/v1/notebook/ping", ping},
      {"POST", "/api/v1/notebook", create<true>},
      {"GET", "/api/v1/notebook", list<true>},
      {"GET", "/api/v1/notebook/{id}", get<true>},
      {"DELETE", "/api/v1/notebook/{id}", remove<true>},
      {"POST", "/api/v1/environment", create_environment},
      {"GET", "/api/v1/environment", all_environments},
      {"GET", "/api/v1/environment/{name}", one_environment},
      {"PATCH", "/api/v1/environment/{name}", patch_environment},
      {"DELETE", "/api/v1/environment/{name}", delete_environment},
  };
  return routes;
}

}  // namespace muster::server
