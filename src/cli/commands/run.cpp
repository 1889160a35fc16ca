#include <fmt/core.h>

#include <filesystem>

#include "cli/commands/commands.hpp"
#include "cli/common/submitting.hpp"
#include "runtime/worker.hpp"

namespace muster::cli {
namespace {
namespace fs = std::filesystem;

struct Options {
  std::string path;
  std::vector<std::string> arguments;
  ScriptOptions script;
  JobFlags job{.via = "session"};
};

/// It blocks.
Script find_script(const Options& options) {
  std::error_code absent;
  const fs::path typed = options.path;
  Script script{.path = fs::absolute(typed),
                .is_folder = fs::is_directory(typed, absent),
                .arguments = options.arguments,
                .options = options.script};
  script.name = options.job.name.empty() ? name_for_script(script.path) : options.job.name;
  std::string& main = script.options.main;
  if (!script.is_folder && !main.empty()) throw InputError("--main is for a folder");
  if (main.empty()) main = "main.py";
  if (const fs::path inside = fs::path(main).lexically_normal(); inside.is_absolute() || *inside.begin() == "..")
    throw InputError("--main names a file within the folder");
  const fs::path file = script.is_folder ? typed / main : typed;
  if (!fs::is_regular_file(file, absent) && options.path.starts_with("python") && !options.arguments.empty())
    throw InputError("`muster run` takes the script itself, without `" + options.path +
                     "`; --python names the interpreter");
  if (!fs::is_regular_file(file, absent))
    throw InputError(file.string() + " does not exist" +
                     (script.is_folder ? "; name the file to run with --main" : ""));
  if ((file.extension() == ".yaml" || file.extension() == ".yml") && script.options.python == ScriptOptions().python) {
    throw InputError(fmt::format(
        "{0} is no Python script; `muster submit {0} -f` runs a manifest, and `muster up {0}` a session file",
        file.string()));
  }
  if (script.options.image.empty() && !options.job.session.place.local)
    throw InputError("name an image that has Python and the framework with --image, or use --local");
  return script;
}

Task<int> run_script(Context& context, const Options& options) {
  const Script script = co_await run_blocking([options] { return find_script(options); });
  const SubmitOptions made = options.job.options();
  Submission submission = co_await prepare(script, made, destination_for(context, made.session, made.dry_run));
  for (const std::string& note : submission.notes) context.console.say(note);
  const Afterwards afterwards{.follow = !options.job.detach.detach, .remove = true};
  co_await check_submission(options.job, submission, afterwards);
  co_return co_await carry_out(context, options.job, std::move(submission), afterwards);
}

}  // namespace

void add_run(Command& muster) {
  Command& command =
      muster.add_command("run", "Run a Python script as a distributed job, with no image build",
                         {"muster run train.py --framework pytorch --workers 4 --image pytorch/pytorch -- --epochs 3",
                          "muster run project/ --main train.py --framework tensorflow --workers 2 --ps 1 --local"});
  Options& options = command.runs(run_script);
  command.passes_on_status = true;
  command.after_dashes = &options.arguments;
  command.what_follows_dashes = "the script's own arguments";
  ScriptOptions& script = options.script;
  constexpr int most = 10000;
  command.add("script", options.path, "A Python file, or a folder").required();
  command.add("arguments", options.arguments, "The script's own, after --");
  command.add("--image", script.image, "An image with Python and the framework");
  command.add("--workers", script.workers, "How many replicas train; 1 unless given").between(0, most);
  command.add("--gpus", script.gpus, "GPUs for each replica");
  command.add("--framework", script.framework, "pytorch unless given").one_of({"pytorch", "tensorflow", "mpi"});
  command.add("--main", script.main, "The file to run, within the folder; main.py unless given");
  command.add("-e,--env", script.env, "A variable").form("NAME=VALUE");
  command.add("--collect", script.collect, "Copy this path or pattern from each replica to results/, at the end")
      .form("PATH");
  command.add("--restarts", script.restarts, "How often to try again after a failure").between(0, most);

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
  command.add("--master", script.masters, "1 for a master or chief besides the workers").between(0, 1);
  command.add("--ps", script.servers, "TensorFlow's parameter servers").between(0, most);
  command.add("--python", script.python, "The interpreter, where the script runs; python3 unless given");
  command.add("--pull-policy", script.pull_policy, "As in Kubernetes").one_of({"Always", "IfNotPresent", "Never"});
  add_job_flags(command, options.job);
}

}  // namespace muster::cli
