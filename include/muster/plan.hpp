#pragma once

// A session as a plain value. Fields mean what the keys of the same name mean in docs/session-file.md.
// Later releases add fields at the ends of these structs, with defaults.

#include <chrono>
#include <csignal>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "muster/error.hpp"
#include "muster/value.hpp"

namespace muster {

using Labels = std::map<std::string, std::string>;
using Ports = std::map<std::string, int>;

struct Probe {
  enum class Kind : std::uint8_t { tcp, http, exec, log };
  Kind kind = Kind::tcp;
  std::string port;            ///< For tcp and http: a name from `ports`.
  std::string path = "/";      ///< For http.
  std::vector<Value> command;  ///< For exec.
  std::string text;            ///< For log.
};

struct Restart {
  enum class When : std::uint8_t { never, on_failure, always, on_signal };
  When when = When::never;
  int limit = 3;
  std::chrono::nanoseconds backoff = std::chrono::seconds(1);
  bool group = false;
  std::string group_name;  ///< For a group that spans all roles and tasks with this name.
  bool in_place = false;   ///< A session file that sets this and no `backoff` gets a `backoff` of zero.
  /// `limit` counts the restarts of all of the role's replicas together, although each restarts alone.
  bool shares_limit = false;
  /// A replica that the cluster has ended uses up a restart, as one that has failed does.
  bool counts_disruptions = false;
  std::vector<int> free_statuses;   ///< A restart after one of these does not count against `limit`.
  std::vector<int> final_statuses;  ///< No restart follows these.
  std::vector<int> fatal_statuses;  ///< Nor these, and the role fails even if it has `tolerated_failures`.
};

struct Stop {
  int signal = SIGTERM;
  std::chrono::nanoseconds grace = std::chrono::seconds(10);
};

/// Kubernetes quantities by resource name.
struct Resources {
  Labels requests;
  Labels limits;
};

/// An environment variable that the cluster fills in.
struct StoredValue {
  enum class Kind : std::uint8_t { secret, config_map, value_from };
  Kind kind = Kind::secret;
  std::string object;  ///< Its name; for `value_from`, Kubernetes' `valueFrom` as JSON.
  std::string key;
};

struct Container {
  std::string name;   ///< The role's name, for a main container without one.
  std::string image;  ///< The main container's, for an init step or sidecar without one.
  std::vector<Value> command;
  std::map<std::string, Value> env;
  std::map<std::string, StoredValue> stored_env;
  Value workdir;
  Resources resources;
  std::string pull_policy;
  std::optional<std::vector<Value>> args;
  /// The names in `env` that stay out of a pod's spec. Only a role's command gets them, from its agent.
  std::vector<std::string> private_env;
};

struct Volume {
  enum class Kind : std::uint8_t { scratch, memory, host_path, claim, config_map, secret };
  std::string name;
  Kind kind = Kind::scratch;
  std::string source;  ///< The node's path, or the object's name.
  std::string path;    ///< Where containers see it.
  std::string size;
  bool read_only = false;
  std::string local;  ///< The folder that stands in for it on this machine.
  /// On this machine, a scratch volume begins with these files. Their keys are paths, and their values contents.
  Labels files;
  int mode = 0644;  ///< Of those files.
};

/// A file or folder on the coordinator's machine, and its place in each replica.
struct Transfer {
  /// Which of a folder's files are delivered.
  enum class Choice : std::uint8_t {
    all,
    unignored,  ///< All but those that its `.musterignore` names.
    project,    ///< Of those, only what git sees.
  };
  std::string local;
  Value remote;
  Choice choice = Choice::all;
  std::vector<std::string> left_out;  ///< Paths below the folder. They count unless the choice is `all`.
};

struct Exposure {
  std::string type = "ClusterIP";
  std::string name;                ///< `<session>-<role or task>` unless given.
  std::vector<std::string> ports;  ///< All unless given.
  Labels annotations;
  Labels labels;
  bool per_replica = false;
  bool unready = false;
};

/// What only Kubernetes uses.
struct PodOptions {
  std::string prefix;  ///< Of pod names; `<session>-<role>` unless given.
  Labels labels;
  Labels annotations;
  Labels node_selector;
  std::vector<std::string> exclude_nodes;
  std::vector<std::string> pull_secrets;
  std::string service_account;
  std::string tolerations;  ///< A JSON array.
  std::string overlay;      ///< A JSON object, merged into the pod's spec last.
  std::optional<int> run_as_user;
  /// Each of these two is `node`, `rack`, `zone` or the key of a label of nodes.
  std::string together;
  std::string spread;
  std::string name;      ///< The whole name of a role's only pod, instead of `prefix` and a number.
  int first_number = 0;  ///< In the name of the first replica's pod.
  /// Labels and annotations whose values differ between replicas.
  std::map<std::string, Value> replica_labels;
  std::map<std::string, Value> replica_annotations;
  /// The key of a label and of an annotation that get the UID of the session's anchor.
  std::string uid_key;
  Labels labels_of_first;  ///< Only the first replica's pod gets these.
};

struct RoleSpec {
  /// What follows when a role has failed for good. A rerun begins the whole session anew.
  enum class Sequel : std::uint8_t { fail, rerun, free_rerun };

  std::string name;
  int replicas = 1;
  Container main;
  std::vector<std::string> after;
  Ports ports;
  std::optional<Probe> ready;
  std::optional<int> min_ready;
  Restart restart;
  Stop stop;
  std::vector<Container> init;
  std::vector<Container> sidecars;
  std::vector<Volume> volumes;
  std::vector<Transfer> files;
  std::vector<Transfer> collect;  ///< `local` is a folder, which gets one folder a replica.
  std::vector<Exposure> expose;
  PodOptions pod;
  std::vector<std::string> hosts;
  bool remote_shell = false;
  std::chrono::nanoseconds finish_within{};
  /// A command that runs in each replica once its `files` are there, and must succeed before the program starts.
  std::vector<Value> setup;
  /// No more replicas than this run at once. The others follow in the order of their numbers.
  std::optional<int> parallelism;
  /// The other replicas go on while no more than this many have failed. The role fails once all have ended.
  int tolerated_failures = 0;
  /// It starts only once every replica of these roles has succeeded.
  std::vector<std::string> after_success;
  Sequel on_failure = Sequel::fail;
  Sequel on_fatal_status = Sequel::fail;
};

struct MpiOptions {
  int slots = 1;
  bool beside_coordinator = false;  ///< Where `mpirun` runs, if not in replica 0.
  std::string mpirun = "mpirun";
  std::vector<std::string> args;
};

struct TaskSpec {
  enum class Place : std::uint8_t { coordinator, each, mpi };
  std::string name;
  Place place = Place::coordinator;
  std::string role;  ///< For each and mpi.
  std::vector<Value> command;
  std::map<std::string, Value> env;
  Value workdir;
  std::vector<std::string> after;
  Ports ports;
  std::optional<Probe> ready;
  Restart restart;
  Stop stop;
  MpiOptions mpi;
  std::string container;
  std::vector<Exposure> expose;
  bool optional = false;
};

/// It is met once `count` of these roles or replicas have succeeded.
struct Goal {
  std::vector<std::string> names;
  int count = 1;
};

struct Plan {
  std::string name;
  std::vector<RoleSpec> roles;
  std::vector<TaskSpec> tasks;
  std::string until;
  Labels labels;
  Labels annotations;
  /// Where keys such as `roles.worker.after` came from, as `file:line`, for errors.
  Labels origins;
  std::vector<std::string> ready_after;
  std::optional<std::chrono::nanoseconds> deadline;
  std::optional<int> restart_limit;
  /// What `muster list` calls it, such as `pytorchjob`.
  std::string type = "session";
  std::optional<std::chrono::nanoseconds> stall;
  /// What tells this job from others of its name in `muster list -o wide`.
  std::string arguments;
  std::string queue;
  std::optional<int> min_available;
  /// What a Volcano queue must have free before it takes the session up.
  Labels min_resources;
  bool suspended = false;
  /// The first member of `until` that succeeds ends the session.
  bool until_any = false;
  /// A replica that fails or never starts within its `finish_within` fails the session, although `until` has succeeded.
  bool counts_late_failures = false;
  /// If there are any, the first that is met ends the session, and `until` only names its chief.
  std::vector<Goal> goals;
  /// How often the session may begin anew for a role whose sequel is `rerun`.
  int reruns = 0;
  /// Replicas that restart in place keep their pods through a rerun too.
  bool reruns_in_place = false;
  /// False if the headless Service with the session's name is someone else's to make.
  bool makes_own_service = true;
};

/// Reads a session file's text. `file` names it in errors, and its folder anchors relative paths.
/// A non-empty `name` replaces the file's own. Throws `InputError`.
Plan parse_plan(std::string_view text, const std::string& file, const std::string& name = "");

}  // namespace muster
