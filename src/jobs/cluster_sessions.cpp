#include "jobs/cluster_sessions.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "backend/kubernetes/anchor.hpp"
#include "jobs/detached.hpp"
#include "jobs/job_logs.hpp"
#include "jobs/status.hpp"
#include "kube/watch.hpp"
#include "logs/tails.hpp"
#include "recipes/jobs/submarine.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

JobPod replica_in(const Json& pod) {
  const Field metadata = Field(pod)["metadata"];
  return {pod, metadata["labels"][label::role].text(),
          static_cast<int>(parse_integer(metadata["labels"][label::index].text()).value_or(0)),
          metadata["annotations"][main_container_annotation].text()};
}

JsonObject status_of(Field anchor, WallTime server_time) {
  const Field metadata = anchor["metadata"];
  const Field notes = metadata["annotations"];
  const Json published = parse_json(notes[annotation::status].text()).value_or(nullptr);
  JsonObject status{{"name", metadata["name"].text()},
                    {"backend", "kubernetes"},
                    {"namespace", metadata["namespace"].text()},
                    {"phase", Field(published)["phase"].text()},
                    {"ready", Field(published)["ready"].integer()},
                    {"replicas", Field(published)["replicas"].integer()},
                    {"started", metadata["creationTimestamp"].text()},
                    {"holder", notes[annotation::holder].text()},
                    {"expires", notes[annotation::expires].text()}};
  for (const char* key : {"type", "chief", "gpus_requested", "reason"}) {
    if (Field(published)[key].exists()) status[key] = Field(published)[key].json();
  }
  if (notes[submarine_spec_annotation].exists()) status["submarine_spec"] = notes[submarine_spec_annotation].text();
  if (parse_time(notes[annotation::expires].text()) < server_time) status["phase"] = "Lost";
  if (metadata["deletionTimestamp"].exists()) status["phase"] = "Stopping";
  status["uid"] = metadata["uid"].text();
  if (parse_integer(notes[annotation::version].text()) > anchor_version) {
    status["phase"] = "Unknown";
    status["problem"] =
        fmt::format("its anchor has version {}, which needs a newer muster", notes[annotation::version].text());
  }
  return status;
}

struct Anchored {
  kube::Collection collection;
  Json object;
  [[nodiscard]] std::string uid() const { return Field(object)["metadata"]["uid"].text(); }
};

/// An account may have the right to only one of the two kinds.
Task<std::vector<Anchored>> find_anchors(kube::Client& client, std::string namespace_name, std::string name) {
  std::vector<Anchored> found;
  const std::string selector =
      fmt::format("{}=anchor{}", label::kind, name.empty() ? "" : fmt::format(",{}={}", label::session, name));
  std::exception_ptr denial;
  for (const bool jobs : {true, false}) {
    const kube::Collection collection = anchors(jobs, namespace_name);
    try {
      kube::Listing listing = co_await client.list(collection, {{"labelSelector", selector}});
      for (Json& item : listing.items) found.push_back({collection, std::move(item)});
    } catch (const kube::ApiError& error) {
      if (!error.is_denied()) throw;
      if (denial) std::rethrow_exception(denial);
      denial = std::current_exception();
    }
  }
  co_return found;
}

class SessionJob : public ClusterJob {
 public:
  SessionJob(kube::Client& client, Anchored anchor)
      : client_(client), anchor_(std::move(anchor)), name_(Field(anchor_.object)["metadata"]["name"].text()) {}

  [[nodiscard]] std::string type() const override {
    const Json status = status_of(anchor_.object, {});
    return is_job(status) ? Field(status)["type"].text() : "session";
  }

  Task<JsonObject> status() override {
    const std::vector<JobPod> replicas = co_await pods();
    JobEvents events = co_await read_events(client_, replicas, anchor_.uid());
    JsonObject status = status_of(anchor_.object, client_.server_time());
    add_members(status, replicas, events.warnings);
    const Json published =
        parse_json(Field(anchor_.object)["metadata"]["annotations"][annotation::status].text()).value_or(nullptr);
    for (const Field member : Field(published)["podless"].items()) {
      if (!Field(status["members"]).find("name", member["name"].text()).exists())
        append(status, "members", member.json());
    }
    status["events"] = std::move(events.shown);
    complete_status(status, client_.server_time());
    co_return status;
  }

  Task<std::vector<JobPod>> pods() override {
    std::vector<JobPod> found;
    for (const Json& pod : (co_await client_.list(kube::pods(client_.namespace_name()), selector())).items)
      found.push_back(replica_in(pod));
    sort_pods(found);
    co_return found;
  }

  Task<> logs(LogQuery query, LogHandler handle) override {
    const std::vector<JobPod> present = co_await pods();
    if (std::none_of(present.begin(), present.end(), is_coordinator)) co_return co_await read(present, query, handle);
    // A detached coordinator has every line, those of tasks and of replaced pods too.
    const LogFilter filter = std::exchange(query.filter, {{coordinator_role}, {}, "", ""});
    if (!query.tail) co_return co_await read(present, query, lines_of_coordinator(filter, handle));

    // Its log mixes the sources, so their last lines take a reading of their own.
    Tails tails(*std::exchange(query.tail, std::nullopt));
    WallTime newest;
    std::size_t at_newest = 0;
    co_await read(present, {.since = query.since, .filter = query.filter},
                  lines_of_coordinator(filter, [&](const LogLines& line) -> Task<> {
                    at_newest = line.time == std::exchange(newest, line.time) ? at_newest + 1 : 1;
                    co_return tails.add(line);
                  }));
    for (const LogLines& line : tails.lines()) co_await handle(line);
    if (!query.follow) co_return;
    co_await read(present, query, lines_of_coordinator(filter, [&](const LogLines& line) -> Task<> {
                    if (line.time == newest && at_newest > 0) {
                      --at_newest;
                    } else if (line.time >= newest) {
                      co_await handle(line);
                    }
                  }));
  }

  Task<> remove() override {
    co_await client_.remove(anchor_.collection.path(name_), {.uid = anchor_.uid(), .foreground = true});
    co_await await_end();
  }

 private:
  Task<> read(std::vector<JobPod> present, LogQuery query, LogHandler handle) {
    const bool follow = query.follow;
    JobLogs logs(client_, std::move(query), std::move(handle));
    co_await with_scope([&](Scope& scope) -> Task<> {
      for (const JobPod& pod : present) logs.pod_changed(scope, pod);
      if (!follow) co_return;
      const kube::WatchHandlers handlers{
          .changed = [&](const Json& pod) { logs.pod_changed(scope, replica_in(pod)); },
          .removed = [&](const std::string&, const std::string& uid) { logs.pod_removed(uid); }};
      co_await race(await_end(), kube::watch(client_, kube::pods(client_.namespace_name()), selector(), handlers));
      logs.all_removed();
    });
  }

  Task<> await_end() {
    co_await await_removal(client_, anchor_.collection, name_, anchor_.uid());
    co_await await_no_pods(client_, client_.namespace_name(), anchor_.uid());
  }

  [[nodiscard]] http::Query selector() const {
    return {{"labelSelector", fmt::format("{}={}", label::anchor, anchor_.uid())}};
  }

  kube::Client& client_;
  Anchored anchor_;
  std::string name_;
};

}  // namespace

Task<JsonArray> list_sessions(kube::Client& client, std::string namespace_name) {
  const std::vector<Anchored> found = co_await find_anchors(client, namespace_name, "");
  std::map<std::string, std::vector<JobPod>> pods;
  try {
    const kube::Listing listing =
        found.empty() ? kube::Listing()
                      : co_await client.list(kube::pods(namespace_name), {{"labelSelector", label::anchor}});
    for (const Json& pod : listing.items)
      pods[Field(pod)["metadata"]["labels"][label::anchor].text()].push_back(replica_in(pod));
  } catch (const kube::ApiError& error) {
    if (!error.is_denied()) throw;
  }
  JsonArray statuses;
  for (const Anchored& anchor : found) {
    JsonObject status = status_of(anchor.object, client.server_time());
    sort_pods(pods[anchor.uid()]);
    add_members(status, pods[anchor.uid()], {});
    complete_status(status, client.server_time());
    statuses.emplace_back(std::move(status));
  }
  co_return statuses;
}

Task<ClusterJobs> find_sessions(kube::Client& client, std::string name) {
  ClusterJobs found;
  for (Anchored& anchor : co_await find_anchors(client, client.namespace_name(), std::move(name)))
    found.push_back(std::make_unique<SessionJob>(client, std::move(anchor)));
  co_return found;
}

}  // namespace muster
