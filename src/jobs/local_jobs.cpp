#include "jobs/local_jobs.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <filesystem>

#include "control/client.hpp"
#include "jobs/status.hpp"
#include "logs/tails.hpp"
#include "process/local_launcher.hpp"
#include "runtime/socket.hpp"
#include "runtime/worker.hpp"
#include "store/saved_log.hpp"

namespace muster {
namespace {
namespace fs = std::filesystem;

class LocalAccess : public ReplicaAccess {
 public:
  explicit LocalAccess(Field surroundings)
      : place_{.env = surroundings["env"].text_map(), .workdir = surroundings["workdir"].text()} {
    ports = surroundings["ports"].json();
  }

  Task<Exit> run(Command command, ProcessIo io) override { return launcher_.run(std::move(command), std::move(io)); }

  Task<Exit> run_bare(std::vector<std::string> argv, ProcessIo io, std::function<Task<kube::TerminalSize>()>) override {
    return run({.argv = std::move(argv)}, std::move(io));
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

Task<Json> status_of(SavedRun run) {
  if (!run.problem.empty()) throw Error(run.problem);
  Json status = std::move(run.record);
  if (run.live) {
    try {
      status = co_await control::call(run.folder.socket(), "GET", "/v1/status");
      status.as_object()["socket"] = run.folder.socket();
    } catch (const Error& error) {
      status.as_object()["problem"] = error.what();  // It is just starting or ending, or is suspended.
    }
  } else if (!Field(status)["ended"].exists()) {
    status.as_object()["phase"] = "Lost";
    status.as_object()["problem"] = "its coordinator was killed";
    status.as_object().erase("members");
  }
  complete_status(status.as_object(), std::chrono::system_clock::now());
  co_return status;
}

}  // namespace

Task<std::vector<SavedRun>> LocalJobs::runs(std::string name) {
  std::vector<SavedRun> found =
      co_await run_blocking([folder = state_folder_, name] { return find_runs(folder, name); });
  std::erase_if(found,
                [&](const SavedRun& run) { return run.problem.empty() ? !wanted_(run.record) : run.record.is_null(); });
  co_return found;
}

Task<SavedRun> LocalJobs::latest(std::string name) {
  std::vector<SavedRun> found = co_await runs(name);
  if (found.empty() || name.empty())
    throw NotFound(fmt::format("there is no job or session named \"{}\" on this machine", name));
  const auto live = std::find_if(found.rbegin(), found.rend(), [](const SavedRun& run) { return run.live; });
  co_return std::move(live == found.rend() ? found.back() : *live);
}

Task<bool> LocalJobs::is_running(std::string name) {
  const std::vector<SavedRun> found = co_await runs(std::move(name));
  co_return std::any_of(found.begin(), found.end(), [](const SavedRun& run) { return run.live; });
}

Task<JsonArray> LocalJobs::list(bool with_ended) {
  JsonArray statuses;
  std::vector<SavedRun> all = co_await runs("");
  std::map<std::string, const SavedRun*> newest;
  for (const SavedRun& run : all) newest[Field(run.record)["name"].text()] = &run;
  for (SavedRun& run : all) {
    const bool is_result = is_job(run.record) && newest[Field(run.record)["name"].text()] == &run;
    if (!run.live && !with_ended && !is_result) continue;
    if (run.problem.empty()) {
      statuses.push_back(co_await status_of(std::move(run)));
    } else {
      notice_(run.problem);
    }
  }
  co_return statuses;
}

Task<Json> LocalJobs::get(std::string name) { co_return co_await status_of(co_await latest(std::move(name))); }

Task<> LocalJobs::remove(std::string name) {
  const SavedRun run = co_await latest(name);
  if (!run.live && !is_job(run.record)) throw NotFound(fmt::format("the session \"{}\" has already ended", name));
  if (run.live) {
    co_await control::call(run.folder.socket(), "POST", "/v1/stop",
                           {{"reason", deleted_reason}, {"status", 128 + SIGTERM}});
    co_await await_end(run.folder);
  }
  co_await discard(run.record);
}

Task<> LocalJobs::scale(std::string name, std::string role, int replicas) {
  const SavedRun run = co_await latest(name);
  if (!run.live) throw NotFound(fmt::format("the session \"{}\" has ended", name));
  co_await control::call(run.folder.socket(), "PUT", "/v1/roles/" + http::percent_encode(role),
                         {{"replicas", replicas}}, Duration::max());
}

Task<> LocalJobs::discard(Json status) {
  for (const SavedRun& run : co_await runs(Field(status)["name"].text())) {
    const bool is_later = parse_time(Field(run.record)["started"].text()) > parse_time(Field(status)["started"].text());
    if (!run.live && is_job(run.record) && has_type(run.record, Field(status)["type"].text()) && !is_later)
      co_await run_blocking([path = run.folder.path] { remove_tree(path); });
  }
}

Task<> LocalJobs::watch(std::function<void()> changed) { return watch_runs(state_folder_, std::move(changed)); }

Task<> LocalJobs::logs(std::string name, LogQuery query, LogHandler handle) {
  const SavedRun run = co_await latest(name);
  const std::string saved = Field(run.record)["logs"].text();
  if (saved == "off")
    throw Error(fmt::format("the session \"{}\" was started with --no-save, so its lines were not kept", name));
  std::optional<Tails> tails;
  if (query.tail) tails.emplace(*query.tail);
  const auto take = [&](LogLines lines) -> Task<> {
    std::string storage;
    lines.text = query.filter.apply(lines, storage);
    if (lines.text.empty() || lines.time < query.since) co_return;
    if (tails) co_return tails->add(lines);
    co_await handle(lines);
  };
  const auto caught_up = [&]() -> Task<> {
    if (const std::optional<Tails> kept = std::exchange(tails, std::nullopt)) {
      for (const LogLines& line : kept->lines()) co_await handle(line);
    }
  };
  co_await read_saved_log(run.folder, query.follow, take, caught_up);
  if (saved == "cut") notice_("the saved log ends early, because it could not be written");
}

Task<Replicas> LocalJobs::replicas(std::string name, std::string which) {
  const SavedRun run = co_await latest(name);
  if (!run.live) throw NotFound(fmt::format("the session \"{}\" has ended", name));
  const Json status = co_await control::call(run.folder.socket(), "GET", "/v1/status");
  Replicas found;
  for (const Field member : Field(status)["members"].items()) {
    const std::string replica = member["name"].text();
    if (!member["replica"].is_true() || (!which.empty() && which != replica && which != member["unit"].text()))
      continue;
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
  for (const fs::path& path :
       std::vector<fs::path>(fs::directory_iterator(work_folder(state_folder, ""), absent), {})) {
    if (const Fd lock = lock_folder(path)) remove(path);
  }
  return removed;
}

}  // namespace muster
