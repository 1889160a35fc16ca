#include "store/runs.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "muster/error.hpp"
#include "runtime/text.hpp"
#include "store/saved_log.hpp"

namespace muster {
namespace {
namespace fs = std::filesystem;

SavedRun read_run(const RunFolder& folder) {
  SavedRun run{.folder = folder, .live = folder.is_live()};
  try {
    run.record = parse_json(read_file(folder.record())).value_or(nullptr);
  } catch (const Error& error) {
    run.problem = error.what();
    return run;
  }
  const auto version = Field(run.record)["version"].integer();
  if (version < 1) run.problem = folder.record() + " is damaged";
  if (version > record_version) {
    run.problem = fmt::format("{} has format version {}, which needs a newer muster", folder.record(), version);
  }
  return run;
}

RunFolder new_run_folder(const std::string& state_folder, const std::string& session) {
  const auto microseconds = std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  return {fmt::format("{}/runs/{}-{}.{}", state_folder, microseconds, random_token(4), session)};
}

void make(const RunFolder& folder, const std::string& log_path) {
  make_private_folder(folder.path);
  if (!log_path.empty() && ::symlink(log_path.c_str(), folder.log().c_str()) != 0)
    throw_errno("cannot write " + folder.log());
}

std::string idle_mark(const std::string& work_folder) { return work_folder + "/idle.json"; }

std::optional<IdleWork> read_idle_mark(const fs::path& work_folder) try {
  const Json mark = parse_json(read_file(idle_mark(work_folder))).value_or(nullptr);
  return IdleWork{work_folder.filename(), parse_time(Field(mark)["until"].text()).value_or(WallTime()),
                  Field(mark)["summary"].json()};
} catch (const Error&) {
  return std::nullopt;
}

bool has_time_left(const std::optional<IdleWork>& idle) {
  return idle && idle->until > std::chrono::system_clock::now();
}

}  // namespace

bool RunFolder::is_live() const {
  const Fd file(::open(log().c_str(), O_RDONLY | O_CLOEXEC));
  return file && ::flock(file.get(), LOCK_SH | LOCK_NB) != 0;
}

std::string default_state_folder() {
  if (const std::string own = environment_value("MUSTER_STATE_DIR"); !own.empty()) return fs::absolute(own);
  if (const std::string xdg = environment_value("XDG_STATE_HOME"); xdg.starts_with('/')) return xdg + "/muster";
  const std::string home = environment_value("HOME");
  if (!home.empty() && ::access(home.c_str(), W_OK) == 0) return home + "/.local/state/muster";
  const std::string shared = fmt::format("/tmp/muster-{}", ::geteuid());
  struct stat found{};
  ::mkdir(shared.c_str(), 0700);
  if (::lstat(shared.c_str(), &found) == 0 && (found.st_uid != ::geteuid() || !S_ISDIR(found.st_mode))) {
    throw Error(shared + " belongs to someone else; set MUSTER_STATE_DIR");
  }
  return shared;
}

NewRun create_run(const std::string& state_folder, const std::string& session, const std::string& log_path) {
  NewRun run{new_run_folder(state_folder, session)};
  make(run.folder, log_path);
  run.log = open_file(log_path.empty() ? run.folder.log() : log_path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND);
  ::flock(run.log.get(), LOCK_EX);
  if (const int error = write_fully(run.log.get(), saved_log_header)) {
    remove_tree(run.folder.path);
    throw Error("cannot write " + run.folder.log() + ": " + errno_text(error));
  }
  return run;
}

NewRun continue_run(const std::string& state_folder, const std::string& session, const std::string& log_path,
                    const RunFolder& earlier, std::size_t size) {
  NewRun run{new_run_folder(state_folder, session)};
  const std::string path = log_path.empty() ? run.folder.log() : log_path;
  if (!log_path.empty()) make(run.folder, log_path);
  if (log_path.empty() && ::rename(earlier.path.c_str(), run.folder.path.c_str()) != 0)
    throw_errno("cannot move " + earlier.path);
  ::unlink(run.folder.socket().c_str());
  // A coordinator that was only suspended still has the file open, and is left with a copy that has no name.
  if (run.folder.is_live()) {
    std::error_code problem;
    fs::copy_file(path, path + ".new", fs::copy_options::overwrite_existing, problem);
    if (!problem) fs::rename(path + ".new", path, problem);
    if (problem) throw Error("cannot copy " + path + ": " + problem.message());
  }
  run.log = open_file(path, O_WRONLY | O_APPEND);
  ::flock(run.log.get(), LOCK_EX);
  if (::ftruncate(run.log.get(), static_cast<off_t>(size)) != 0) throw_errno("cannot write " + path);
  return run;
}

void write_record(const RunFolder& folder, JsonObject record) {
  record["version"] = record_version;
  replace_file(folder.record(), to_json_text(record) + "\n");
}

std::vector<SavedRun> find_runs(const std::string& state_folder, const std::string& session) {
  std::vector<std::string> paths;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(state_folder + "/runs", absent)) {
    if (session.empty() || entry.path().extension() == "." + session) paths.push_back(entry.path());
  }
  std::sort(paths.begin(), paths.end());
  std::vector<SavedRun> runs;
  runs.reserve(paths.size());
  for (const std::string& path : paths) runs.push_back(read_run({path}));
  return runs;
}

std::string work_folder(const std::string& state_folder, const std::string& session) {
  return state_folder + "/work/" + session;
}

void mark_idle(const std::string& work_folder, WallTime until, JsonObject summary) {
  replace_file(idle_mark(work_folder),
               to_json_text(JsonObject{{"until", format_time(until)}, {"summary", std::move(summary)}}));
}

bool take_idle(const std::string& work_folder) {
  const bool is_idle = has_time_left(read_idle_mark(work_folder));
  ::unlink(idle_mark(work_folder).c_str());
  return is_idle;
}

std::vector<IdleWork> find_idle_work(const std::string& state_folder) {
  std::vector<IdleWork> found;
  std::error_code absent;
  for (const fs::path& path :
       std::vector<fs::path>(fs::directory_iterator(work_folder(state_folder, ""), absent), {})) {
    const std::optional<IdleWork> idle = read_idle_mark(path);
    if (!idle) continue;
    if (has_time_left(idle)) {
      found.push_back(*idle);
    } else if (const Fd lock = lock_folder(path); lock && !has_time_left(read_idle_mark(path))) {
      remove_tree(path);
    }
  }
  return found;
}

std::string warm_keys_folder(const std::string& state_folder) { return state_folder + "/warm"; }
std::string projects_folder(const std::string& state_folder) { return state_folder + "/projects"; }
std::string result_ledgers_folder(const std::string& state_folder) { return state_folder + "/results"; }

Fd lock_folder(const std::string& path) {
  while (true) {
    make_private_folder(path);
    Fd folder = open_file(path, O_RDONLY | O_DIRECTORY);
    if (::flock(folder.get(), LOCK_EX | LOCK_NB) != 0) return {};
    // The previous holder of the lock removes the folder, and may have done so just after it was opened here.
    struct stat opened{};
    struct stat named{};
    if (::fstat(folder.get(), &opened) == 0 && ::stat(path.c_str(), &named) == 0 && opened.st_ino == named.st_ino) {
      return folder;
    }
  }
}

}  // namespace muster
