#include "cli/run/flags.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "cli/common/io.hpp"
#include "runtime/worker.hpp"

namespace muster::cli {
namespace {
namespace fs = std::filesystem;

/// It blocks.
void check_file(Script& script, const fs::path& typed, bool local) {
  std::error_code absent;
  std::string& main = script.options.main;
  if (!script.is_folder && !main.empty()) throw InputError("--main is for a folder");
  if (main.empty()) main = "main.py";
  if (const fs::path inside = fs::path(main).lexically_normal(); inside.is_absolute() || *inside.begin() == "..")
    throw InputError("--main names a file within the folder");
  const fs::path file = script.is_folder ? typed / main : typed;
  if (!fs::is_regular_file(file, absent) && typed.string().starts_with("python") && !script.arguments.empty()) {
    throw InputError(fmt::format(
        "`muster run` takes the script itself, without `{0}`; --python names the interpreter, and `muster run -- {0} "
        "...` runs a command in a copy of the current folder",
        typed.string()));
  }
  if (!fs::is_regular_file(file, absent))
    throw InputError(file.string() + " does not exist" +
                     (script.is_folder ? "; name the file to run with --main" : ""));
  if ((file.extension() == ".yaml" || file.extension() == ".yml") && script.options.python == ScriptOptions().python) {
    throw InputError(fmt::format("{} is no Python script; {} runs a manifest, and {} a session file", file.string(),
                                 advised_command("submit " + file.string() + " -f", local),
                                 advised_command("up " + file.string(), local)));
  }
}

/// It blocks.
Script find_script(const RunFlags& options) {
  const RunRequest& request = options.request;
  const bool is_project = options.path.empty();
  if (is_project && options.arguments.empty())
    throw InputError("name a script, or a command after --, as in `muster run --local -- python3 train.py`");
  if (is_project && !request.script.options.main.empty()) throw InputError("--main is for a folder, not for a command");
  std::error_code absent;
  const fs::path typed = is_project ? fs::current_path() : fs::path(options.path);
  Script script{.path = fs::absolute(typed),
                .is_folder = fs::is_directory(typed, absent),
                .arguments = options.arguments,
                .options = request.script.options,
                .is_project = is_project};
  script.name = request.flags.name.empty() ? name_for_script(script.path) : request.flags.name;
  if (!is_project) check_file(script, typed, request.flags.session.place.local);
  if (script.options.image.empty() && !request.flags.session.place.local)
    throw InputError("name an image that has Python and the framework with --image, or use --local");
  if (script.options.results.empty()) throw InputError("--results takes a folder");

  // What muster itself writes is no part of the code, and must not start a watched run again.
  std::vector<std::string> own{default_state_folder()};
  if (!script.options.collect.empty()) own.push_back(script.options.results);
  for (const std::string& folder :
       script.is_folder && (is_project || request.is_warm()) ? own : std::vector<std::string>()) {
    const fs::path below = fs::relative(fs::absolute(folder) / ".", script.path, absent);
    if (!below.empty() && below != "." && *below.begin() != "..") script.left_out.push_back((below / "").parent_path());
  }
  return script;
}

/// Names the first thing that was asked for and that no operator can do, if there is any.
const char* only_for_sessions(const RunRequest& request) {
  const SetupFlags& setup = request.setup;
  for (const auto& [is_given, words] : {std::pair(request.script.is_project, "a command after --"),
                                        {request.keep > Duration(), "--keep"},
                                        {request.watch, "--watch"},
                                        {!request.each.empty(), "--each"},
                                        {!setup.files.empty() || !setup.packages.empty(), "installing packages"},
                                        {!setup.commands.empty(), "--setup"},
                                        {request.script.options.finish_within.has_value(), "--finish-within"},
                                        {request.flags.session.forward, "--forward"}}) {
    if (is_given) return words;
  }
  return nullptr;
}

void settle_flags(Console& console, RunRequest& request, const std::vector<std::string>& ports) {
  JobFlags& flags = request.flags;
  if (flags.session.forward && ports.empty())
    throw InputError("--forward needs the number of the program's port, as in --port 6006");
  for (const std::string& port : ports) {
    const std::int64_t number = parse_integer(port).value_or(0);
    if (number < 1 || number > 65535) throw InputError("--port takes a port's number, not \"" + port + "\"");
    flags.session.forwarded_numbers.push_back(static_cast<int>(number));
    flags.session.forward = true;
  }
  if (request.watch && !request.each.empty()) throw InputError("--watch and --each cannot be combined");
  if (flags.detach.detach && request.is_series())
    throw InputError("--watch and --each need this machine for each run, so they cannot be combined with --detach");
  if (flags.detach.detach && std::exchange(request.keep, {}) > Duration())
    console.say("--keep has no effect on a detached job");
  if (request.each.empty()) request.parallel = 1;
  const auto is_among_code = [](const std::string& volume) {
    return contains(volume, fmt::format(":/muster/{}", code_folder));
  };
  const std::vector<std::string>& volumes = request.script.options.volumes;
  if (!request.each.empty() && std::any_of(volumes.begin(), volumes.end(), is_among_code))
    throw InputError("a sweep clears the code's folder before each run, so mount the volume somewhere else");
  if (const char* asked = only_for_sessions(request)) {
    if (flags.via == "operator") throw InputError(fmt::format("{} needs a session; use --via session", asked));
    flags.via = "session";
  }
}

}  // namespace

Task<RunRequest> request_from(Console& console, RunFlags options) {
  RunRequest request = options.request;
  request.script = co_await run_blocking([options] { return find_script(options); });
  settle_flags(console, request, options.ports);
  co_return request;
}

void add_run_flags(Command& command, RunFlags& options, const std::string& what_a_script_is) {
  command.is_like_run = true;
  command.after_dashes = &options.arguments;
  command.what_follows_dashes = "the command and the script's own arguments";
  RunRequest& request = options.request;
  ScriptOptions& script = request.script.options;
  constexpr int most = 10000;
  command.add("script", options.path, what_a_script_is);
  command.add("arguments", options.arguments, "The script's own, after --");
  command.add("--image", script.image, "An image with Python and the framework");
  command.add("--workers", script.workers, "How many replicas train; 1 unless given").between(0, most);
  command.add("--gpus", script.gpus, "GPUs for each replica");
  command.add("--framework", script.framework, "pytorch unless given")
      .one_of({"pytorch", "tensorflow", "mpi", "jax", "ray", "dask"});
  command.add("--main", script.main, "The file to run, within the folder; main.py unless given");
  command.add("-e,--env", script.env, "A variable").form("NAME=VALUE");
  command.add("--collect", script.collect, "Copy this path or pattern from each replica to results/, at the end")
      .form("PATH");
  command.add("--results", script.results, "The folder for what is collected; results unless given").form("FOLDER");
  command.add("--restarts", script.restarts, "How often to try again after a failure").between(0, most);

  command.topic("Running it again");
  command.add("--keep", request.keep, "Leave the pods idle for this long, so that the next run starts in them at once");
  command.add("--watch", request.watch, "Run again, in the same pods, whenever a delivered file is saved");
  command
      .add("--each", request.each,
           "Run once for each value, with {{NAME}} in the arguments; with several, for each combination")
      .form("NAME=A,B,...");
  command.add("--parallel", request.parallel, "How many runs of --each go on at once; 1 unless given")
      .between(1, most_names);

  command.topic("Before it starts");
  command
      .add("-r,--requirements", request.setup.files, "Install the packages of a requirements file or a pyproject.toml")
      .form("FILE");
  command.add("--pip", request.setup.packages, "Install a package, or a wheel of this machine").form("PACKAGE");
  command.add("--setup", request.setup.commands, "Run this shell command in each replica, after the packages")
      .form("COMMAND");

  command.topic("Resources");
  command.add("--cpu", script.cpu, "For each replica, such as 2 or 500m");
  command.add("--memory", script.memory, "For each replica, such as 4Gi");
  command.add("--shm", script.shared_memory, "The size of /dev/shm, such as 2Gi");
  command.add("--resources", script.role_resources, "For one role, as in ps:cpu=1,memory=2Gi,gpu=0")
      .form("ROLE:KEY=VALUE,...");
  command.add("--volume", script.volumes, "Mount a claim, or a node's folder if SOURCE starts with /")
      .form("SOURCE:PATH[:ro]");

  PodFlags& pods = script.pods;
  command.topic("Pods in a cluster");
  command.add("--node-selector", pods.node_selector, "Use only nodes with this label").form("KEY=VALUE");
  command.add("--toleration", pods.tolerations, "Use nodes with this taint too").form("KEY[=VALUE][:EFFECT[:SECONDS]]");
  command.add("--together", pods.together, "Keep all pods in one node, rack or zone, or one value of a nodes' label")
      .form("DOMAIN");
  command.add("--spread", pods.spread, "Spread the pods evenly over such domains").form("DOMAIN");
  command.add("--priority-class", pods.priority_class, "The pods' PriorityClass").form("NAME");
  command.add("--secret", pods.secrets, "Give the program a Secret's keys as variables, or as files in PATH")
      .form("NAME[:PATH]");
  command.add("--service-account", pods.service_account, "The pods' service account").form("NAME");
  command.add("--pull-secret", pods.pull_secrets, "A Secret for pulling the image").form("NAME");
  command.add("--label", pods.labels, "A label for the job and its pods").form("KEY=VALUE");
  command.add("--annotation", pods.annotations, "An annotation for its pods").form("KEY=VALUE");

  command.topic("Ranks and their program");
  command
      .add("--procs", script.processes,
           "Ranks in each worker, under torchrun or mpirun, or its processes for Ray and Dask")
      .between(1, 1024);
  command.add("--finish-within", script.finish_within,
              "How long the other ranks get to end once the chief has succeeded; 10m for PyTorch unless given");
  command.add("--master", script.masters, "1 for a master or chief besides the workers").between(0, 1);
  command.add("--ps", script.servers, "TensorFlow's parameter servers").between(0, most);
  command.add("--python", script.python, "The interpreter, where the script runs; python3 unless given");
  command.add("--pull-policy", script.pull_policy, "As in Kubernetes").one_of({"Always", "IfNotPresent", "Never"});
  command.add("--port", options.ports, "Forward this port of the chief to this machine").form("NUMBER");
}

}  // namespace muster::cli
