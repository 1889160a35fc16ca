#include "kinds/sources/script_clusters.hpp"

#include "plan/command_line.hpp"

namespace muster {
namespace {

constexpr int dask_port = 8786;

}  // namespace

JsonObject ray_job_spec(const Script& script, const std::vector<std::string>& program, const PodMaker& make_pod) {
  const ScriptOptions& options = script.options;
  std::vector<std::string> words;
  words.reserve(program.size());
  for (const std::string& word : program) words.push_back(replace_all(word, "$$", "$"));
  JsonObject params;
  if (options.processes > 1) params["num-cpus"] = std::to_string(options.processes);
  const JsonObject workers{{"groupName", "worker"},
                           {"replicas", options.workers},
                           {"rayStartParams", params},
                           {"template", make_pod("worker", {})}};
  // Without CPUs, the head leaves the tasks to the workers.
  const JsonObject head{{"rayStartParams", json_object({{"num-cpus", "0"}})}, {"template", make_pod("head", {})}};
  JsonObject submitter = make_pod("submitter", {});
  submitter["spec"].as_object()["restartPolicy"] = "Never";
  return {{"entrypoint", join_command(words)},
          {"backoffLimit", options.restarts},
          {"shutdownAfterJobFinishes", true},
          {"submitterPodTemplate", submitter},
          {"rayClusterSpec", JsonObject{{"headGroupSpec", head}, {"workerGroupSpecs", only(workers)}}}};
}

JsonObject dask_job_spec(const Script& script, const std::vector<std::string>& program, const std::string& python,
                         const PodMaker& make_pod) {
  const ScriptOptions& options = script.options;
  JsonObject scheduler = make_pod("scheduler", {python, "-m", "dask", "scheduler"});
  scheduler["service"] = JsonObject{
      {"selector", json_object({{"dask.org/cluster-name", script.name}, {"dask.org/component", "scheduler"}})},
      {"ports", only(JsonObject{{"name", "tcp-comm"}, {"port", dask_port}})}};
  JsonObject workers = make_pod("worker", {python, "-m", "dask", "worker", "--name", "$(DASK_WORKER_NAME)",
                                           "--nworkers", std::to_string(options.processes)});
  workers["replicas"] = options.workers;
  JsonObject runner = make_pod("runner", program);
  runner["spec"].as_object()["restartPolicy"] = options.restarts > 0 ? "OnFailure" : "Never";
  return {{"job", runner},
          {"cluster", JsonObject{{"spec", JsonObject{{"scheduler", scheduler}, {"worker", workers}}}}}};
}

void refine_cluster(const Script& script, Plan& plan) {
  for (RoleSpec& role : plan.roles) {
    // A cluster that cannot start is a mistake to be told, and not something to try for ever.
    if (role.restart.when == Restart::When::always)
      role.restart.limit = std::max(Restart().limit, script.options.restarts);
    if (script.options.framework != "dask") continue;
    if (role.name == "runner") {
      role.restart.limit = script.options.restarts;
      role.after = {"worker"};
    } else {
      // They have nothing to save, and when they stop together each prints pages about having lost the others.
      role.stop.signal = SIGKILL;
      role.ready = {.kind = Probe::Kind::log, .text = role.name == "worker" ? "Registered to:" : "Scheduler at:"};
      if (role.name == "worker") role.after = {"scheduler"};
    }
  }
}

}  // namespace muster
