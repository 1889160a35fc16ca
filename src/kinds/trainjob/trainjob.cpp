// TrainJob, which becomes a JobSet with the variables of its runtime's policy.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "kinds/common/standing.hpp"
#include "kinds/jobset/set.hpp"
#include "kinds/mpi/launch.hpp"
#include "kinds/trainjob/runtime.hpp"
#include "plan/names.hpp"
#include "plan/quantity.hpp"

namespace muster {
namespace {

constexpr const char* port_name = "trainer";
constexpr int default_port = 29500;

/// It may be a number or a word.
std::string text_of(Field value) { return value.json().is_number() ? to_json_text(value.json()) : value.text(); }

/// The container's requests, and its limits where it has no request.
Labels amounts_of(Field container) {
  Labels amounts;
  for (const char* bound : {"requests", "limits"}) {
    const Field each = container["resources"][bound];
    for (const auto& entry : each.text_map()) amounts.emplace(entry.first, text_of(each[entry.first]));
  }
  return amounts;
}

class TrainingReader {
 public:
  TrainingReader(JobDraft& draft, const Cursor& spec)
      : draft_(draft),
        spec_(spec),
        own_(spec["trainer"]),
        runtime_(runtime_of(draft, spec)),
        policy_(Field(runtime_)["mlPolicy"]),
        set_(runtime_, spec),
        nodes_(replicas_at(own_["numNodes"], static_cast<int>(policy_["numNodes"].integer(1)), 1)),
        amounts_(amounts_of(set_.node_container(set_.trainer()))) {}

  void read() {
    refuse_what_needs_trainer();
    set_.set_size(set_.trainer(), nodes_);
    if (is_mpi()) lay_out_mpi();
    if (Field(runtime_)["podGroupPolicy"]["volcano"].exists()) {
      for (const std::string& job : job_names())
        set_.patch_pod(job, {{"spec", json_object({{"schedulerName", "volcano"}})}});
    }
    const Node node = to_node(set_.whole()["spec"].json(), (own_ ? own_ : spec_).node().line);
    const Cursor set = draft_.cursor(node, "runtime.spec.template.spec");
    const Labels annotations = set_.whole()["metadata"]["annotations"].text_map();
    plan_set(draft_, set, annotations, [this](const std::string& job) { return injection_for(job); });
    Plan& plan = draft_.result.plan;
    if (annotations.contains(volcano_queue)) plan.annotations[volcano_queue] = annotations.at(volcano_queue);
    for (RoleSpec& role : plan.roles) {
      if (role.name == set_.trainer() && !is_mpi()) role.ports[port_name] = default_port;
      if (role.name == node_name && is_mpi()) leave_out_sshd(draft_, role, node_container_in(set));
    }
    if (is_mpi()) connect_mpi();
    apply_lifetime(draft_, spec_);
  }

 private:
  [[nodiscard]] bool is_mpi() const { return policy_["mpi"].exists(); }

  [[nodiscard]] std::vector<std::string> job_names() const {
    std::vector<std::string> names;
    for (const Field each : set_.whole()["spec"]["replicatedJobs"].items()) names.push_back(each["name"].text());
    return names;
  }

  [[nodiscard]] std::string host_of(const std::string& job, int index) const {
    return draft_.host(fmt::format("{0}-{1}-0-{2}.{0}", draft_.job.name, job, index));
  }

  void refuse_what_needs_trainer() const {
    const std::vector<std::string> command = set_.node_container(set_.trainer())["command"].texts();
    for (const auto& [is_used, what] :
         {std::pair(policy_["flux"].exists(), "the runtime's mlPolicy.flux"),
          {policy_["torch"]["envInjection"].exists(), "the runtime's mlPolicy.torch.envInjection"},
          {policy_["torch"]["elasticPolicy"].exists(), "the runtime's mlPolicy.torch.elasticPolicy"},
          {Field(runtime_)["podGroupPolicy"]["coscheduling"].exists(), "the runtime's podGroupPolicy.coscheduling"},
          {!command.empty() && command.front() == "tune", "the command `tune`, which Trainer rewrites"}}) {
      if (is_used) spec_["runtimeRef"].object(fmt::format("a session cannot honour {}; use --via operator", what));
    }
  }

  [[nodiscard]] std::string processes_per_node() const {
    std::string asked = own_["numProcPerNode"].text_or(text_of(policy_["torch"]["numProcPerNode"]));
    if (asked != "cpu" && !asked.empty() && asked != "auto") return asked;
    if (asked != "cpu" && count_gpus(amounts_) > 0) return "auto";
    const long double cores = parse_quantity(amounts_.contains("cpu") ? amounts_.at("cpu") : "1").value_or(1);
    return fmt::format("{:.0f}", std::max(1.0L, std::ceil(cores)));
  }

  [[nodiscard]] Variables policy_variables() const {
    const std::string head = host_of(set_.trainer(), 0);
    const Reference port{Reference::Kind::port, set_.trainer(), 0, port_name};
    const Reference index{Reference::Kind::index};
    const std::string nodes = std::to_string(nodes_);
    if (policy_["torch"].exists()) {
      return {{"PET_NNODES", nodes},
              {"PET_NPROC_PER_NODE", processes_per_node()},
              {"PET_NODE_RANK", index},
              {"PET_MASTER_ADDR", head},
              {"PET_MASTER_PORT", port}};
    }
    if (policy_["jax"].exists())
      return {{"JAX_NUM_PROCESSES", nodes},
              {"JAX_PROCESS_ID", index},
              {"JAX_COORDINATOR_ADDRESS", Value::join({head, port}, ":")}};
    if (!policy_["xgboost"].exists()) return {};
    return {{"DMLC_TRACKER_URI", head},
            {"DMLC_TRACKER_PORT", port},
            {"DMLC_TASK_ID", index},
            {"DMLC_NUM_WORKER", std::to_string(nodes_ * std::max<std::int64_t>(1, count_gpus(amounts_)))}};
  }

  [[nodiscard]] Injection injection_for(const std::string& job) const {
    Injection injection;
    if (set_.node_container(job).exists()) injection.container = node_name;
    if (is_mpi() && job == node_name) inject_into_worker(draft_, injection);
    if (job != set_.trainer()) return injection;
    if (is_mpi()) inject_into_launcher(draft_, layout_, injection);
    // Trainer sets none of these for a TrainJob that leaves all to its runtime.
    if (!is_mpi() && own_) injection.env = policy_variables();
    return injection;
  }

  void lay_out_mpi() {
    const Field mpi = policy_["mpi"];
    if (set_.trainer() == node_name || !set_.node_container(node_name).exists())
      spec_["runtimeRef"].fail("a runtime for MPI needs a launcher that trains, and a Job and container named node");
    const int usual = static_cast<int>(mpi["numProcPerNode"].integer(1));
    const int gpus = static_cast<int>(count_gpus(amounts_));
    layout_ = {.slots = count_at(own_["numProcPerNode"], usual == 1 && gpus > 1 ? gpus : usual, 1),
               .launcher_runs_ranks = mpi["runLauncherAsNode"].is_true()};
    const int workers = layout_.launcher_runs_ranks ? std::max(nodes_ - 1, 1) : nodes_;
    set_.set_size(set_.trainer(), 1);
    set_.set_size(node_name, workers);
    if (layout_.launcher_runs_ranks) {
      layout_.hosts.push_back(host_of(set_.trainer(), 0));
      for (const auto& [key, field] : {std::pair{"env", "env"}, {"resourcesPerNode", "resources"}}) {
        if (!own_[key].node().children.empty())
          set_.patch_container(node_name, node_name, {{field, to_object(own_[key].node())}});
      }
    }
    for (int index = 0; index < workers; ++index) layout_.hosts.push_back(host_of(node_name, index));
  }

  static Cursor node_container_in(const Cursor& set) {
    const auto named_node = [](const Cursor& list) {
      const std::vector<Cursor> items = list.items();
      return *std::find_if(items.begin(), items.end(),
                           [](const Cursor& each) { return each["name"].text_or("") == node_name; });
    };
    return named_node(named_node(set["replicatedJobs"])["template"]["spec"]["template"]["spec"]["containers"]);
  }

  /// The nodes only serve, so the job's end is the launcher's.
  void connect_mpi() {
    connect_launcher(draft_, layout_, set_.trainer(), node_name);
    draft_.result.plan.goals.clear();
    draft_.result.plan.until = set_.trainer();
  }

  JobDraft& draft_;
  Cursor spec_;
  Cursor own_;
  Json runtime_;
  Field policy_;
  SetTemplate set_;
  int nodes_;
  Labels amounts_;
  MpiLayout layout_;
};

void recipe(JobDraft& draft, const Cursor& spec) {
  spec.allow({"activeDeadlineSeconds", "annotations", "initializer", "labels", "managedBy", "podSpecOverrides",
              "podTemplateOverrides", "runtimePatches", "runtimeRef", "suspend", "trainer"});
  spec["trainer"].allow({"args", "command", "env", "image", "numNodes", "numProcPerNode", "resourcesPerNode"});
  spec["trainer"]["resourcesPerNode"].allow({"claims", "limits", "requests"});
  refuse_other_manager(spec["managedBy"], "trainer.kubeflow.org/");
  TrainingReader(draft, spec).read();
}

std::optional<JobPod> claim(const JobObject& job, const kube::Pod& pod) {
  return pod.meta.created < job.meta.created ? std::nullopt : claim_for_set(job.meta.name, pod, node_name);
}

/// Its runtime is not at hand, so the pods tell how many there are where the job does not.
Standing read(const JobObject& job, const std::vector<JobPod>* pods) {
  const Field trainer = Field(job.json)["spec"]["trainer"];
  const Field said = Field(job.json)["status"]["jobsStatus"];
  std::set<std::string> members;
  for (const JobPod& pod : pods == nullptr ? std::vector<JobPod>() : *pods) members.insert(pod.name());
  const std::int64_t nodes = trainer["numNodes"].integer(1);
  const char* chief = said.find("name", "launcher").exists() ? "launcher" : node_name;
  const Json container = JsonObject{{"resources", trainer["resourcesPerNode"].json()}};
  Standing standing{{.replicas = std::max(nodes, std::ssize(members)),
                     .began = job.meta.created,
                     .chief = replica_name(chief, 0),
                     .gpus_requested = nodes * count_gpus(amounts_of(container))}};
  if (settle_by_conditions(
          standing, job, {{Phase::failed, "Failed"}, {Phase::succeeded, "Complete"}, {Phase::suspended, "Suspended"}}))
    return standing;
  settle_by_pods(standing, pods, standing.status.replicas, said.find("name", chief)["ready"].integer() * nodes,
                 said.exists() || !members.empty());
  return standing;
}

}  // namespace

namespace kinds {

std::vector<Kind> trainjob() {
  return {{.name = "TrainJob",
           .group_version = trainer_api,
           .plural = "trainjobs",
           .type = "trainjob",
           .refers_to = runtime_named_in,
           .plan = recipe,
           .claim = claim,
           .read = read}};
}

}  // namespace kinds
}  // namespace muster
