#include "jobs/cluster_jobs.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "backend/kubernetes/anchor.hpp"
#include "jobs/local_jobs.hpp"
#include "kube/diagnosis.hpp"
#include "kube/pod_launcher.hpp"
#include "kube/watch.hpp"
#include "logs/lines.hpp"
#include "plan/names.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

std::string role_of(Field pod) { return pod["metadata"]["labels"][label::role].text(); }
int index_of(Field pod) {
  return static_cast<int>(parse_integer(pod["metadata"]["labels"][label::index].text()).value_or(0));
}
std::string replica_of(Field pod) { return replica_name(role_of(pod), index_of(pod)); }
std::string main_of(Field pod) { return pod["metadata"]["annotations"][main_container_annotation].text(); }

kube::ContainerRef container_of(Field pod, std::string name) {
  return {pod["metadata"]["namespace"].text(), pod["metadata"]["name"].text(), std::move(name)};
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
  if (parse_time(notes[annotation::expires].text()) < server_time) status["phase"] = "Lost";
  if (metadata["deletionTimestamp"].exists()) status["phase"] = "Stopping";
  if (parse_integer(notes[annotation::version].text()) > anchor_version) {
    status["phase"] = "Unknown";
    status["problem"] =
        fmt::format("its anchor has version {}, which needs a newer muster", notes[annotation::version].text());
  }
  return status;
}

JsonObject member_of(Field pod, const kube::Warning& warning) {
  const kube::PodState state = kube::diagnose(pod, main_of(pod), warning);
  const char* underway = state.running ? "running" : "starting";
  const char* living = state.ready ? "ready" : underway;
  const char* ended = state.exit && state.exit->ok() ? "done" : "failed";
  return {{"name", replica_of(pod)},
          {"unit", role_of(pod)},
          {"replica", true},
          {"state", state.exit ? ended : living},
          {"detail", state.exit ? state.exit->reason : state.waiting},
          {"host", state.ip},
          {"node", state.node}};
}

class PodAccess : public ReplicaAccess {
 public:
  PodAccess(kube::Client& client, Field pod, bool via_kubectl)
      : client_(client), container_(container_of(pod, main_of(pod))), via_kubectl_(via_kubectl) {
    name = replica_of(pod);
    ports = parse_json(pod["metadata"]["annotations"][ports_annotation].text()).value_or(nullptr);
  }

  Task<Exit> run(Command command, ProcessIo io) override { return launcher_.run(std::move(command), std::move(io)); }

  Task<Exit> run_bare(std::vector<std::string> argv, ProcessIo io,
                      std::function<Task<kube::TerminalSize>()> terminal) override {
    const bool needs_end = io.input && !terminal;
    return kube::exec_over_websocket(client_, {container_, std::move(argv), needs_end, std::move(terminal)},
                                     std::move(io));
  }

  Task<std::unique_ptr<ByteStream>> connect(std::string port) override {
    co_return co_await kube::forward_port(client_, container_, port_number(port));
  }

  [[nodiscard]] std::optional<Command> stand_in(std::vector<std::string> argv, bool input,
                                                bool terminal) const override {
    if (!via_kubectl_ || !(input || terminal)) return std::nullopt;
    return kube::kubectl_exec(client_.config(), container_, argv, input, terminal);
  }

 private:
  kube::Client& client_;
  kube::ContainerRef container_;
  bool via_kubectl_;
  kube::PodLauncher launcher_{client_, container_, via_kubectl_};
};

/// The logs of a session's pods, as they come and go.
class PodLogs {
 public:
  PodLogs(kube::Client& client, LogQuery query, LogHandler handle)
      : client_(client), query_(std::move(query)), handle_(std::move(handle)) {}

  void pod_changed(Scope& scope, Field pod) {
    const kube::PodState state = kube::diagnose(pod, main_of(pod));
    for (const std::string& container : state.started) {
      const std::string source = replica_of(pod) + (container == main_of(pod) ? "" : "/" + container);
      if (!query_.filter.shows(source)) continue;
      std::unique_ptr<Reader>& reader = readers_[pod["metadata"]["uid"].text()][container];
      if (!reader) {
        reader = std::make_unique<Reader>(*this, container_of(pod, container), source);
        reader->follower.pod_going();  // Its coordinator may delete it at any time.
        scope.spawn(reader->run());
      }
      if (!query_.follow || state.ended.contains(container)) reader->follower.container_ended();
    }
  }

  void pod_removed(const std::string& uid) {
    for (const auto& [container, reader] : readers_[uid]) reader->follower.pod_removed();
  }

  void all_removed() {
    for (const auto& [uid, readers] : readers_) pod_removed(uid);
  }

 private:
  struct Reader {
    Reader(PodLogs& all, kube::ContainerRef container, std::string name)
        : logs(all),
          source(std::move(name)),
          follower(all.client_, std::move(container), {all.query_.since, all.query_.tail},
                   [this](std::string_view bytes) { return pass_on(splitter.feed(bytes)); }) {}

    Task<> run() {
      co_await follower.run();
      co_await pass_on(splitter.finish());
    }

    Task<> pass_on(std::string_view text) {
      LogLines lines{source, Stream::merged, follower.newest().value_or(WallTime()), text};
      std::string storage;
      lines.text = logs.query_.filter.apply(lines, storage);
      if (!lines.text.empty()) co_await logs.handle_(lines);
    }

    PodLogs& logs;
    std::string source;
    LineSplitter splitter;
    kube::LogFollower follower;
  };

  kube::Client& client_;
  LogQuery query_;
  LogHandler handle_;
  std::map<std::string, std::map<std::string, std::unique_ptr<Reader>>> readers_;
};

class ClusterJobs : public Jobs {
 public:
  ClusterJobs(kube::Config config, std::string state_folder, bool all_namespaces, bool via_kubectl,
              const kube::Notice& notice)
      : client_(std::move(config), notice, 30s),
        all_namespaces_(all_namespaces),
        via_kubectl_(via_kubectl),
        here_(
            std::move(state_folder),
            [this](Field record) {
              return record["server"].text() == client_.config().server.text() &&
                     (all_namespaces_ || record["namespace"].text() == client_.namespace_name());
            },
            notice) {}

  Task<JsonArray> list(bool with_ended) override {
    JsonArray statuses;
    for (const Anchored& anchor : co_await find_anchors(""))
      statuses.emplace_back(status_of(anchor.object, client_.server_time()));
    if (!with_ended) co_return statuses;
    for (Json& status : co_await here_.list(true)) {
      if (Field(status)["ended"].exists()) statuses.push_back(std::move(status));
    }
    co_return statuses;
  }

  Task<Json> get(std::string name) override {
    const std::optional<Anchored> anchor = co_await foreign_anchor(name);
    if (!anchor) co_return co_await or_missing(here_.get(name), name);
    std::map<std::string, kube::Warning> warnings = co_await read_warnings();
    JsonArray members;
    for (const Json& pod : co_await pods_of(*anchor))
      members.emplace_back(member_of(pod, warnings[Field(pod)["metadata"]["uid"].text()]));
    JsonObject status = status_of(anchor->object, client_.server_time());
    status["members"] = std::move(members);
    co_return status;
  }

  Task<> remove(std::string name) override {
    // A coordinator that is asked can collect results and drain logs first.
    const bool asked = co_await here_.is_running(name);
    if (asked) co_await here_.remove(name);
    const std::vector<Anchored> found = co_await find_anchors(name);
    if (found.empty() && !asked) throw missing(name);
    for (const Anchored& anchor : found) {
      co_await client_.remove(anchor.collection.path(name), {.uid = anchor.uid(), .foreground = true});
      const auto all_gone = [&]() -> Task<> {
        co_await await_removal(client_, anchor.collection, name, anchor.uid());
        co_await await_no_pods(client_, client_.namespace_name(), anchor.uid());
      };
      if (!co_await with_timeout(5min, all_gone())) {
        throw Error("the session is still being deleted after 5m; `muster get " + name + "` shows what remains");
      }
    }
  }

  Task<> logs(std::string name, LogQuery query, LogHandler handle) override {
    const std::optional<Anchored> anchor = co_await foreign_anchor(name);
    if (!anchor) co_return co_await or_missing(here_.logs(name, std::move(query), std::move(handle)), name);
    const bool follow = query.follow;
    PodLogs logs(client_, std::move(query), std::move(handle));
    co_await with_scope([&](Scope& scope) -> Task<> {
      for (const Json& pod : co_await pods_of(*anchor)) logs.pod_changed(scope, pod);
      if (!follow) co_return;
      kube::WatchHandlers handlers{
          .changed = [&](const Json& pod) { logs.pod_changed(scope, pod); },
          .removed = [&](const std::string&, const std::string& uid) { logs.pod_removed(uid); }};
      co_await race(await_removal(client_, anchor->collection, name, anchor->uid()),
                    kube::watch(client_, kube::pods(client_.namespace_name()), anchor->selector(), handlers));
      logs.all_removed();
    });
  }

  Task<Replicas> replicas(std::string name, std::string which) override {
    const std::vector<Anchored> found = co_await find_anchors(name);
    if (found.empty()) throw missing(name);
    Replicas replicas;
    std::vector<std::string> names;
    for (const Json& pod : co_await pods_of(found.front())) {
      names.push_back(replica_of(pod));
      if (!which.empty() && which != replica_of(pod) && which != role_of(pod)) continue;
      const kube::PodState state = kube::diagnose(pod, main_of(pod));
      if (!state.running && !which.empty()) {
        throw NotFound(
            fmt::format("{} does not run: {}", replica_of(pod), state.exit ? state.exit->reason : state.waiting));
      }
      if (state.running) replicas.push_back(std::make_unique<PodAccess>(client_, pod, via_kubectl_));
    }
    if (replicas.empty())
      throw NotFound(fmt::format("the session \"{}\" has no running replica or role \"{}\"; {}", name, which,
                                 suggest(which, names)));
    co_return replicas;
  }

 private:
  struct Anchored {
    kube::Collection collection;
    Json object;

    [[nodiscard]] std::string uid() const { return Field(object)["metadata"]["uid"].text(); }
    [[nodiscard]] http::Query selector() const {
      return {{"labelSelector", fmt::format("{}={}", label::anchor, uid())}};
    }
  };

  [[nodiscard]] NotFound missing(const std::string& name) const {
    return NotFound{
        fmt::format("there is no session named \"{}\" in the namespace {}; for one on this machine, add --local", name,
                    client_.namespace_name())};
  }

  template <class T>
  Task<T> or_missing(Task<T> local, std::string name) {
    try {
      co_return co_await local;
    } catch (const NotFound&) {
      throw missing(name);
    }
  }

  /// An account may have the right to only one of the two kinds.
  Task<std::vector<Anchored>> find_anchors(std::string name) {
    std::vector<Anchored> found;
    const std::string selector =
        fmt::format("{}=anchor{}", label::kind, name.empty() ? "" : fmt::format(",{}={}", label::session, name));
    std::exception_ptr denial;
    for (const bool jobs : {true, false}) {
      const kube::Collection collection = anchors(jobs, all_namespaces_ ? "" : client_.namespace_name());
      try {
        kube::Listing listing = co_await client_.list(collection, {{"labelSelector", selector}});
        for (Json& item : listing.items) found.push_back({collection, std::move(item)});
      } catch (const kube::ApiError& error) {
        if (!error.is_denied()) throw;
        if (denial) std::rethrow_exception(denial);
        denial = std::current_exception();
      }
    }
    co_return found;
  }

  /// The anchor of a session whose coordinator is not on this machine.
  Task<std::optional<Anchored>> foreign_anchor(std::string name) {
    if (co_await here_.is_running(name)) co_return std::nullopt;
    std::vector<Anchored> found = co_await find_anchors(std::move(name));
    co_return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
  }

  Task<JsonArray> pods_of(const Anchored& anchor) {
    kube::Listing listing = co_await client_.list(kube::pods(client_.namespace_name()), anchor.selector());
    std::sort(listing.items.begin(), listing.items.end(), [](const Json& a, const Json& b) {
      return std::pair(role_of(a), index_of(a)) < std::pair(role_of(b), index_of(b));
    });
    co_return std::move(listing.items);
  }

  /// By pod UID. They only explain, so it is no error if they cannot be read.
  Task<std::map<std::string, kube::Warning>> read_warnings() {
    std::map<std::string, kube::Warning> warnings;
    try {
      const kube::Listing events =
          co_await client_.list({"v1", "events", client_.namespace_name()}, {{"fieldSelector", kube::pod_warnings}});
      for (const Json& event : events.items)
        warnings[Field(event)["involvedObject"]["uid"].text()] = kube::read_warning(event);
    } catch (const kube::ApiError& error) {
      if (!error.is_denied()) throw;
    }
    co_return warnings;
  }

  kube::Client client_;
  bool all_namespaces_;
  bool via_kubectl_;
  LocalJobs here_;
};

}  // namespace

std::unique_ptr<Jobs> make_cluster_jobs(kube::Config config, std::string state_folder, bool all_namespaces,
                                        bool via_kubectl, kube::Notice notice) {
  return std::make_unique<ClusterJobs>(std::move(config), std::move(state_folder), all_namespaces, via_kubectl,
                                       std::move(notice));
}

}  // namespace muster
