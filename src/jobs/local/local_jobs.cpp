#include "jobs/local/local_jobs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "control/client.hpp"
#include "jobs/inspect/replicas.hpp"
#include "jobs/log_replay.hpp"
#include "process/local_launcher.hpp"
#include "runtime/socket.hpp"
#include "runtime/worker.hpp"
#include "status/summary.hpp"
#include "store/saved_log.hpp"

namespace muster {
namespace {
namespace fs = std::filesystem;

class LocalAccess : public ReplicaAccess {
 public:
  explicit LocalAccess(Field surroundings)
      : place_{.env = surroundings["env"].text_map(), .workdir = surroundings["workdir"].text()} {
    ports = ports_in(surroundings["ports"]);
  }

  Task<> visit(std::function<Task<>(std::shared_ptr<AgentClient>)> work) override {
    return muster::visit(local_agent(place_.env, place_.workdir), std::move(work));
  }

  Task<Exit> run_bare(std::vector<std::string> argv, ProcessIo io, std::function<Task<kube::TerminalSize>()>) override {
    return launcher_.run({.argv = std::move(argv)}, std::move(io));
  }

  Task<std::unique_ptr<ByteStream>> connect(std::string port) override {
    co_return std::make_unique<AsyncFd>(co_await connect_tcp("localhost", port_number(port)));
  }

  [[nodiscard]] std::optional<Command> stand_in(std::vector<std::string> argv, bool, bool) const override {
    return Command{std::move(argv), place_.env, place_.workdir};
  }

 private:
  Command place_;
  LocalLauncher launcher_{place_.env, place_.workdir};
};

}  // namespace

std::unique_ptr<Jobs> make_local_jobs(std::string state_folder, std::string type, kube::Notice notice,
                                      std::string run) {
  const auto wanted = [type = std::move(type), run = std::move(run)](const JobStatus& record) {
    return record.backend == "local" && record.has_type(type) && (run.empty() || record.run() == run);
  };
  return std::make_unique<LocalJobs>(std::move(state_folder), wanted, std::move(notice));
}

Task<JobStatus> LocalJobs::status_of(Run run) {
  if (!run.problem.empty()) throw Error(run.problem);
  JobStatus status = std::move(run.status);
  if (run.live) {
    try {
      status = job_status_from(co_await control::call(run.folder.socket(), "GET", "/v1/status"));
      status.socket = run.folder.socket();
    } catch (const Error& error) {
      status.problem = error.what();  // It is just starting or ending, or is suspended.
    }
  } else if (!status.ended) {
    status.phase = Phase::lost;
    status.problem = "its coordinator was killed";
    status.reason = status.code = "";
    status.members.reset();
  }
  status.complete(std::chrono::system_clock::now());
  co_return status;
}

Task<std::vector<LocalJobs::Run>> LocalJobs::runs(std::string name) {
  std::vector<Run> found;
  for (const SavedRun& saved :
       co_await run_blocking([folder = state_folder_, name] { return find_runs(folder, name); })) {
    Run run{saved, job_status_from(saved.record)};
    if (run.problem.empty() ? wanted_(run.status) : !run.record.is_null()) found.push_back(std::move(run));
  }
  co_return found;
}

Task<LocalJobs::Run> LocalJobs::latest(std::string name) {
  std::vector<Run> found = co_await runs(name);
  if (found.empty() || name.empty())
    throw NotFound(fmt::format("there is no job or session named \"{}\" on this machine", name));
  const auto live = std::find_if(found.rbegin(), found.rend(), [](const Run& run) { return run.live; });
  co_return std::move(live == found.rend() ? found.back() : *live);
}

Task<LocalJobs::Run> LocalJobs::running(std::string name) {
  Run run = co_await latest(std::move(name));
  if (!run.live) throw has_ended(co_await status_of(std::move(run)));
  co_return run;
}

Task<bool> LocalJobs::is_running(std::string name) {
  const std::vector<Run> found = co_await runs(std::move(name));
  co_return std::any_of(found.begin(), found.end(), [](const Run& run) { return run.live; });
}

Task<std::vector<JobStatus>> LocalJobs::idle_work() {
  std::vector<JobStatus> statuses;
  for (const IdleWork& idle : co_await run_blocking([folder = state_folder_] { return find_idle_work(folder); })) {
    const Summary summary = summary_from(idle.summary);
    JobStatus status{.name = idle.session,
                     .backend = "local",
                     .type = summary.type,
                     .ready = summary.ready,
                     .replicas = summary.replicas,
                     .expires = format_time(idle.until)};
    status.show_as_idle(idle.until - std::chrono::system_clock::now());
    if (wanted_(status)) statuses.push_back(std::move(status));
  }
  co_return statuses;
}

Task<std::vector<JobStatus>> LocalJobs::list(bool with_ended) {
  std::vector<JobStatus> statuses = co_await idle_work();
  const std::vector<Run> all = co_await runs("");
  std::map<std::string, const Run*> newest;
  for (const Run& run : all) newest[run.status.name] = &run;
  for (const JobStatus& idle : statuses) newest[idle.name] = nullptr;
  for (const Run& run : all) {
    const bool is_result = run.status.is_job() && newest[run.status.name] == &run;
    if (!run.live && !with_ended && !is_result) continue;
    if (run.problem.empty()) {
      statuses.push_back(co_await status_of(run));
    } else {
      notice_(run.problem);
    }
  }
  co_return statuses;
}

Task<std::string> LocalJobs::explain_emptiness(bool filtered) {
  co_return fmt::format("no jobs or sessions on this machine{}", filtered ? " fit" : "");
}

Task<JobStatus> LocalJobs::get(std::string name) { co_return co_await status_of(co_await latest(std::move(name))); }

Task<Removed> LocalJobs::remove(std::string name) {
  for (const JobStatus& idle : co_await idle_work()) {
    const auto remove_unless_taken = [folder = work_folder(state_folder_, name)] {
      const Fd lock = lock_folder(folder);
      if (lock) remove_tree(folder);
      return static_cast<bool>(lock);
    };
    if (idle.name == name && co_await run_blocking(remove_unless_taken)) co_return Removed::only_idle_replicas;
  }
  const Run run = co_await latest(name);
  if (!run.live && !run.status.is_job()) throw NotFound(fmt::format("the session \"{}\" has already ended", name));
  const auto is_held = [folder = work_folder(state_folder_, name)] {
    std::error_code absent;
    return fs::exists(folder, absent) && !lock_folder(folder);
  };
  if (!run.live && co_await run_blocking(is_held))
    throw Error(name + " is held by a `muster run --watch` that waits for a save; end that with Ctrl-C");
  if (run.live) {
    // A coordinator of the first release knows no codes, and goes by the reason and the status.
    co_await control::call(
        run.folder.socket(), "POST", "/v1/stop",
        {{"code", code_name(Code::deleted)}, {"reason", sentence({Code::deleted})}, {"status", 128 + SIGTERM}});
    co_await await_end(run.folder);
  }
  co_await discard(run.status);
  co_return Removed::all;
}

Task<> LocalJobs::scale(std::string name, std::string role, int replicas) {
  const Run run = co_await running(name);
  co_await control::call(run.folder.socket(), "PUT", "/v1/roles/" + http::percent_encode(role),
                         {{"replicas", replicas}}, Duration::max());
}

Task<Inspections> LocalJobs::inspect(std::string name, agent::Inspect wanted) {
  const Run run = co_await running(std::move(name));
  const Json answer =
      co_await control::call(run.folder.socket(), "GET", control::inspection_route(wanted), {}, inspection_limit);
  co_return inspections_from(Field(answer)["replicas"]);
}

Task<> LocalJobs::control(std::string name, http::Request request, control::ReplyHandler handle) {
  const Run run = co_await running(std::move(name));
  co_await control::exchange(run.folder.socket(), std::move(request), std::move(handle));
}

Task<JobStatus> LocalJobs::fetch(std::string name, std::string) {
  std::ignore = co_await latest(name);
  throw Error(name + " has nothing to fetch: a session on this machine copies its results to their folders as it ends");
}

Task<> LocalJobs::copy_results(std::string name, std::string) {
  std::ignore = co_await latest(name);
  throw NotFound(name + " holds no results: a session on this machine copies them to their folders as it ends");
}

Task<std::string> LocalJobs::spec(std::string name) {
  std::ignore = co_await latest(name);
  throw NotFound("a session on this machine keeps no copy of its file");
}

Task<std::vector<ClusterEvent>> LocalJobs::cluster_events(JobStatus) { co_return std::vector<ClusterEvent>(); }

Task<> LocalJobs::discard(JobStatus status) {
  for (const Run& run : co_await runs(status.name)) {
    if (!run.live && run.status.is_job() && run.status.has_type(status.type) && run.status.started <= status.started)
      co_await run_blocking([path = run.folder.path] { remove_tree(path); });
  }
}

Task<> LocalJobs::watch(std::function<void()> changed) { return watch_runs(state_folder_, std::move(changed)); }

Task<> LocalJobs::logs(std::string name, LogQuery query, LogHandler handle) {
  const Run run = co_await latest(name);
  const std::optional<std::string>& saved = run.status.logs;
  if (saved == "off")
    throw Error(fmt::format("the session \"{}\" was started with --no-save, so its lines were not kept", name));
  LogReplay replay(std::move(query), std::move(handle));
  co_await read_saved_log(
      run.folder, replay.follows(), [&](const LogLines& lines) { return replay.take(lines); },
      [&] { return replay.caught_up(); });
  if (saved == "cut") notice_("the saved log ends early, because it could not be written");
}

Task<Replicas> LocalJobs::replicas(std::string name, std::string which) {
  const Run run = co_await running(name);
  const JobStatus status = job_status_from(co_await control::call(run.folder.socket(), "GET", "/v1/status"));
  Replicas found;
  for (const MemberStatus& each : status.all_members()) {
    const std::string& replica = each.member.name;
    if (!each.member.is_replica || (!which.empty() && which != replica && which != each.member.unit)) continue;
    const Json surroundings = co_await control::call(run.folder.socket(), "GET", "/v1/replicas/" + replica);
    found.emplace_back(std::make_unique<LocalAccess>(surroundings))->name = replica;
  }
  if (found.empty()) throw NotFound(fmt::format("the session \"{}\" has no replica or role \"{}\"", name, which));
  co_return found;
}

std::vector<std::string> collect_garbage(const std::string& state_folder, Duration age, bool dry_run) {
  std::vector<std::string> removed;
  const auto remove = [&](const std::string& path) {
    if (!dry_run) remove_tree(path);
    removed.push_back(path);
  };
  std::error_code absent;
  for (const SavedRun& run : find_runs(state_folder)) {
    const auto written =
        std::max(fs::last_write_time(run.folder.log(), absent), fs::last_write_time(run.folder.path, absent));
    if (!run.live && written + age <= fs::file_time_type::clock::now()) remove(run.folder.path);
  }
  const auto items_in = [&](const std::string& folder) {
    return std::vector<fs::path>(fs::directory_iterator(folder, absent), {});
  };
  std::set<std::string> idle;
  for (const IdleWork& each : find_idle_work(state_folder)) idle.insert(each.session);
  for (const fs::path& path : items_in(work_folder(state_folder, ""))) {
    if (const Fd lock = idle.contains(path.filename()) ? Fd() : lock_folder(path)) remove(path);
  }
  for (const auto folder_in : {warm_keys_folder, projects_folder, result_ledgers_folder}) {
    for (const fs::path& path : items_in(folder_in(state_folder))) {
      if (!dry_run && fs::last_write_time(path, absent) + age <= fs::file_time_type::clock::now()) remove_tree(path);
    }
  }
  return removed;
}

}  // namespace muster
