#include "cli/flags.hpp"

namespace muster::cli {
namespace {

void add_type(CLI::App& app, Arguments& to) {
  app.add_option("-T,--type", to.type,
                 "Only this type: tfjob, pytorchjob, mpijob, sparkjob, notebook, mars or session");
}

void add_everywhere(CLI::App& app, Arguments& to) {
  add_place(app, to);
  add_type(app, to);
  app.add_flag("-A,--all-namespaces", to.all_namespaces, "In all namespaces");
}

void add_job_flags(CLI::App& app, Arguments& to, const std::string& default_way) {
  add_place(app, to);
  app.add_option("--via", to.via,
                 "Through the operator, as a session, or the first if the cluster serves the kind; " + default_way +
                     " unless given")
      ->check(CLI::IsMember({"auto", "operator", "session"}));
  app.add_option("--name", to.name, "The job's name");
  add_repeated(app, "--stand-in", to.stand_ins, "VOLUME=FOLDER", "With --local, a folder in place of a volume");
  add_detach(app, to);
  add_timeout(app, to);
  add_session_flags(app, to);
}

void add_submit(CLI::App& app, Arguments& to) {
  CLI::App& submit =
      add_command(app, "submit", "Run a TFJob, PyTorchJob, MPIJob, SparkApplication, Notebook or Submarine spec",
                  {"muster submit job.yaml -f", "muster submit job.yaml -f --local",
                   "muster submit job.yaml --via session --dry-run"});
  submit.add_option("file", to.subject, "The manifest or spec, or - for stdin")->required();
  submit.add_flag("-f,--follow", to.follow, "Show its lines, and exit with its outcome");
  submit.add_flag("--update", to.update, "Patch the operator's job of this name, instead of creating one");
  submit.add_option("--git-image", to.experiment.git_image, "The image that clones a Submarine spec's code");
  add_job_flags(submit, to, "auto");
  add_notebook_options(submit, to);
}

void add_run(CLI::App& app, Arguments& to) {
  CLI::App& run =
      add_command(app, "run", "Run a Python script as a distributed job, with no image build",
                  {"muster run train.py --framework pytorch --workers 4 --image pytorch/pytorch -- --epochs 3",
                   "muster run project/ --main train.py --framework tensorflow --workers 2 --ps 1 --local"});
  ScriptOptions& script = to.script;
  const CLI::Range count(0, 10000);
  run.add_option("script", to.subject, "A Python file, or a folder")->required();
  run.add_option("arguments", to.operands, "The script's own, after --");
  run.add_option("--main", script.main, "The file to run, within the folder; main.py unless given");
  run.add_option("--framework", script.framework, "pytorch unless given")
      ->check(CLI::IsMember({"pytorch", "tensorflow", "mpi"}));
  run.add_option("--workers", script.workers, "How many replicas train; 1 unless given")->check(count);
  run.add_option("--master", script.masters, "1 for a master or chief besides the workers")->check(CLI::Range(0, 1));
  run.add_option("--ps", script.servers, "TensorFlow's parameter servers")->check(count);
  run.add_option("--procs", script.processes, "Ranks in each worker, under torchrun or mpirun")
      ->check(CLI::Range(1, 1024));
  run.add_option("--restarts", script.restarts, "How often to try again after a failure")->check(count);
  run.add_option("--image", script.image, "An image with Python and the framework");
  run.add_option("--pull-policy", script.pull_policy, "As in Kubernetes")
      ->check(CLI::IsMember({"Always", "IfNotPresent", "Never"}));
  run.add_option("--python", script.python, "The interpreter, where the script runs; python3 unless given");
  run.add_option("--cpu", script.cpu, "For each replica, such as 2 or 500m");
  run.add_option("--memory", script.memory, "For each replica, such as 4Gi");
  run.add_option("--gpus", script.gpus, "For each replica");
  run.add_option("--shm", script.shared_memory, "The size of /dev/shm, such as 2Gi");
  add_repeated(run, "--resources", script.role_resources, "ROLE:KEY=VALUE,...",
               "For one role, as in ps:cpu=1,memory=2Gi,gpu=0");
  add_repeated(run, "-e,--env", script.env, "NAME=VALUE", "A variable");
  add_repeated(run, "--volume", script.volumes, "SOURCE:PATH[:ro]",
               "Mount a claim, or a node's folder if SOURCE starts with /");
  add_repeated(run, "--collect", script.collect, "PATH", "Copy this from each replica to results/, at the end");
  add_job_flags(run, to, "session");
}

void add_lists(CLI::App& app, Arguments& to) {
  CLI::App& list = add_command(
      app, "list", "List jobs and sessions, whoever made them",
      {"muster list -A -w", "muster list -T pytorchjob --status failed", "muster list --local --ended -o json"});
  add_everywhere(list, to);
  add_output(list, to, {"json", "yaml", "wide", "name"});
  list.add_option("--status", to.phase, "Only those with this status, such as running, pending or failed");
  list.add_flag("-w,--watch", to.watch, "Go on, with a row for each change");
  list.add_flag("--ended", to.ended, "Also the sessions that ran from this machine and have ended");

  CLI::App& top = add_command(app, "top", "Show the GPUs that jobs ask for and hold, or those of the nodes",
                              {"muster top -A", "muster top node"});
  top.add_option("of", to.subject, "job unless given")->check(CLI::IsMember({"job", "jobs", "node", "nodes"}));
  add_everywhere(top, to);
  add_output(top, to, {"json", "yaml"});

  CLI::App& prune = add_command(app, "prune", "Remove jobs that have finished some time ago",
                                {"muster prune --older-than 1d -A", "muster prune --dry-run"});
  add_everywhere(prune, to);
  add_duration(prune, "-s,--older-than", to.older_than, "Remove what ended longer ago than this; 7d unless given");
  prune.add_flag("--dry-run", to.dry_run, "Only say what would be removed");
}

void add_views(CLI::App& app, Arguments& to) {
  CLI::App& get = add_command(app, "get", "Show a job's members and events, and why it waits or has failed",
                              {"muster get demo", "muster get demo -o json"});
  get.add_option("name", to.subject, "The job or session")->required();
  add_output(get, to, {"json", "yaml", "wide"});

  CLI::App& logs =
      add_command(app, "logs", "Print a job's lines, also after it has ended",
                  {"muster logs demo -f --role worker", "muster logs demo --chief --tail 20 --grep 'error|warning'"});
  logs.add_option("name", to.subject, "The job or session")->required();
  logs.add_flag("-f,--follow", to.follow, "Go on until it ends");
  logs.add_option("--tail", to.tail, "Only this many last lines of each source");
  add_duration(logs, "--since", to.since, "Only lines newer than this");
  logs.add_flag("--chief", to.chief, "Only the chief's: the master, launcher, driver or first worker");
  logs.add_flag("--link", to.link, "Print the address of the chief's log in the Kubernetes dashboard");
  add_log_view(logs, to);

  CLI::App& remove =
      add_command(app, "delete", "Remove jobs and sessions, and wait until they are gone", {"muster delete demo"});
  remove.add_option("name", to.operands, "The jobs or sessions")->required();
  CLI::App& scale = add_command(app, "scale", "Add replicas to a session's role, or remove its last ones",
                                {"muster scale mars/worker 8"});
  scale.add_option("role", to.subject, "SESSION/ROLE")->required();
  scale.add_option("replicas", to.replicas, "How many it is to have")->required();
  add_place(scale, to);
  for (CLI::App* command : {&get, &logs, &remove}) {
    add_place(*command, to);
    add_type(*command, to);
  }
}

}  // namespace

void add_job_commands(CLI::App& app, Arguments& to) {
  add_submit(app, to);
  add_run(app, to);
  add_lists(app, to);
  add_views(app, to);
}

}  // namespace muster::cli
