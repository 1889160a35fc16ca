#include "kinds/sources/script.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "kinds/registry.hpp"
#include "kinds/sources/pod_flags.hpp"
#include "kinds/sources/script_clusters.hpp"
#include "kinds/sources/setup_sh.hpp"
#include "kinds/sources/submarine.hpp"
#include "kinds/training/training.hpp"
#include "plan/command_line.hpp"
#include "plan/names.hpp"
#include "plan/quantity.hpp"
#include "plan/secrets.hpp"
#include "plan/validate.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {

enum class Family : std::uint8_t { tensorflow, pytorch, mpi, jax, ray, dask };

constexpr const char* folder_in_operators_pod = "/muster/code";
/// Puts the packages that setup.sh has installed before a program. It runs in the code's folder, also as one of MPI's
/// ranks.
constexpr const char* with_packages =
    R"sh(env=${PWD%/*}/.muster/env; export PATH="$env/bin:$PATH" PYTHONPATH="${PYTHONPATH:+$PYTHONPATH:}$env/packages"; exec "$@")sh";
/// Dask's workers import the project's modules too, and `ray` lies beside the Python that has it, whose folder is $0.
constexpr const char* with_cluster_paths =
    R"sh(export PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}" PATH="${0:+$0:}$PATH"; exec "$@")sh";

/// It makes a file of the script in $1, so that tracebacks can quote its lines. $0 is the Python.
constexpr const char* from_argument =
    R"sh(file=$(mktemp -d)/script.py && printf %s "$1" >"$file" && shift && exec "$0" "$file" "$@")sh";
/// Linux takes 128 KiB in one argument.
constexpr std::size_t longest_inline_script = 100'000;

Family family_of(const ScriptOptions& options) {
  static const std::map<std::string, Family> families{{"tensorflow", Family::tensorflow},
                                                      {"mpi", Family::mpi},
                                                      {"jax", Family::jax},
                                                      {"ray", Family::ray},
                                                      {"dask", Family::dask}};
  return families.contains(options.framework) ? families.at(options.framework) : Family::pytorch;
}

/// Its program runs once, as the client of a cluster.
bool has_a_cluster(const ScriptOptions& options) { return family_of(options) >= Family::ray; }

void check_sizes(const ScriptOptions& options) {
  const Family family = family_of(options);
  if (options.servers > 0 && family != Family::tensorflow) throw InputError("--ps needs --framework tensorflow");
  if (options.processes > 1 && (family == Family::tensorflow || family == Family::jax))
    throw InputError("--procs needs --framework pytorch, mpi, ray or dask");
  if (options.masters && family > Family::pytorch) throw InputError("--master needs --framework pytorch or tensorflow");
  if (options.workers + options.masters.value_or(0) < 1) throw InputError("there must be at least one worker");
}

std::vector<std::pair<std::string, int>> roles_of(const ScriptOptions& options) {
  const Family family = family_of(options);
  if (family == Family::jax) return {{"Worker", options.workers}};
  if (family == Family::mpi) return {{"Launcher", 1}, {"Worker", options.workers}};
  if (family == Family::tensorflow)
    return {{"Chief", options.masters.value_or(0)}, {"PS", options.servers}, {"Worker", options.workers}};
  // The operator numbers the ranks only if there is a master.
  return {{"Master", 1}, {"Worker", options.workers + options.masters.value_or(0) - 1}};
}

Labels resources_of(const ScriptOptions& options, const std::string& role) {
  Labels amounts;
  for (const auto& [key, amount] :
       {std::pair{"cpu=", options.cpu}, {"memory=", options.memory}, {"gpu=", options.gpus}}) {
    if (contains(amount, ",")) throw InputError(fmt::format("\"{}\" is not an amount", amount));
    const bool gets_it = role != "launcher" && role != "submitter" &&
                         (!has_a_cluster(options) || role == "worker" || std::string_view(key) != "gpu=");
    if (!amount.empty() && gets_it) amounts.merge(parse_resource_string(key + amount));
  }
  // The master counts as one of the workers, unless --master asks for it separately.
  const std::string also =
      role == "chief" ? "master" : (role == "master" && options.masters.value_or(0) == 0 ? "worker" : role);
  for (const std::string& entry : options.role_resources) {
    const std::string named = entry.substr(0, entry.find(':'));
    const std::vector<std::string> roles{"worker", "master",    "chief",     "ps",    "launcher",
                                         "head",   "submitter", "scheduler", "runner"};
    if (!contains(entry, ":") || std::count(roles.begin(), roles.end(), named) == 0) {
      throw InputError(fmt::format("--resources takes ROLE:KEY=VALUE,..., where ROLE is one of {}; not \"{}\"",
                                   join(roles, ", "), entry));
    }
    for (const auto& [key, amount] : parse_resource_string(entry.substr(named.size() + 1))) {
      if (named == role || named == also) amounts[key] = amount;
    }
  }
  return amounts;
}

/// The flag that has given a role its memory limit, or that would.
std::string memory_flag(const ScriptOptions& options, const std::string& role) {
  ScriptOptions without_flag = options;
  without_flag.memory.clear();
  return role == "launcher" || resources_of(without_flag, role).contains("memory") ? "memory in --resources"
                                                                                   : "--memory";
}

std::string main_file(const Script& script) {
  return script.is_folder ? script.options.main : std::filesystem::path(script.path).filename().string();
}

std::string python_of(const Script& script) {
  const bool names_one =
      script.is_project && std::filesystem::path(script.arguments.front()).filename().string().starts_with("python");
  return names_one ? script.arguments.front() : script.options.python;
}

/// What the user has asked to run, as a shell would take it.
std::string typed_arguments(const Script& script) {
  std::vector<std::string> words = script.arguments;
  if (!script.is_project) words.insert(words.begin(), main_file(script));
  const Json safe = without_secrets(json_array(words));
  return valid_utf8(join_command(Field(safe).texts()).substr(0, 1000));
}

std::vector<std::string> command_of(const Script& script) {
  const ScriptOptions& options = script.options;
  std::vector<std::string> words;
  if (family_of(options) == Family::mpi) {
    // Containers mostly run as root, and replicas on one node would all bind to its first cores.
    words = {"env",
             "OMPI_ALLOW_RUN_AS_ROOT=1",
             "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
             "OMPI_MCA_hwloc_base_binding_policy=none",
             "mpirun",
             "-n",
             std::to_string(options.workers * options.processes)};
  }
  if (!script.setup.requirements.empty() && !has_a_cluster(options))
    words.insert(words.end(), {"sh", "-c", with_packages, "sh"});
  const bool starts_torchrun = script.is_project && script.arguments.front().ends_with("torchrun");
  const bool needs_torchrun = family_of(options) == Family::pytorch && options.processes > 1 && !starts_torchrun;
  if (needs_torchrun || !script.is_project) words.push_back(python_of(script));
  if (needs_torchrun) words.insert(words.end(), {"-m", "torch.distributed.run"});
  if (needs_torchrun && script.is_project) words.emplace_back("--no-python");
  if (const std::string file = main_file(script); !script.is_project)
    words.push_back(file.starts_with('-') ? "./" + file : file);
  words.insert(words.end(), script.arguments.begin(), script.arguments.end());
  for (std::string& word : words) word = escape_dollars(word);
  return words;
}

JsonArray variables_of(const ScriptOptions& options) {
  Labels env;
  if (family_of(options) == Family::pytorch) env["LOCAL_RANK"] = "0";
  for (const std::string& entry : options.env) {
    const std::size_t equals = entry.find('=');
    if (equals == std::string::npos || equals == 0) throw InputError("--env takes NAME=VALUE, not \"" + entry + "\"");
    env[entry.substr(0, equals)] = escape_dollars(entry.substr(equals + 1));
  }
  return env_list(env);
}

struct Mounts {
  JsonArray volumes;
  JsonArray mounts;

  void add(const std::string& name, const char* kind, JsonObject source, const std::string& path,
           bool read_only = false) {
    volumes.emplace_back(JsonObject{{"name", name}, {kind, std::move(source)}});
    mounts.emplace_back(JsonObject{{"name", name}, {"mountPath", path}, {"readOnly", read_only}});
  }
};

Mounts mounts_of(const ScriptOptions& options, bool has_gpus) {
  Mounts all;
  for (const std::string& entry : options.volumes) {
    const std::vector<std::string> parts = split(entry, ':');
    const bool read_only = parts.size() == 3 && parts[2] == "ro";
    if (parts.size() != (read_only ? 3 : 2) || parts[0].empty() || !parts[1].starts_with('/')) {
      throw InputError("--volume takes CLAIM:/PATH or /NODE/PATH:/PATH, and then :ro if you like; not \"" + entry +
                       "\"");
    }
    if (parts[0].starts_with('/')) {
      all.add(fmt::format("host-{}", all.volumes.size()), "hostPath", {{"path", parts[0]}}, parts[1], read_only);
    } else {
      all.add(parts[0], "persistentVolumeClaim", {{"claimName", parts[0]}}, parts[1], read_only);
    }
  }
  JsonObject in_memory{{"medium", "Memory"}};
  if (!options.shared_memory.empty()) {
    std::ignore = parse_resource_string("memory=" + options.shared_memory);
    in_memory["sizeLimit"] = options.shared_memory;
  } else if (!has_gpus || Field(Json(all.mounts)).find("mountPath", shared_memory_path).exists()) {
    return all;
  }
  all.add("shared-memory", "emptyDir", in_memory, shared_memory_path);
  return all;
}

JsonObject pod_of(const Script& script, const std::string& name, const std::string& role,
                  const std::vector<std::string>& command, bool unpacks) {
  const ScriptOptions& options = script.options;
  Mounts all = mounts_of(options, count_gpus(resources_of(options, role)) > 0);
  JsonObject container{{"name", name},
                       {"image", options.image},
                       {"env", variables_of(options)},
                       {"resources", JsonObject{{"limits", json_object(resources_of(options, role))}}}};
  if (!options.pull_policy.empty()) container["imagePullPolicy"] = options.pull_policy;
  JsonObject pod;
  if (unpacks) {
    all.add("code", "emptyDir", {}, folder_in_operators_pod);
    Mounts own = all;
    own.add("packed-code", "configMap", {{"name", code_map_name(script.name)}}, "/muster/packed");
    all.volumes = own.volumes;
    JsonObject unpack = container;
    unpack["name"] = "unpack";
    unpack["volumeMounts"] = own.mounts;
    unpack["command"] =
        json_array({"sh", "-c", script.is_folder ? "tar -xmof /muster/packed/code" : R"(cp /muster/packed/code "./$0")",
                    escape_dollars(main_file(script))});
    container["workingDir"] = unpack["workingDir"] = folder_in_operators_pod;
    pod["initContainers"] = only(unpack);
    pod["shareProcessNamespace"] = true;  // As PID 1, Python would ignore TERM.
  }
  if (!command.empty()) container["command"] = json_array(command);
  container["volumeMounts"] = all.mounts;
  pod["containers"] = only(container);
  pod["volumes"] = all.volumes;
  return pod;
}

JsonObject cluster_spec(const Script& script, bool unpacks) {
  const ScriptOptions& options = script.options;
  const PodMaker make_pod = [&](const std::string& role, const std::vector<std::string>& command) {
    const Labels peers{{"app.kubernetes.io/instance", script.name}};
    Json pod = pod_template(pod_of(script, options.framework, role, command, unpacks), memory_flag(options, role));
    merge_overlay(pod, JsonObject{{"metadata", JsonObject{{"labels", json_object(peers)}}}});
    apply_pod_flags(pod, options.pods, peers);
    return pod.as_object();
  };
  if (family_of(options) == Family::ray) return ray_job_spec(script, command_of(script), make_pod);
  return dask_job_spec(script, command_of(script), escape_dollars(python_of(script)), make_pod);
}

JsonObject training_spec(const Script& script, const Training& kind, bool unpacks) {
  const ScriptOptions& options = script.options;
  const Family family = family_of(options);
  JsonObject roles;
  for (const auto& [role, replicas] : roles_of(options)) {
    if (replicas == 0) continue;
    const std::string name = lower_case(role);
    const std::vector<std::string> command =
        family != Family::mpi || name == "launcher" ? command_of(script) : std::vector<std::string>();
    Json pod = pod_template(pod_of(script, kind.container.empty() ? "mpi" : kind.container, name, command, unpacks),
                            memory_flag(options, name));
    apply_pod_flags(pod, options.pods, {{"training.kubeflow.org/job-name", script.name}});
    roles[role] = JsonObject{
        {"replicas", replicas}, {"restartPolicy", options.restarts > 0 ? "OnFailure" : "Never"}, {"template", pod}};
  }
  JsonObject spec{{kind.replicas_key, roles}};
  if (options.restarts > 0) spec["runPolicy"] = JsonObject{{"backoffLimit", options.restarts}};
  if (family == Family::mpi) spec["slotsPerWorker"] = options.processes;
  if (family == Family::pytorch) spec["nprocPerNode"] = std::to_string(options.processes);
  if (family == Family::tensorflow) spec["successPolicy"] = "AllWorkers";
  return spec;
}

JobManifest manifest_of(const Script& script, bool unpacks) {
  const ScriptOptions& options = script.options;
  check_sizes(options);
  const Kind& kind = kind_with_plural(job_type(options.framework) + "s");
  const JsonObject spec =
      kind.training ? training_spec(script, *kind.training, unpacks) : cluster_spec(script, unpacks);
  JsonObject metadata{{"name", script.name}};
  if (!options.pods.labels.empty()) metadata["labels"] = json_object(labels_from("--label", options.pods.labels));
  const JsonObject manifest{
      {"apiVersion", kind.group_version}, {"kind", kind.name}, {"metadata", metadata}, {"spec", spec}};
  return read_manifest(to_node(manifest, 0), "the flags");
}

}  // namespace

std::string name_for_script(const std::string& path) {
  std::filesystem::path file = std::filesystem::path(path).lexically_normal();
  if (!file.has_filename()) file = file.parent_path();
  std::string name;
  for (const char c : lower_case(file.stem().string()).substr(0, 40)) {
    const bool fits = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9' && !name.empty());
    if (fits || (!name.empty() && !name.ends_with('-'))) name += fits ? c : '-';
  }
  if (name.ends_with('-')) name.pop_back();
  return name.empty() ? "script" : name;
}

std::string place_of_code(const Script& script) {
  return script.is_folder ? code_folder : fmt::format("{}/{}", code_folder, main_file(script));
}

Transfer code_of(const Script& script) {
  return {script.path, place_of_code(script),
          script.is_project ? Transfer::Choice::project : Transfer::Choice::unignored, script.left_out};
}

JobManifest script_manifest(const Script& script) { return manifest_of(script, false); }

JobManifest script_for_operator(const Script& script) {
  if (!script.options.collect.empty()) throw InputError("--collect needs a session; use --via session");
  if (family_of(script.options) == Family::dask && script.options.restarts > 0)
    throw InputError("Dask's operator cannot limit --restarts; use --via session");
  return manifest_of(script, true);
}

JobManifest self_contained_manifest(Script script, const std::string& python_text) {
  if (python_text.size() > longest_inline_script)
    throw InputError("the script is over 100 kB, which is more than a manifest can pass to a program");
  if (has_a_cluster(script.options)) throw InputError("Ray and Dask need a manifest; start from their examples");
  if (!python_text.empty())
    script.arguments.insert(script.arguments.begin(), {"sh", "-c", from_argument, script.options.python, python_text});
  if (script.arguments.empty()) throw InputError("give a command or a script");
  script.is_project = true;
  // torchrun takes each argument for a template, in which `$$` stands for `$`.
  if (family_of(script.options) == Family::pytorch && script.options.processes > 1) {
    for (std::string& word : script.arguments) word = replace_all(word, "$", "$$");
  }
  return manifest_of(script, false);
}

std::string code_map_name(const std::string& job) { return job + "-code"; }

JobPlan plan_script(const Script& script, const JobPlace& place) {
  if (place.local && !script.options.pods.secrets.empty())
    throw InputError("--secret needs a cluster; on this machine, programs inherit your variables");
  JobPlan made = plan_job(script_manifest(script), place);
  made.plan.counts_late_failures = true;
  for (RoleSpec& role : made.plan.roles) {
    role.files = {code_of(script)};
    if (role.finish_within.count() > 0) role.finish_within = script.options.finish_within.value_or(role.finish_within);
    if (const ScriptSetup& setup = script.setup; !setup.empty()) {
      role.files.insert(role.files.end(), setup.inputs.begin(), setup.inputs.end());
      role.setup = {"sh",
                    "-c",
                    setup_sh,
                    "setup",
                    python_of(script),
                    setup.requirements_checksum,
                    setup.commands_checksum,
                    setup.commands};
      role.setup.insert(role.setup.end(), setup.requirements.begin(), setup.requirements.end());
    }
    for (const std::string& path : script.options.collect)
      role.collect.push_back({script.options.results, fmt::format("{}/{}", code_folder, path)});
    // The folder is not there yet when the container starts.
    std::vector<Value>& command = role.main.command;
    if (has_a_cluster(script.options)) {
      if (!script.setup.requirements.empty()) command.insert(command.begin(), {"sh", "-c", with_packages, "sh"});
      command.insert(command.begin(),
                     {"sh", "-c", with_cluster_paths, std::filesystem::path(python_of(script)).parent_path().string()});
    }
    if (!command.empty()) command.insert(command.begin(), {"sh", "-c", R"(cd "./$0" && exec "$@")", code_folder});
  }
  if (has_a_cluster(script.options)) refine_cluster(script, made.plan);
  made.plan.arguments = typed_arguments(script);
  validate(made.plan);
  return made;
}

}  // namespace muster
