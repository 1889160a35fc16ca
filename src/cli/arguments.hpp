#pragma once

#include <optional>
#include <string>
#include <vector>

#include "jobs/detached.hpp"
#include "muster/session.hpp"
#include "recipes/jobs/script.hpp"
#include "recipes/jobs/submarine.hpp"
#include "recipes/notebooks/notebook.hpp"

namespace muster::cli {

/// The command line, for whichever command it names.
struct Arguments {
  std::string command;
  /// For a command that has commands of its own.
  std::string verb;
  /// Set if parsing has settled it all, as for --help or a mistake.
  std::optional<int> exit_status;

  /// Where sessions run is in here for every command, not only for `up`.
  SessionOptions session;
  bool verbose = false;
  std::string output;
  std::string colour = "auto";

  /// A file, a session's name, or `SESSION/REPLICA`.
  std::string subject;
  /// A command, ports, names or paths.
  std::vector<std::string> operands;
  std::string name;
  bool dry_run = false;
  std::optional<int> lifeline;

  bool detach = false;
  CoordinatorImage coordinator;
  std::string via;
  bool update = false;
  /// `NAME=FOLDER`.
  std::vector<std::string> stand_ins;
  std::optional<Duration> record_ttl;
  ScriptOptions script;
  ExperimentOptions experiment;

  std::string file;
  std::string owner;
  NotebookOptions notebook;
  StoredEnvironment environment;
  bool no_wait = false;
  bool delete_workspace = false;
  bool cupid = false;
  int replicas = 0;

  std::string graphscope_home;
  std::optional<std::string> python;
  std::optional<int> engine_port;
  std::vector<std::string> params;
  bool no_zetcd = false;
  bool cypher = false;
  bool dangling = false;

  std::vector<std::string> only;
  std::vector<std::string> muted;
  std::string match;
  std::string exclude;
  bool timestamps = false;
  bool follow = false;
  std::int64_t tail = -1;
  Duration since{};

  bool all_namespaces = false;
  bool ended = false;
  std::string type;
  std::string phase;
  bool watch = false;
  bool chief = false;
  bool link = false;
  bool input = false;
  bool terminal = false;
  std::string address = "127.0.0.1";
  int port = 8080;
  std::string certificate;
  std::string key;
  bool role = false;
  Duration older_than = std::chrono::days(7);
};

/// Prints help, completion scripts and usage errors itself.
Arguments parse_arguments(int argc, char** argv);

}  // namespace muster::cli
