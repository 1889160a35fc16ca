#include "cli/common/place.hpp"

#include "jobs/cluster/cluster_jobs.hpp"
#include "jobs/local/local_jobs.hpp"
#include "kinds/registry.hpp"
#include "plan/names.hpp"
#include "runtime/worker.hpp"

namespace muster::cli {
namespace {

void add_flags(Command& command, Place& place, bool may_be_local) {
  command.topic("Where");
  if (may_be_local) command.add("--local", place.local, "Use this machine instead of a cluster");
  command.add("-n,--namespace", place.cluster.namespace_name, "The namespace");
  command.add("--context", place.cluster.context, "The kubeconfig's context");
  command.add("--kubeconfig", place.cluster.kubeconfig, "The kubeconfig file");
  command.add_verbose();
}

}  // namespace

void add_cluster_flags(Command& command, Place& place) { add_flags(command, place, false); }

void add_place_flags(Command& command, Place& place) { add_flags(command, place, true); }

void add_type_flag(Command& command, Place& place) {
  command.add("-T,--type", place.type, "Only this type: " + join(job_types(), ", "));
}

void add_all_namespaces_flag(Command& command, Place& place) {
  command.add("-A,--all-namespaces", place.all_namespaces, "In all namespaces");
}

void add_exec_via_flag(Command& command, Place& place) {
  command
      .add("--exec-via", place.exec_via,
           "How to run commands in pods; kubectl gets past gateways that refuse WebSockets")
      .one_of({"websocket", "kubectl"});
}

std::string place_of(const Place& place) {
  if (place.local) return " --local";
  return place.cluster.namespace_name.empty() ? "" : " -n " + place.cluster.namespace_name;
}

Task<kube::Config> read_kubeconfig(kube::ConfigChoice choice) {
  return run_blocking([choice = std::move(choice)] { return kube::load_config(choice); });
}

Task<std::unique_ptr<kube::Client>> open_client(Context& context, Place place) {
  co_return std::make_unique<kube::Client>(co_await read_kubeconfig(place.cluster), context.notice(),
                                           std::chrono::seconds(30));
}

Task<std::unique_ptr<Jobs>> open_jobs(Context& context, Place place) {
  const std::string type = job_type(place.type);
  if (place.local) co_return make_local_jobs(default_state_folder(), type, context.notice());
  co_return make_cluster_jobs(
      co_await read_kubeconfig(place.cluster),
      {default_state_folder(), place.all_namespaces, type, place.execs_via_kubectl(), place.cluster}, context.notice());
}

std::string session_name(std::string text) {
  if (const std::size_t slash = text.find('/'); slash != std::string::npos && is_dns_label(text.substr(0, slash))) {
    throw InputError("\"" + text +
                     "\" is not a session's name; this command takes a whole job, and `muster logs` picks " +
                     "a role or replica with --only");
  }
  if (!is_dns_label(text)) throw InputError("\"" + text + "\" is not a session's name");
  return text;
}

Task<Replicas> find_replicas(Jobs& jobs, const std::string& text) {
  const std::size_t slash = text.find('/');
  return jobs.replicas(session_name(text.substr(0, slash)), slash == std::string::npos ? "" : text.substr(slash + 1));
}

}  // namespace muster::cli
