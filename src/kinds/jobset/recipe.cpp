#include <fmt/core.h>

#include <algorithm>

#include "kinds/jobset/set.hpp"
#include "plan/names.hpp"

namespace muster {
namespace {
using Sequel = RoleSpec::Sequel;

constexpr const char* exclusive_topology = "alpha.jobset.sigs.k8s.io/exclusive-topology";
constexpr int most_jobs = 1000;

struct ReplicatedJob {
  Cursor at;
  std::string name;
  std::string group;
  int count = 1;
  /// How many Jobs come before its first, in the set and in its group.
  int before = 0;
  int before_in_group = 0;

  [[nodiscard]] std::vector<std::string> roles() const {
    std::vector<std::string> names;
    names.reserve(count);
    for (int index = 0; index < count; ++index) names.push_back(role_of_job(name, index, count));
    return names;
  }
};

void add_all(std::vector<std::string>& to, const std::vector<std::string>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

/// Whether a list that holds for everything if it is empty holds for `word`.
bool covers(const Cursor& list, const std::string& word) {
  const std::vector<std::string> words = list.texts();
  return words.empty() || std::count(words.begin(), words.end(), word) > 0;
}

/// Takes out what JobSet's own restart in place needs in a pod: its agent, and the rules that obey that.
void remove_restart_agent(Node& node) {
  std::erase_if(node.children, [](const Node& child) {
    const bool is_sidecar =
        child["restartPolicy"].text == "Always" && contains(child["image"].text, "in-place-restart-agent");
    return is_sidecar || child.key == "restartPolicyRules";
  });
  for (Node& child : node.children) remove_restart_agent(child);
}

class SetReader {
 public:
  SetReader(JobDraft& draft, const Cursor& spec, const Labels& annotations)
      : draft_(draft),
        plan_(draft.result.plan),
        spec_(spec),
        annotations_(annotations),
        subdomain_(spec["network"]["subdomain"].text_or(plan_.name)) {}

  void read(const InjectionFor& injection_for) {
    spec_.allow({"coordinator", "failurePolicy", "managedBy", "network", "replicatedJobs", "startupPolicy",
                 "successPolicy", "suspend", "ttlSecondsAfterFinished", "volumeClaimPolicies"});
    refuse_other_manager(spec_["managedBy"], "jobset.sigs.k8s.io/");
    refuse_if_given(spec_["volumeClaimPolicies"], "since it makes only the claims that stand in the file");
    if (annotations_.contains("alpha.jobset.sigs.k8s.io/node-selector"))
      spec_.object("a session cannot honour the annotation alpha.jobset.sigs.k8s.io/node-selector; remove it");
    list_jobs();
    read_network();
    read_failure_policy();
    for (const ReplicatedJob& job : jobs_) {
      for (int index = 0; index < job.count; ++index) add_role(job, index, injection_for(job.name));
    }
    read_success_policy();
    apply_lifetime(draft_, spec_);
    for (const ReplicatedJob& job : jobs_) read_deadline(job.at["template"]["spec"]["activeDeadlineSeconds"]);
  }

 private:
  void list_jobs() {
    for (const Cursor& at : spec_.require("replicatedJobs").items()) {
      at.allow({"dependsOn", "groupName", "name", "replicas", "template"});
      at.require("template").allow({"metadata", "spec"});
      ReplicatedJob job{at, at.require("name").text(), at["groupName"].text_or("default"),
                        replicas_at(at["replicas"], 1), count_};
      job.before_in_group = std::exchange(in_group_[job.group], in_group_[job.group] + job.count);
      count_ += job.count;
      if (count_ > most_jobs) at["replicas"].fail(fmt::format("a session can have at most {} Jobs", most_jobs));
      jobs_.push_back(std::move(job));
    }
    if (count_ == 0) spec_["replicatedJobs"].fail("there is no Job to run");
  }

  [[nodiscard]] const ReplicatedJob& job_named(const Cursor& name) const {
    std::vector<std::string> names;
    names.reserve(jobs_.size());
    for (const ReplicatedJob& job : jobs_) names.push_back(job.name);
    return jobs_.at(name.choice(names));
  }

  [[nodiscard]] std::string name_of(const ReplicatedJob& job, int index) const {
    return fmt::format("{}-{}-{}", plan_.name, job.name, index);
  }

  void read_network() {
    const Cursor network = spec_["network"];
    network.allow({"enableDNSHostnames", "publishNotReadyAddresses", "subdomain"});
    const auto is_on = [&](const char* key) { return !network[key] || network[key].flag(); };
    has_host_names_ = is_on("enableDNSHostnames");
    if (!has_host_names_) return;
    if (subdomain_ != plan_.name || !is_on("publishNotReadyAddresses")) {
      draft_.result.objects.push_back(
          headless_service(subdomain_, {{set_key("jobset-name"), plan_.name}}, is_on("publishNotReadyAddresses")));
      plan_.makes_own_service = plan_.makes_own_service && subdomain_ != plan_.name;
    }
    for (const ReplicatedJob& job : jobs_) {
      for (int index = 0; index < job.count; ++index)
        add_host_names(draft_, name_of(job, index), job.at["template"]["spec"], subdomain_);
    }
  }

  void read_failure_policy() {
    const Cursor policy = spec_["failurePolicy"];
    policy.allow({"maxRestarts", "restartStrategy", "rules"});
    plan_.reruns = count_at(policy["maxRestarts"], 0);
    const Cursor strategy = policy["restartStrategy"];
    plan_.reruns_in_place = strategy && strategy.choice({"Recreate", "BlockingRecreate", "InPlaceRestart"}) == 2;
    if (plan_.reruns_in_place) draft_.note("muster restarts the pods in place by itself, without JobSet's agent");
    for (const Cursor& rule : policy["rules"].items()) {
      rule.allow({"action", "name", "onJobFailureMessagePatterns", "onJobFailureReasons", "targetReplicatedJobs"});
      refuse_if_given(rule["onJobFailureMessagePatterns"], "since it has no Jobs that would write those messages");
      for (const Cursor& target : rule["targetReplicatedJobs"].items()) std::ignore = job_named(target);
      std::ignore = action_of(rule);
    }
  }

  static Sequel action_of(const Cursor& rule) {
    const Cursor action = rule.require("action");
    // The first three are in the order of `Sequel`.
    const std::size_t chosen = action.choice({"FailJobSet", "RestartJobSet", "RestartJobSetAndIgnoreMaxRestarts",
                                              "RestartJob", "RestartJobAndIgnoreMaxRestarts"});
    if (chosen <= 2) return static_cast<Sequel>(chosen);
    refuse_if_given(action, "since it restarts either single pods or the whole set");
    return Sequel::fail;
  }

  [[nodiscard]] Sequel sequel_of(const ReplicatedJob& job, const std::string& reason) const {
    for (const Cursor& rule : spec_["failurePolicy"]["rules"].items()) {
      if (covers(rule["targetReplicatedJobs"], job.name) && covers(rule["onJobFailureReasons"], reason))
        return action_of(rule);
    }
    return plan_.reruns > 0 ? Sequel::rerun : Sequel::fail;
  }

  /// They are annotations too.
  [[nodiscard]] Labels labels_of(const ReplicatedJob& job, int index) const {
    Labels labels{{set_key("jobset-name"), plan_.name},
                  {set_key("replicatedjob-name"), job.name},
                  {set_key("group-name"), job.group},
                  {set_key("job-key"), hex_encode(sha1(draft_.place.namespace_name + "/" + name_of(job, index)))}};
    for (const auto& [key, number] : {std::pair{"job-index", index},
                                      {"replicatedjob-replicas", job.count},
                                      {"job-global-index", job.before + index},
                                      {"global-replicas", count_},
                                      {"job-group-index", job.before_in_group + index},
                                      {"group-replicas", in_group_.at(job.group)}})
      labels[set_key(key)] = std::to_string(number);
    if (const Cursor at = spec_["coordinator"]) {
      at.allow({"jobIndex", "podIndex", "replicatedJob"});
      labels[set_key("coordinator")] = draft_.host(
          fmt::format("{}-{}.{}", name_of(job_named(at.require("replicatedJob")), count_at(at["jobIndex"], 0)),
                      count_at(at["podIndex"], 0), subdomain_));
    }
    return labels;
  }

  void add_role(const ReplicatedJob& job, int index, Injection injection) {
    const Cursor given = job.at["template"].require("spec");
    Node node = given.node();
    if (plan_.reruns_in_place) remove_restart_agent(node);
    const Cursor spec = draft_.cursor(node, given.path());
    refuse_if_given(spec["successPolicy"], "since only the set as a whole can succeed early");
    PodOptions& pod = injection.pod;
    pod.labels = pod.annotations = labels_of(job, index);
    pod.replica_labels[set_key("restart-attempt")] = pod.replica_annotations[set_key("restart-attempt")] =
        Reference{Reference::Kind::reruns};
    pod.uid_key = set_key("jobset-uid");
    if (has_host_names_) injection.subdomain = subdomain_;
    RoleSpec role = role_from_job(draft_, role_of_job(job.name, index, job.count), name_of(job, index), spec,
                                  std::move(injection), {"Indexed", "OnFailure"});
    const char* reason = spec["maxFailedIndexes"] ? "MaxFailedIndexesExceeded" : "FailedIndexes";
    role.on_failure = sequel_of(job, spec["backoffLimitPerIndex"] ? reason : "BackoffLimitExceeded");
    role.on_fatal_status = sequel_of(job, "PodFailurePolicy");
    if (plan_.reruns_in_place) restart_in_place(role);
    read_order(job, role);
    if (is_awaited(job)) heed_readiness(draft_, role, first_container(spec["template"]));
    Labels annotations = job.at["template"]["metadata"]["annotations"].text_map();
    annotations.insert(annotations_.begin(), annotations_.end());
    if (annotations.contains(exclusive_topology)) {
      place_exclusively(role, set_key("job-key"), annotations.at(exclusive_topology));
    }
    plan_.roles.push_back(std::move(role));
  }

  /// Any pod's failure then restarts all.
  static void restart_in_place(RoleSpec& role) {
    role.restart.when = Restart::When::never;
    role.restart.in_place = true;
    // The container's command is then JobSet's agent, which would run this.
    if (const auto own = role.main.env.find("WORKER_COMMAND"); own != role.main.env.end()) {
      role.main.command = {"sh", "-c", own->second};
      role.main.args.reset();
    }
  }

  [[nodiscard]] bool starts_in_order() const {
    spec_["startupPolicy"].allow({"startupPolicyOrder"});
    const Cursor order = spec_["startupPolicy"]["startupPolicyOrder"];
    return order && order.choice({"AnyOrder", "InOrder"}) == 1;
  }

  [[nodiscard]] bool is_awaited(const ReplicatedJob& job) const {
    for (const ReplicatedJob& other : jobs_) {
      for (const Cursor& each : other.at["dependsOn"].items()) {
        if (each["name"].text_or("") == job.name) return true;
      }
    }
    return starts_in_order() && &job != &jobs_.back();
  }

  void read_order(const ReplicatedJob& job, RoleSpec& role) const {
    for (const ReplicatedJob& earlier : jobs_) {
      if (starts_in_order() && earlier.before < job.before && earlier.before + earlier.count == job.before)
        add_all(role.after, earlier.roles());
    }
    for (const Cursor& each : job.at["dependsOn"].items()) {
      each.allow({"name", "status"});
      const bool must_succeed = each.require("status").choice({"Ready", "Complete"}) == 1;
      add_all(must_succeed ? role.after_success : role.after, job_named(each.require("name")).roles());
    }
  }

  void read_success_policy() {
    const Cursor policy = spec_["successPolicy"];
    policy.allow({"operator", "targetReplicatedJobs"});
    for (const Cursor& target : policy["targetReplicatedJobs"].items()) std::ignore = job_named(target);
    Goal goal;
    for (const ReplicatedJob& job : jobs_) {
      if (covers(policy["targetReplicatedJobs"], job.name)) add_all(goal.names, job.roles());
    }
    if (goal.names.empty()) policy["targetReplicatedJobs"].fail("these have no Jobs");
    const bool needs_all = !policy["operator"] || policy["operator"].choice({"All", "Any"}) == 0;
    goal.count = needs_all ? static_cast<int>(goal.names.size()) : 1;
    // A step that only prepares for others is no chief.
    const auto only_prepares = [this](const std::string& name) {
      return std::any_of(plan_.roles.begin(), plan_.roles.end(), [&](const RoleSpec& role) {
        return std::count(role.after_success.begin(), role.after_success.end(), name) > 0;
      });
    };
    plan_.until = *std::find_if_not(goal.names.begin(), goal.names.end() - 1, only_prepares);
    if (goal.names.size() > 1) plan_.goals = {std::move(goal)};
  }

  /// One Job's deadline is the session's only if that Job runs from the session's start to its end.
  void read_deadline(const Cursor& at) {
    if (!at) return;
    if (jobs_.size() > 1 || spec_["failurePolicy"])
      return refuse_if_given(at, "since its one deadline is for the whole set, with all its restarts");
    plan_.deadline = std::chrono::seconds(count_at(at, 0, 1));
  }

  JobDraft& draft_;
  Plan& plan_;
  Cursor spec_;
  const Labels& annotations_;
  std::string subdomain_;
  bool has_host_names_ = true;
  std::vector<ReplicatedJob> jobs_;
  int count_ = 0;
  std::map<std::string, int> in_group_;
};

}  // namespace

std::string role_of_job(const std::string& replicated_job, int index, int count) {
  return count == 1 ? replicated_job : replica_name(replicated_job, index);
}

void plan_set(JobDraft& draft, const Cursor& spec, const Labels& annotations, const InjectionFor& injection_for) {
  SetReader(draft, spec, annotations).read(injection_for);
}

}  // namespace muster
