// LeaderWorkerSet. It serves, and so never ends by itself.

#include <fmt/core.h>

#include "kinds/common/pod_template.hpp"
#include "kinds/common/standing.hpp"
#include "plan/names.hpp"

namespace muster {
namespace {

constexpr int most_groups = 500;

std::string key_of(const char* name) { return fmt::format("leaderworkerset.sigs.k8s.io/{}", name); }

std::string role_of(const char* side, int group, std::int64_t groups) {
  return groups == 1 ? side : replica_name(side, group);
}

struct Group {
  int index = 0;
  int size = 1;
  /// The name of its leader's pod, with which those of its workers begin.
  std::string leader;
  std::string subdomain;
};

Injection injection_for(const JobDraft& draft, const Group& group, bool leads) {
  const std::string& place = draft.place.namespace_name;
  const Reference number{.kind = Reference::Kind::index, .offset = leads ? 0 : 1};
  Injection injection{
      .env = {{"LWS_LEADER_ADDRESS", draft.host(fmt::format("{}.{}.{}", group.leader, group.subdomain, place))},
              {"LWS_GROUP_SIZE", std::to_string(group.size)},
              {"LWS_WORKER_INDEX", number}},
      .reach = Injection::Reach::all,
      .pod = {.labels = {{key_of("name"), draft.job.name},
                         {key_of("group-index"), std::to_string(group.index)},
                         {key_of("group-key"), hex_encode(sha1(place + "/" + group.leader))}},
              .annotations = {{key_of("size"), std::to_string(group.size)}},
              .first_number = number.offset,
              .replica_labels = {{key_of("worker-index"), number}}},
      .subdomain = group.subdomain};
  PodOptions& pod = injection.pod;
  (leads ? pod.name : pod.prefix) = group.leader;
  if (!leads) pod.annotations[key_of("leader-name")] = group.leader;
  pod.replica_labels["apps.kubernetes.io/pod-index"] = leads ? Value(std::to_string(group.index)) : number;
  pod.replica_labels["statefulset.kubernetes.io/pod-name"] =
      leads ? Value(group.leader) : Value::join({group.leader, number}, "-");
  return injection;
}

void add_group(JobDraft& draft, const Cursor& spec, const Group& group, int groups) {
  const Cursor templates = spec["leaderWorkerTemplate"];
  const Cursor policy = templates["restartPolicy"];
  const bool restarts_alone =
      policy && policy.choice({"RecreateGroupOnPodRestart", "RecreateGroupAfterStart", "None", "Default"}) >= 2;
  const bool waits = spec["startupPolicy"] && spec["startupPolicy"].choice({"LeaderCreated", "LeaderReady"}) == 1;
  const Cursor topology = draft.cursor(draft.job.document, "")["metadata"]["annotations"][key_of("exclusive-topology")];
  for (const bool leads : {true, false}) {
    if (!leads && group.size == 1) break;
    const Cursor pod =
        leads && templates["leaderTemplate"] ? templates["leaderTemplate"] : templates.require("workerTemplate");
    RoleSpec role = role_from_template(draft, role_of(leads ? "leader" : "worker", group.index, groups), pod,
                                       injection_for(draft, group, leads));
    role.replicas = leads ? 1 : group.size - 1;
    role.restart = {.when = Restart::When::always,
                    .limit = endless_restarts,
                    .group_name = restarts_alone ? "" : group.leader,
                    .in_place = restarts_alone};
    if (waits && leads) heed_readiness(draft, role, first_container(pod));
    if (waits && !leads) role.after = {role_of("leader", group.index, groups)};
    if (topology) place_exclusively(role, key_of("group-key"), topology.text());
    draft.result.plan.roles.push_back(std::move(role));
  }
}

void recipe(JobDraft& draft, const Cursor& spec) {
  spec.allow({"leaderWorkerTemplate", "networkConfig", "replicas", "rolloutStrategy", "startupPolicy"});
  const Cursor templates = spec.require("leaderWorkerTemplate");
  templates.allow({"leaderTemplate", "persistentVolumeClaimRetentionPolicy", "restartPolicy", "size", "subGroupPolicy",
                   "volumeClaimTemplates", "workerTemplate"});
  refuse_if_given(templates["subGroupPolicy"], "since it has no subgroups");
  refuse_if_given(templates["volumeClaimTemplates"], "since it makes only the claims that stand in the file");
  spec["networkConfig"].allow({"subdomainPolicy"});
  const Cursor domains = spec["networkConfig"]["subdomainPolicy"];
  const bool has_own_domains = domains && domains.choice({"Shared", "UniquePerReplica"}) == 1;
  const int size = replicas_at(templates["size"], 1, 1);
  const int groups = count_at(spec["replicas"], 1, 1);
  if (groups > most_groups) spec["replicas"].fail(fmt::format("a session can have at most {} groups", most_groups));
  const std::string& name = draft.job.name;
  for (int index = 0; index < groups; ++index) {
    const std::string leader = replica_name(name, index);
    const Group group{index, size, leader, has_own_domains ? leader : name};
    if (has_own_domains) {
      draft.result.objects.push_back(
          headless_service(leader, {{key_of("name"), name}, {key_of("group-index"), std::to_string(index)}}));
    }
    for (int member = 0; draft.place.local && member < group.size; ++member)
      draft.add_replicas_name((member == 0 ? leader : replica_name(leader, member)) + "." + group.subdomain, spec);
    add_group(draft, spec, group, groups);
  }
}

std::optional<JobPod> claim(const JobObject& job, const kube::Pod& pod) {
  if (pod.meta.label(key_of("name")) != job.meta.name) return std::nullopt;
  const int number = number_in(pod, key_of("worker-index"));
  return JobPod{.pod = pod,
                .role = role_of(number == 0 ? "leader" : "worker", number_in(pod, key_of("group-index")),
                                Field(job.json)["spec"]["replicas"].integer(1)),
                .index = std::max(0, number - 1),
                .main = pod.container_or_first(""),
                .serves = true};
}

Standing read(const JobObject& job, const std::vector<JobPod>* pods) {
  const Field templates = Field(job.json)["spec"]["leaderWorkerTemplate"];
  const Field said = Field(job.json)["status"];
  const std::int64_t groups = Field(job.json)["spec"]["replicas"].integer(1);
  const std::int64_t size = templates["size"].integer(1);
  Standing standing{{.began = job.meta.created, .chief = replica_name(role_of("leader", 0, groups), 0)}};
  count_pods(standing.status, templates[templates["leaderTemplate"].exists() ? "leaderTemplate" : "workerTemplate"],
             groups);
  count_pods(standing.status, templates["workerTemplate"], groups * (size - 1));
  settle_by_pods(standing, pods, groups * size, said["readyReplicas"].integer() * size, said["conditions"].exists());
  return standing;
}

}  // namespace

namespace kinds {

std::vector<Kind> lws() {
  return {{.name = "LeaderWorkerSet",
           .group_version = "leaderworkerset.x-k8s.io/v1",
           .plural = "leaderworkersets",
           .type = "leaderworkerset",
           .aliases = {"lws"},
           .plan = recipe,
           .claim = claim,
           .read = read}};
}

}  // namespace kinds
}  // namespace muster
