#include <fmt/core.h>

#include <algorithm>

#include "kinds/training/replica_specs.hpp"
#include "plan/graph.hpp"
#include "plan/quantity.hpp"
#include "plan/remote_shell.hpp"
#include "plan/validate.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {

constexpr const char* host_file_annotation = "mpi.muster/hostfile";
/// In v2beta1 a batch Job runs the launcher, and this is that kind's default.
constexpr int default_backoff_limit = 6;

struct Layout {
  int slots = 1;
  bool open_mpi = true;
  std::vector<std::string> hosts;
};

std::string host_file(const Layout& layout, bool local) {
  const auto line = [&](const std::string& host, std::size_t slots) {
    return fmt::format("{}{}{}\n", host, layout.open_mpi ? " slots=" : ":", slots);
  };
  if (local) return line("localhost", layout.hosts.size() * layout.slots);
  std::string text;
  for (const std::string& host : layout.hosts) text += line(host, layout.slots);
  return text;
}

std::map<std::string, Value> launcher_variables(const Layout& layout, const Value& file, bool local) {
  std::map<std::string, Value> env{{"K_MPI_JOB_ROLE", "launcher"},
                                   {"OMPI_MCA_orte_default_hostfile", file},
                                   {"PRTE_MCA_prte_default_hostfile", file},
                                   {"HYDRA_HOST_FILE", file},
                                   {"I_MPI_HYDRA_HOST_FILE", file}};
  if (local) return env;
  // Open MPI passes its agent on to the daemons, which insist on finding its first word.
  const std::string agent = fmt::format("sh {}", mpi_shell_path);
  env.insert({{"OMPI_MCA_orte_set_default_slots", std::to_string(layout.slots)},
              {"OMPI_MCA_plm_rsh_agent", agent},
              {"OMPI_MCA_plm_rsh_no_tree_spawn", "1"},
              {"OMPI_MCA_plm_rsh_num_concurrent", "10000"},
              {"OMPI_MCA_orte_leave_session_attached", "1"},
              {"PRTE_MCA_plm_ssh_agent", agent},
              {"PRTE_MCA_plm_ssh_no_tree_spawn", "1"},
              {"PRTE_MCA_plm_ssh_num_concurrent", "10000"},
              {"HYDRA_LAUNCHER", "rsh"},
              {"HYDRA_LAUNCHER_EXEC", mpi_shell_path},
              {"I_MPI_HYDRA_BOOTSTRAP", "rsh"},
              {"I_MPI_HYDRA_BOOTSTRAP_EXEC", mpi_shell_path},
              {"I_MPI_PERHOST", std::to_string(layout.slots)}});
  return env;
}

void mount_host_file(RoleSpec& launcher, const std::string& text) {
  launcher.pod.annotations[host_file_annotation] = text;
  const JsonObject container{{"name", launcher.main.name},
                             {"volumeMounts", only(json_object({{"name", "mpi-hosts"}, {"mountPath", "/etc/mpi"}}))}};
  Json overlay = parse_json(launcher.pod.overlay).value_or(JsonObject());
  merge_overlay(overlay,
                JsonObject{{"containers", only(container)},
                           {"volumes", only(annotation_volume("mpi-hosts", host_file_annotation, {"hostfile"}))}});
  launcher.pod.overlay = to_json_text(overlay);
}

/// A worker's usual program is sshd, or something else that only keeps its pod alive.
bool only_waits(const Cursor& container) {
  std::vector<std::string> words = container["command"].texts();
  const std::vector<std::string> args = container["args"].texts();
  words.insert(words.end(), args.begin(), args.end());
  const std::string all = join(words, " ");
  if (contains(all, "sshd") && trim(all).find_first_of(";&|\n") != std::string::npos) {
    container["command"].fail(
        "a session starts no sshd, and cannot tell what else in this command is needed; end it in `sleep infinity` "
        "instead, or use --via operator");
  }
  return words.empty() || words[0] == "sleep" || contains(all, "sshd");
}

void add_workers(JobDraft& draft, const ReplicaSpec& spec) {
  RoleSpec& worker = add_role(draft, spec, {.env = {{"K_MPI_JOB_ROLE", "worker"}}}, "Never");
  if (!only_waits(spec.container)) return;
  if (spec.container["command"] || spec.container["args"])
    draft.note("the workers' own command is left out: muster starts MPI's daemons, without ssh");
  worker.main.command.clear();
  worker.main.args.reset();
  // The probes were for sshd.
  Json overlay = parse_json(worker.pod.overlay).value_or(nullptr);
  if (!Field(overlay)["containers"].find("name", worker.main.name).exists()) return;
  merge_overlay(overlay, JsonObject{{"containers", only(JsonObject{{"name", worker.main.name},
                                                                   {"readinessProbe", nullptr},
                                                                   {"livenessProbe", nullptr},
                                                                   {"startupProbe", nullptr}})}});
  worker.pod.overlay = to_json_text(overlay);
}

/// On this machine mpirun starts every rank itself, so it takes on the workers' variables.
void fold_into_launcher(Plan& plan, const Value& file, const std::string& text) {
  RoleSpec launcher = std::move(plan.roles.back());
  plan.roles.pop_back();
  for (RoleSpec& worker : plan.roles) {
    if (!is_idle(worker) || !worker.sidecars.empty())
      refuse(plan, "roles.worker",
             "with --local there are no workers, so they can have no program or sidecar of their own");
    for (Container& step : worker.init) launcher.init.emplace_back(std::move(step)).name.insert(0, "worker-");
    launcher.main.env.merge(worker.main.env);
    for (const Volume& volume : worker.volumes) {
      const auto same = [&](const Volume& other) { return other.name == volume.name; };
      if (std::none_of(launcher.volumes.begin(), launcher.volumes.end(), same)) launcher.volumes.push_back(volume);
    }
  }
  launcher.init.push_back({.name = "hostfile", .command = {"sh", "-c", R"(printf %s "$1" >"$0")", file, text}});
  plan.roles = {std::move(launcher)};
}

void recipe(JobDraft& draft, const Cursor& spec, const std::vector<ReplicaSpec>& specs) {
  spec.allow({"mpiReplicaSpecs", "runPolicy", "slotsPerWorker", "cleanPodPolicy", "mainContainer", "mpiImplementation",
              "launcherCreationPolicy", "runLauncherAsWorker", "sshAuthMountPath"});
  const ReplicaSpec* workers = find_spec(specs, "worker");
  const bool local = draft.place.local;
  Layout layout{count_at(spec["slotsPerWorker"], 1, 1),
                !spec["mpiImplementation"] || spec["mpiImplementation"].choice({"OpenMPI", "Intel", "MPICH"}) == 0};
  if (workers == nullptr || spec["runLauncherAsWorker"].flag()) layout.hosts.push_back(draft.host_of("launcher", 0));
  for (int index = 0; workers != nullptr && index < workers->replicas; ++index)
    layout.hosts.push_back(draft.host_of("worker", index));

  Plan& plan = draft.result.plan;
  const bool second_version = draft.job.kind->group_version.ends_with("v2beta1");
  const Value file = local ? Value::join({Reference{Reference::Kind::workspace}, "/hostfile"}) : "/etc/mpi/hostfile";
  if (workers != nullptr) add_workers(draft, *workers);
  RoleSpec& launcher = add_role(draft, *find_spec(specs, "launcher"), {.env = launcher_variables(layout, file, local)},
                                second_version ? "OnFailure" : "Never");
  if (local) {
    fold_into_launcher(plan, file, host_file(layout, true));
  } else {
    mount_host_file(launcher, host_file(layout, false));
    // CUDA's images ask for all of a node's GPUs, which a launcher that runs no rank must not see.
    const bool runs_ranks = workers == nullptr || spec["runLauncherAsWorker"].flag();
    if (!runs_ranks && count_gpus(launcher.main.resources.limits) == 0)
      launcher.main.env.insert({{"NVIDIA_VISIBLE_DEVICES", ""}, {"NVIDIA_DRIVER_CAPABILITIES", ""}});
    if (workers != nullptr) launcher.hosts = {"worker"};
    launcher.remote_shell = workers != nullptr;
  }
  plan.until = "launcher";
  if (second_version) plan.restart_limit = default_backoff_limit;
  apply_run_policy(draft, spec["runPolicy"]);
}

}  // namespace

namespace kinds {

std::vector<Kind> mpi() {
  // Where the launcher is a worker too, the workers' labels count from 1.
  Training training{.name = "MPIJob",
                    .replicas_key = "mpiReplicaSpecs",
                    .roles = {{.name = "Launcher", .single = true, .decides = true, .required = true},
                              {.name = "Worker", .serves = true}},
                    .index_from_name = true,
                    .plan = recipe};
  const Kind first = training_kind(training);
  training.group_version = "kubeflow.org/v2beta1";
  return {first, training_kind(training)};
}

}  // namespace kinds
}  // namespace muster
