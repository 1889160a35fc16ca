#pragma once

// What muster keeps on this machine about each run of a session. docs/state.md has the formats. These calls block.

#include <optional>
#include <string>
#include <vector>

#include "runtime/file.hpp"
#include "runtime/json.hpp"
#include "runtime/text.hpp"

namespace muster {

constexpr int record_version = 1;

/// `$MUSTER_STATE_DIR`, else `$XDG_STATE_HOME/muster`, else `~/.local/state/muster`.
/// A user without a writable home, as in many pods, gets a private folder in /tmp.
std::string default_state_folder();

struct RunFolder {
  std::string path;

  [[nodiscard]] std::string record() const { return path + "/record.json"; }
  [[nodiscard]] std::string log() const { return path + "/log"; }
  [[nodiscard]] std::string socket() const { return path + "/control.sock"; }
  /// What `muster attach` on this machine needs in order to adopt the session.
  [[nodiscard]] std::string custody() const { return path + "/custody.json"; }
  /// The folder that Python programs on this machine have on their PYTHONPATH.
  [[nodiscard]] std::string python_hook() const { return path + "/python"; }
  /// Where their `breakpoint()` finds the terminal, if there is one.
  [[nodiscard]] std::string debug_socket() const { return path + "/debug.sock"; }
  /// Whether its coordinator still runs.
  [[nodiscard]] bool is_live() const;
};

struct NewRun {
  RunFolder folder;
  /// The log, open for appending. The run counts as live while this stays open.
  Fd log;
};

/// With `log_path`, the log is written there, and the run's folder has only a link to it.
NewRun create_run(const std::string& state_folder, const std::string& session, const std::string& log_path = "");
/// The same for a coordinator that goes on with the first `size` bytes of an earlier one's log. With no `log_path`, the
/// earlier run's folder gets a new name and becomes this one's. The earlier coordinator can no longer write to the log.
NewRun continue_run(const std::string& state_folder, const std::string& session, const std::string& log_path,
                    const RunFolder& earlier, std::size_t size);
void write_record(const RunFolder& folder, JsonObject record);

struct SavedRun {
  RunFolder folder;
  Json record;
  bool live = false;
  /// Why the record cannot be used, or empty if it can.
  std::string problem;
};

/// Returns the saved runs, oldest first. If `session` is given, only the runs of that session are returned.
std::vector<SavedRun> find_runs(const std::string& state_folder, const std::string& session = "");

/// The folder in which a local session keeps its replicas' folders. Locking it locks the session's name.
std::string work_folder(const std::string& state_folder, const std::string& session);
/// A work folder in which a run has left its workspaces for the next one.
struct IdleWork {
  std::string session;
  WallTime until;
  /// The session's summary, as an anchor would have it.
  Json summary;
};
/// Whoever calls these two holds the folder's lock. The second returns whether it was idle, with time left.
void mark_idle(const std::string& work_folder, WallTime until, JsonObject summary);
bool take_idle(const std::string& work_folder);
/// It also removes those whose time is up, since no process is left to do so.
std::vector<IdleWork> find_idle_work(const std::string& state_folder);

/// The folders of the state folder that hold only what muster can do without: the keys to warm pods, what it knows of
/// projects' files, and which run has written results where.
std::string warm_keys_folder(const std::string& state_folder);
std::string projects_folder(const std::string& state_folder);
std::string result_ledgers_folder(const std::string& state_folder);

/// Creates and locks a folder, or returns no descriptor if another process holds the lock. The lock is released when
/// its holder exits.
Fd lock_folder(const std::string& path);

}  // namespace muster
