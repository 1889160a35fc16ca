#pragma once

// Where a command looks for jobs, or puts them.

#include "cli/context.hpp"
#include "cli/parser/command.hpp"
#include "jobs/jobs.hpp"

namespace muster::cli {

struct Place {
  bool local = false;
  kube::ConfigChoice cluster;
  /// These two narrow or widen which jobs are seen.
  std::string type;
  bool all_namespaces = false;
  /// The word that was given to --exec-via.
  std::string exec_via;

  [[nodiscard]] bool execs_via_kubectl() const { return exec_via == "kubectl"; }
};

/// Declares -n, --context, --kubeconfig and -v under a heading of their own.
void add_cluster_flags(Command& command, Place& place);
/// The same, and --local.
void add_place_flags(Command& command, Place& place);
void add_type_flag(Command& command, Place& place);
void add_all_namespaces_flag(Command& command, Place& place);
void add_exec_via_flag(Command& command, Place& place);

/// The flags that another command needs in order to find the same job.
std::string place_of(const Place& place);

Task<kube::Config> read_kubeconfig(kube::ConfigChoice choice);
/// A client for a command that makes a few requests, and gives up on an outage after half a minute.
Task<std::unique_ptr<kube::Client>> open_client(Context& context, Place place);
Task<std::unique_ptr<Jobs>> open_jobs(Context& context, Place place);

/// Throws `InputError` for what cannot be a job's name, so that it never reaches a selector or a path.
std::string session_name(std::string text);
/// Reads `SESSION[/REPLICA]`.
Task<Replicas> find_replicas(Jobs& jobs, const std::string& text);

}  // namespace muster::cli
