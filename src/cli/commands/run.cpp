#include <fmt/core.h>

#include <filesystem>

#include "cli/commands/commands.hpp"
#include "cli/run/lane.hpp"
#include "jobs/project/remarks.hpp"
#include "kinds/sources/sweep.hpp"
#include "runtime/worker.hpp"

namespace muster::cli {
namespace {
namespace fs = std::filesystem;

struct Options {
  std::string path;
  std::vector<std::string> arguments;
  std::vector<std::string> ports;
  /// Of its script, only the options are set.
  RunRequest request{.flags = {.via = "session"}};
};

/// It blocks.
void check_file(Script& script, const fs::path& typed) {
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
    throw InputError(fmt::format(
        "{0} is no Python script; `muster submit {0} -f` runs a manifest, and `muster up {0}` a session file",
        file.string()));
  }
}

/// It blocks.
Script find_script(const Options& options) {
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
  if (!is_project) check_file(script, typed);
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

/// For a job that this muster does not coordinate, or that is only printed.
Task<int> hand_over(Context& context, const RunRequest& request) {
  Script script = request.script;
  script.setup = co_await run_blocking([setup = request.setup] { return read_setup(setup); });
  const SubmitOptions made = request.submit_options();
  const Afterwards afterwards{.follow = !request.flags.detach.detach, .remove = true};
  for (int taken = 0;; ++taken) {
    script.name = name_number(request.script.name, taken);
    Submission submission = co_await prepare(script, made, destination_for(context, made.session, made.dry_run));
    co_await check_submission(request.flags, submission, afterwards);
    if (taken == 0 && !made.dry_run) {
      const auto entries = co_await run_blocking(
          [path = script.path, chosen = co_await choose_files(code_of(script))] { return entries_of(path, chosen); });
      for (std::string& remark : co_await remarks_on(script, entries)) submission.notes.push_back(std::move(remark));
    }
    for (const std::string& note : submission.notes) context.console.say(note);
    try {
      co_return co_await carry_out(context, request.flags, std::move(submission), afterwards);
    } catch (const NameTaken&) {
      if (!script.is_project || taken == most_names) throw;
      context.console.say(script.name + " is in use");
    }
  }
}

Task<int> run_script(Context& context, const Options& options) {
  RunRequest request = options.request;
  request.script = co_await run_blocking([options] { return find_script(options); });
  settle_flags(context.console, request, options.ports);
  const JobFlags& flags = request.flags;
  if (flags.session.dry_run && !request.each.empty())
    request.script = with_values(request.script, combinations_of(request.each, request.script).front());
  if (flags.detach.detach || flags.session.dry_run || flags.via != "session")
    co_return co_await hand_over(context, request);
  refuse_keeping(flags.detach, "add --detach");
  check_attached(flags.session);
  if (request.watch) co_return co_await run_on_each_save(context, request);
  co_return co_await (request.each.empty() ? run_once(context, request) : run_sweep(context, request));
}

}  // namespace

void add_run(Command& muster) {
  Command& command =
      muster.add_command("run", "Run a project or a Python script as a distributed job, with no image build",
                         {"muster run --image pytorch/pytorch --workers 4 --keep 15m -- python3 train.py",
                          "muster run --local --each lr=0.1,0.01 --collect model.pt -- python3 train.py --lr {{lr}}",
                          "muster run train.py --framework pytorch --workers 4 --image pytorch/pytorch -- --epochs 3",
                          "muster run project/ --main train.py --framework tensorflow --workers 2 --ps 1 --local"});
  Options& options = command.runs(run_script);
  command.passes_on_status = true;
  command.after_dashes = &options.arguments;
  command.what_follows_dashes = "the script's own arguments, or the command";
  RunRequest& request = options.request;
  ScriptOptions& script = request.script.options;
  constexpr int most = 10000;
  command.add("script", options.path,
              "A Python file, or a folder. Without it, the command after -- runs in a copy of the current folder as "
              "git sees it");
  command.add("arguments", options.arguments, "The script's own, after --");
  command.add("--image", script.image, "An image with Python and the framework");
  command.add("--workers", script.workers, "How many replicas train; 1 unless given").between(0, most);
  command.add("--gpus", script.gpus, "GPUs for each replica");
  command.add("--framework", script.framework, "pytorch unless given").one_of({"pytorch", "tensorflow", "mpi"});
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

  command.topic("Ranks and their program");
  command.add("--procs", script.processes, "Ranks in each worker, under torchrun or mpirun").between(1, 1024);
  command.add("--finish-within", script.finish_within,
              "How long the other ranks get to end once the chief has succeeded; 30s unless given");
  command.add("--master", script.masters, "1 for a master or chief besides the workers").between(0, 1);
  command.add("--ps", script.servers, "TensorFlow's parameter servers").between(0, most);
  command.add("--python", script.python, "The interpreter, where the script runs; python3 unless given");
  command.add("--pull-policy", script.pull_policy, "As in Kubernetes").one_of({"Always", "IfNotPresent", "Never"});
  command.add("--port", options.ports, "Forward this port of the chief to this machine").form("NUMBER");
  add_job_flags(command, request.flags);
}

}  // namespace muster::cli
