#include "jobs/cluster_jobs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "backend/kubernetes/anchor.hpp"
#include "jobs/cluster_sessions.hpp"
#include "jobs/local_jobs.hpp"
#include "jobs/notebooks.hpp"
#include "jobs/records.hpp"
#include "jobs/standing_jobs.hpp"
#include "jobs/status.hpp"
#include "kube/watch.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

class AllJobs : public Jobs {
 public:
  AllJobs(std::unique_ptr<kube::Client> own, kube::Client& client, ClusterView view, kube::Notice notice)
      : notice_([this, notice = std::move(notice)](const std::string& text) {
          if (told_.insert(text).second) notice(text);
        }),
        own_client_(std::move(own)),
        client_(client),
        view_(std::move(view)),
        here_(
            view_.state_folder,
            [this](Field record) {
              return record["server"].text() == client_.config().server.text() && is_wanted(record) &&
                     (view_.all_namespaces || record["namespace"].text() == client_.namespace_name());
            },
            notice_) {}

  Task<JsonArray> list(bool with_ended) override {
    JsonArray statuses = co_await list_standing(client_, listed_namespace(), view_.type, notice_);
    try {
      for (Json& status : co_await list_sessions(client_, listed_namespace())) statuses.push_back(std::move(status));
    } catch (const kube::ApiError& error) {
      if (!error.is_denied() || statuses.empty()) throw;
      notice_(fmt::format("sessions are left out: {}", error.what()));
    }
    std::set<std::string> shown;
    const auto is_new = [&](Field status, const char* key) {
      return shown.insert(join({status["namespace"].text(), status["name"].text(), key, status[key].text()}, "/"))
          .second;
    };
    for (const Json& status : statuses) is_new(status, "type");
    for (Json& status : co_await list_records(client_, listed_namespace(), notice_)) {
      if (is_new(status, "type") && is_new(status, "started")) statuses.push_back(std::move(status));
    }
    for (Json& status : with_ended ? co_await here_.list(true) : JsonArray()) {
      if (Field(status)["ended"].exists() && is_new(status, "started")) statuses.push_back(std::move(status));
    }
    statuses.erase(
        std::remove_if(statuses.begin(), statuses.end(), [this](const Json& status) { return !is_wanted(status); }),
        statuses.end());
    const auto place = [](Field status) {
      return std::tuple(status["namespace"].text(), status["name"].text(), status["started"].text(),
                        status["type"].text());
    };
    std::sort(statuses.begin(), statuses.end(), [&](const Json& a, const Json& b) { return place(a) < place(b); });
    co_return statuses;
  }

  Task<Json> get(std::string name) override {
    if (co_await here_.is_running(name)) {
      Json status = co_await here_.get(name);
      co_await with_timeout(2s, add_what_the_cluster_knows(status.as_object(), name));
      co_return status;
    }
    if (const std::unique_ptr<ClusterJob> job = co_await find_live(name)) co_return co_await job->status();
    const Finished finished = co_await find_finished(name);
    co_return finished.record ? finished.status : co_await here_.get(name);
  }

  Task<> remove(std::string name) override {
    // A coordinator that is asked can collect results and drain logs first.
    const std::unique_ptr<ClusterJob> job = co_await find_live(name, true);
    bool found = co_await here_.is_running(name);
    if (found) co_await here_.remove(name);
    std::string type = view_.type;
    if (job) {
      type = job->type();
      found = true;
      if (!co_await with_timeout(5min, job->remove()))
        throw Error("it is still being deleted after 5m; `muster get " + name + "` shows what remains");
    }
    for (const std::unique_ptr<ClusterJob>& record : co_await find_records(client_, name)) {
      if (!type.empty() && record->type() != type) continue;
      found = true;
      co_await record->remove();
    }
    if (type == "notebook" || (!found && type.empty()))
      found = (co_await remove_notebook_remains(client_, name, false)).any || found;
    if (!found) throw missing(name);
    co_await here_.discard(
        json_object({{"name", name}, {"type", type}, {"started", format_time(std::chrono::system_clock::now())}}));
  }

  Task<> discard(Json status) override {
    const Field target = Field(status)["record"].exists() ? Field(status)["record"] : Field(status);
    co_await client_.remove(target["object"].text(), {.uid = target["uid"].text(), .foreground = true});
    // It may have hidden its own record.
    for (const Json& record : co_await list_records(client_, Field(status)["namespace"].text(), notice_)) {
      if (Field(record)["uid"].text() != target["uid"].text()) continue;
      co_await client_.remove(Field(record)["record"]["object"].text(), {.uid = Field(record)["record"]["uid"].text()});
    }
  }

  Task<> watch(std::function<void()> changed) override {
    const kube::WatchHandlers handlers{.changed = [&](const Json&) { changed(); },
                                       .removed = [&](const std::string&, const std::string&) { changed(); },
                                       .listed = changed};
    const auto follow = [&](kube::Collection collection, std::string selector) -> Task<> {
      try {
        co_await kube::watch(client_, std::move(collection), {{"labelSelector", std::move(selector)}}, handlers);
      } catch (const kube::ApiError& error) {
        if (error.status != 404 && !error.is_denied()) throw;
      }
    };
    co_await with_scope([&](Scope& scope) {
      for (const bool jobs : {true, false})
        scope.spawn(follow(anchors(jobs, listed_namespace()), fmt::format("{}=anchor", label::kind)));
      scope.spawn(follow(anchors(true, listed_namespace()), record_label));
      scope.spawn(follow(kube::pods(listed_namespace()), ""));
      for (const StandingKind& kind : standing_kinds()) scope.spawn(follow(kind.in(listed_namespace()), kind.selector));
      return forever();
    });
  }

  Task<> logs(std::string name, LogQuery query, LogHandler handle) override {
    if (co_await here_.is_running(name)) co_return co_await here_.logs(name, std::move(query), std::move(handle));
    if (const std::unique_ptr<ClusterJob> job = co_await find_live(name)) {
      const std::unique_ptr<ClusterJob> record = co_await record_in_place_of(*job, name);
      co_return co_await (record ? record : job)->logs(std::move(query), std::move(handle));
    }
    const Finished finished = co_await find_finished(name);
    co_await (finished.ran_here ? here_.logs(name, std::move(query), std::move(handle))
                                : finished.record->logs(std::move(query), std::move(handle)));
  }

  Task<> scale(std::string name, std::string role, int replicas) override {
    if (co_await here_.is_running(name)) co_return co_await here_.scale(name, std::move(role), replicas);
    const std::unique_ptr<ClusterJob> job = co_await find_live(name);
    if (!job) throw missing(name);
    const std::vector<JobPod> pods = co_await job->pods();
    const auto coordinator = std::find_if(pods.begin(), pods.end(), is_coordinator);
    if (coordinator == pods.end()) throw Error(name + " can be scaled only where its coordinator runs");
    std::string said;
    const auto hear = [&](Stream, std::string_view bytes) -> Task<> {
      said += bytes;
      co_return;
    };
    // The image's entrypoint is muster, wherever that lies.
    const Exit exit = co_await kube::exec_over_websocket(
        client_,
        {coordinator->container(coordinator->main),
         {"/proc/1/exe", "scale", "--", name + "/" + role, std::to_string(replicas)}},
        {.output = hear});
    const std::string reason =
        said.empty() ? "the coordinator's command " + exit.reason : replace_all(trim(said), "muster: error: ", "");
    if (exit.status == 2) throw InputError(reason);
    if (!exit.ok()) throw Error(reason);
  }

  Task<Replicas> replicas(std::string name, std::string which) override {
    const std::unique_ptr<ClusterJob> job = co_await find_live(name);
    if (!job) throw missing(name);
    co_return replicas_among(client_, co_await job->pods(), name, which, view_.via_kubectl);
  }

 private:
  /// The last run of a name: at least one of the two is set.
  struct Finished {
    std::unique_ptr<ClusterJob> record;
    bool ran_here = false;
    Json status;
  };

  [[nodiscard]] std::string listed_namespace() const { return view_.all_namespaces ? "" : client_.namespace_name(); }
  [[nodiscard]] bool is_wanted(Field status) const { return has_type(status, view_.type); }

  [[nodiscard]] NotFound missing(const std::string& name) const {
    return NotFound{
        fmt::format("there is no job or session named \"{}\" in the namespace {}; for one on this machine, add --local",
                    name, client_.namespace_name())};
  }

  [[nodiscard]] ClusterJobs wanted_among(ClusterJobs jobs) const {
    std::erase_if(jobs, [this](const std::unique_ptr<ClusterJob>& job) {
      return !view_.type.empty() && job->type() != view_.type;
    });
    return jobs;
  }

  /// Null if there is none. Throws `InputError` if the name is not enough. Unless `thorough`, a session settles it.
  Task<std::unique_ptr<ClusterJob>> find_live(std::string name, bool thorough = false) {
    ClusterJobs found;
    std::exception_ptr denial;
    try {
      found = wanted_among(co_await find_sessions(client_, name));
    } catch (const kube::ApiError& error) {
      if (!error.is_denied()) throw;
      denial = std::current_exception();
    }
    if (found.empty() || thorough) {
      for (std::unique_ptr<ClusterJob>& job : co_await find_standing(client_, name, view_.type, notice_))
        found.push_back(std::move(job));
    }
    if (found.empty() && denial) std::rethrow_exception(denial);
    if (found.size() > 1 && found.front()->type() != found.back()->type()) {
      throw InputError(fmt::format("both a {} and a {} are named \"{}\"; choose with --type", found.front()->type(),
                                   found.back()->type(), name));
    }
    co_return found.empty() ? nullptr : std::move(found.front());
  }

  Task<Finished> find_finished(std::string name) {
    Finished finished;
    if (ClusterJobs records = wanted_among(co_await find_records(client_, name)); !records.empty()) {
      finished.record = std::move(records.front());
      finished.status = co_await finished.record->status();
    }
    try {
      const Json saved = co_await here_.get(name);
      const auto here = parse_time(Field(saved)["started"].text());
      const auto there = parse_time(Field(finished.status)["started"].text());
      finished.ran_here = here >= there;
      if (here > there) finished.record.reset();
    } catch (const NotFound&) {
      if (!finished.record) throw missing(name);
    }
    co_return finished;
  }

  /// For a finished job whose operator has removed its pods.
  Task<std::unique_ptr<ClusterJob>> record_in_place_of(ClusterJob& job, std::string name) {
    ClusterJobs records = co_await find_records(client_, std::move(name));
    if (records.empty() || !(co_await job.pods()).empty()) co_return nullptr;
    JsonObject status = co_await job.status();
    for (std::unique_ptr<ClusterJob>& record : records) {
      if (status.contains("uid") && (co_await record->status())["uid"] == status["uid"]) co_return std::move(record);
    }
    co_return nullptr;
  }

  Task<> add_what_the_cluster_knows(JsonObject& status, std::string name) {
    try {
      for (const std::unique_ptr<ClusterJob>& session : co_await find_sessions(client_, std::move(name))) {
        JsonObject seen = co_await session->status();
        for (const char* key : {"events", "gpus_allocated"}) status[key] = seen[key];
        if (!status["members"].is_array()) continue;
        for (Json& member : status["members"].get_array()) {
          const Field pod = Field(seen["members"]).find("name", Field(member)["name"].text());
          for (const char* key : {"pod", "container", "gpus"}) {
            if (pod.exists()) member.as_object()[key] = pod[key].json();
          }
        }
      }
    } catch (const Error& error) {
      notice_(fmt::format("this is without the cluster's events: {}", error.what()));
    }
  }

  std::set<std::string> told_;
  kube::Notice notice_;
  std::unique_ptr<kube::Client> own_client_;
  kube::Client& client_;
  ClusterView view_;
  LocalJobs here_;
};

}  // namespace

std::unique_ptr<Jobs> make_cluster_jobs(kube::Config config, ClusterView view, kube::Notice notice) {
  auto own = std::make_unique<kube::Client>(std::move(config), notice, 30s);
  kube::Client& client = *own;
  return std::make_unique<AllJobs>(std::move(own), client, std::move(view), std::move(notice));
}

std::unique_ptr<Jobs> make_cluster_jobs(kube::Client& client, ClusterView view, kube::Notice notice) {
  return std::make_unique<AllJobs>(nullptr, client, std::move(view), std::move(notice));
}

}  // namespace muster
