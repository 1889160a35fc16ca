#include "kinds/mpi/launch.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "plan/graph.hpp"
#include "plan/remote_shell.hpp"
#include "plan/validate.hpp"

namespace muster {
namespace {

constexpr const char* sshd_folder = "/muster-sshd";
constexpr const char* sshd_path = "/muster-sshd/sshd";
constexpr const char* sshd_mark = "/muster/.sshd";
/// Like sshd, it stays only if it is told to.
constexpr const char* sshd_script = R"sh(#!/bin/sh
: >/muster/.sshd
for word; do
  case $word in -D* | -[a-z]D* | -d*) trap 'exit 0' TERM; while :; do sleep 86400 & wait; done ;; esac
done
)sh";
constexpr std::array ways_to_start_sshd{"/usr/sbin/sshd", "/etc/init.d/ssh", "service sshd", "service ssh"};

Value host_file_path(const JobDraft& draft) {
  return draft.place.local ? Value::join({Reference{Reference::Kind::workspace}, "/hostfile"}) : "/etc/mpi/hostfile";
}

std::string host_file(const MpiLayout& layout, bool local) {
  const auto line = [&](const std::string& host, std::size_t slots) {
    return fmt::format("{}{}{}\n", host, layout.is_open_mpi ? " slots=" : ":", slots);
  };
  if (local) return line("localhost", layout.hosts.size() * layout.slots);
  std::string text;
  for (const std::string& host : layout.hosts) text += line(host, layout.slots);
  return text;
}

/// It reads the host file, so that a pod's annotations have room for as many hosts as possible.
constexpr const char* discover_hosts =
    "#!/bin/sh\nwhile IFS=' :' read -r host _; do echo \"$host\"; done <\"${0%/*}/hostfile\"\n";

bool starts_sshd(const std::string& script) {
  for (std::size_t start = 0, end = 0; start < script.size(); start = end + 1) {
    end = std::min(script.find_first_of(";&|(\n", start), script.size());
    std::string_view command = trim(std::string_view(script).substr(start, end - start));
    if (command.starts_with("exec ")) command = trim(command.substr(5));
    const auto is_it = [&](std::string_view way) {
      return command == way || command.starts_with(fmt::format("{} ", way));
    };
    if (is_it("sshd") || std::any_of(ways_to_start_sshd.begin(), ways_to_start_sshd.end(), is_it)) return true;
  }
  return false;
}

/// The probes were for sshd.
void drop_probes(RoleSpec& worker) {
  worker.ready.reset();
  const Json overlay = parse_json(worker.pod.overlay).value_or(nullptr);
  if (!Field(overlay)["containers"].find("name", worker.main.name).exists()) return;
  add_to_pod(worker, {{"containers", only(JsonObject{{"name", worker.main.name},
                                                     {"readinessProbe", nullptr},
                                                     {"livenessProbe", nullptr},
                                                     {"startupProbe", nullptr}})}});
}

/// On this machine mpirun starts every rank itself, so it takes on the workers' variables.
void fold_into_launcher(const Plan& plan, RoleSpec worker, RoleSpec& launcher) {
  if (!is_idle(worker) || !worker.sidecars.empty()) {
    refuse(plan, "roles." + worker.name,
           "with --local there are no workers, so they can have no program or sidecar of their own");
  }
  for (Container& step : worker.init) launcher.init.emplace_back(std::move(step)).name.insert(0, "worker-");
  launcher.main.env.merge(worker.main.env);
  for (const Volume& volume : worker.volumes) {
    const auto same = [&](const Volume& other) { return other.name == volume.name; };
    if (std::none_of(launcher.volumes.begin(), launcher.volumes.end(), same)) launcher.volumes.push_back(volume);
  }
  std::erase(launcher.after, worker.name);
  launcher.after_success.insert(launcher.after_success.end(), worker.after_success.begin(), worker.after_success.end());
}

}  // namespace

void inject_into_launcher(const JobDraft& draft, const MpiLayout& layout, Injection& injection) {
  Variables& env = injection.env;
  for (const char* name :
       {"OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile", "HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE"})
    env[name] = host_file_path(draft);
  if (draft.place.local) {
    injection.paths["/etc/mpi"] = Reference{Reference::Kind::workspace};
    return;
  }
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
  if (contains(layout.hosts.front(), ".")) env["OMPI_MCA_orte_keep_fqdn_hostnames"] = "true";
  if (layout.launcher_runs_ranks && layout.hosts.size() == 1) return;
  env[ssh_folder_variable] = remote_shell_folder;
  injection.paths["/usr/bin/ssh"] = fmt::format("{}/ssh", remote_shell_folder);
  injection.default_env["PDSH_RCMD_TYPE"] = "ssh";
}

void inject_into_worker(const JobDraft& draft, Injection& injection) {
  if (draft.place.local) return;
  for (const char* way : ways_to_start_sshd) injection.paths[way] = sshd_path;
}

void leave_out_sshd(JobDraft& draft, RoleSpec& worker, const Cursor& container) {
  const std::vector<std::string> words = words_of(container);
  const std::string all = join(words, " ");
  const bool has_sshd = std::any_of(words.begin(), words.end(), starts_sshd);
  const bool is_one_command = trim(all).find_first_of(";&|\n") == std::string::npos;
  if (words.empty() || words[0] == "sleep" || (is_one_command && (has_sshd || words[0].ends_with("/sshd")))) {
    if (!words.empty()) draft.note("the workers' own command is left out: muster starts MPI's daemons, without ssh");
    worker.main.command.clear();
    worker.main.args.reset();
    drop_probes(worker);
  } else if (has_sshd && !draft.place.local) {
    draft.note("the workers' command runs, but its sshd is left out: muster starts MPI's daemons, without ssh");
    drop_probes(worker);
    mount_files(worker, sshd_folder, {{"sshd", sshd_script}});
    worker.main.env[ssh_folder_variable] = sshd_folder;
    worker.ready = {.kind = Probe::Kind::exec, .command = {"test", "-e", sshd_mark}};
  }
}

void connect_launcher(JobDraft& draft, const MpiLayout& layout, const std::string& launcher,
                      const std::string& worker) {
  Plan& plan = draft.result.plan;
  const auto named = [&](const std::string& name) {
    return std::find_if(plan.roles.begin(), plan.roles.end(), [&](const RoleSpec& role) { return role.name == name; });
  };
  RoleSpec& own = *named(launcher);
  const std::string hosts = host_file(layout, draft.place.local);
  if (!draft.place.local) {
    mount_files(own, "/etc/mpi", {{"hostfile", hosts}, {"discover_hosts.sh", discover_hosts}});
    if (!worker.empty()) own.hosts = {worker};
    own.remote_shell = !worker.empty();
    return;
  }
  const char* write =
      R"sh(cd "$0" && printf %s "$1" >hostfile && printf %s "$2" >discover_hosts.sh && chmod +x ./*.sh)sh";
  own.init.push_back({.name = "hostfile",
                      .command = {"sh", "-c", write, Reference{Reference::Kind::workspace}, hosts, discover_hosts}});
  if (worker.empty()) return;
  fold_into_launcher(plan, *named(worker), own);
  plan.roles.erase(named(worker));
}

}  // namespace muster
