#include <fmt/core.h>

#include "jobs/detached/layout.hpp"
#include "jobs/notebooks/environments.hpp"
#include "logs/lines.hpp"
#include "server/routes/routes.hpp"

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

std::string id_of(const JobStatus& status) {
  return id_of(status.type == notebook_type ? "notebook" : "experiment",
               join({status.namespace_name, status.name, status.type}, "/"));
}

Json time_of(std::optional<WallTime> time) { return time ? Json(format_time(*time)) : Json(); }
Json uid_of(const JobStatus& status) { return status.object.uid.empty() ? Json() : Json(status.object.uid); }
Json spec_of(const JobStatus& status) { return parse_json(status.submarine_spec.value_or("")).value_or(nullptr); }
std::optional<WallTime> began_at(const JobStatus& status) {
  return status.via == "session" ? status.started : status.began;
}

/// Submarine's word for an experiment's phase. It is empty while the experiment has not run yet.
std::string word_once_run(const JobStatus& status) {
  using enum Phase;
  const Phase phase = status.phase;
  if (phase == running || phase == succeeded || phase == failed || phase == deleted) return phase_name(phase);
  if (phase == lost || phase == stopped || phase == held) return "Failed";
  return phase == restarting || (phase == stopping && began_at(status)) ? "Running" : "";
}

std::string experiment_word(const JobStatus& status) {
  const std::string word = word_once_run(status);
  return word.empty() ? (began_at(status) ? "Created" : "Accepted") : word;
}

JsonObject as_experiment(const JobStatus& status) {
  return {{"experimentId", id_of(status)},
          {"name", status.name},
          {"uid", uid_of(status)},
          {"status", experiment_word(status)},
          {"reason", status.reason},
          {"acceptedTime", time_of(status.started)},
          {"createdTime", time_of(began_at(status))},
          {"runningTime", word_once_run(status).empty() ? Json() : time_of(began_at(status))},
          {"finishedTime", time_of(status.ended)},
          {"spec", spec_of(status)}};
}

JsonObject as_notebook(const JobStatus& status) {
  const std::map<Phase, std::string> words{{Phase::running, "running"},
                                           {Phase::failed, "failed"},
                                           {Phase::stopping, "terminating"},
                                           {Phase::deleted, "terminating"},
                                           {Phase::stopped, "stopped"}};
  const std::string pending = status.all_members().empty() ? "creating" : "waiting";
  return {{"notebookId", id_of(status)},
          {"name", status.name},
          {"uid", uid_of(status)},
          {"url", status.url.value_or("")},
          {"status", words.contains(status.phase) ? words.at(status.phase) : pending},
          {"reason", status.reason},
          {"createdTime", time_of(status.started)},
          {"deletedTime", status.phase == Phase::deleted ? time_of(std::chrono::system_clock::now()) : Json()},
          {"spec", spec_of(status)}};
}

JsonObject shown(const JobStatus& status) {
  return status.type == notebook_type ? as_notebook(status) : as_experiment(status);
}

template <bool Notebooks>
Task<std::vector<JobStatus>> all_of_kind(Call& call) {
  std::vector<JobStatus> found = co_await call.access.list("", Notebooks ? notebook_type : "");
  const std::string wanted = call.query[Notebooks ? "id" : "status"];
  std::erase_if(found, [&](const JobStatus& status) {
    const bool fits = Notebooks ? status.owner == wanted : lower_case(experiment_word(status)) == lower_case(wanted);
    // Submarine's experiments are of these two types only.
    return !(Notebooks || status.type == "tfjob" || status.type == "pytorchjob") || !(wanted.empty() || fits);
  });
  co_return found;
}

template <bool Notebooks>
Task<JobStatus> find(Call& call) {
  for (const JobStatus& status : co_await all_of_kind<Notebooks>(call)) {
    if (id_of(status) == call.steps.at(0)) co_return *co_await call.access.get(job_in(status));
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

/// With `update`, it replaces the job of that name.
Task<Json> submit_spec(Call& call, Node document, std::string namespace_name, bool update) {
  SubmitOptions options = call.access.cluster().submitting;
  options.update = update;
  Submission submission = co_await call.access.prepare({std::move(document)}, std::move(namespace_name), options);
  co_return shown(*co_await call.access.submit(std::move(submission), {}));
}

template <bool Notebooks>
Task<Json> create(Call& call) {
  co_return co_await submit_spec(call, spec_in<Notebooks>(call), "", false);
}

template <bool Notebooks>
Task<Json> list(Call& call) {
  JsonArray all;
  for (const JobStatus& status : co_await all_of_kind<Notebooks>(call)) all.emplace_back(shown(status));
  co_return all;
}

template <bool Notebooks>
Task<Json> get(Call& call) {
  co_return shown(co_await find<Notebooks>(call));
}

template <bool Notebooks>
Task<Json> remove(Call& call) {
  JobStatus status = co_await find<Notebooks>(call);
  co_await call.access.jobs_of(status).remove(status.name);
  status.phase = Phase::deleted;
  co_return shown(status);
}

Task<Json> patch_experiment(Call& call) {
  const Node document = spec_in<false>(call);
  const JobStatus status = co_await find<false>(call);
  const JobName job = job_in(status);
  const Node& meta = document["meta"];
  const bool moves = !meta["namespace"].text.empty() && meta["namespace"].text != job.namespace_name;
  if (moves || lower_case(meta["name"].text) != job.name ||
      (lower_case(meta["framework"].text) == "pytorch") != (job.type == "pytorchjob")) {
    throw InputError("an experiment keeps its name, namespace and framework");
  }
  // Where only its record is left, whatever has the name now is another job.
  const bool is_live = !status.record;
  co_return co_await submit_spec(call, document, job.namespace_name, is_live);
}

JsonObject as_log(const JobStatus& status, const std::map<std::string, JsonArray>& lines) {
  JsonArray pods;
  for (const auto& [source, own] : lines)
    pods.emplace_back(JsonObject{{"podName", status.name + "-" + source}, {"podLog", own}});
  return {{"experimentId", id_of(status)}, {"logContent", pods}};
}

std::map<std::string, JsonArray> no_lines(const JobStatus& status) {
  std::map<std::string, JsonArray> lines;
  for (const MemberStatus& each : status.all_members()) {
    if (each.member.unit != detached::role) lines[each.member.name];
  }
  return lines;
}

Task<Json> list_logs(Call& call) {
  JsonArray all;
  for (const JobStatus& status : co_await all_of_kind<false>(call)) all.emplace_back(as_log(status, no_lines(status)));
  co_return all;
}

Task<Json> get_log(Call& call) {
  const JobStatus status = co_await find<false>(call);
  std::map<std::string, JsonArray> lines = no_lines(status);
  std::size_t size = 0;
  co_await call.access.jobs_of(status).logs(
      status.name, {.tail = tail_in(call.query, usual_tail)}, [&](const LogLines& some) -> Task<> {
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
  const StoredEnvironment environment = read_environment_file(call.document(), request_body);
  for (const StoredEnvironment& other : co_await list_environments(place_of(call))) {
    if (other.name == environment.name) throw Refusal(409, "this environment exists already; PATCH replaces it");
  }
  co_await store_environment(place_of(call), environment, false);
  co_return as_environment(environment);
}

Task<Json> patch_environment(Call& call) {
  StoredEnvironment environment = read_environment_file(call.document(), request_body);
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

Routes submarine_routes() {
  return {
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
}

}  // namespace muster::server
