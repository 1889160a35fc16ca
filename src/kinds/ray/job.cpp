// The recipe of a RayJob: a cluster, and a pod that hands it the program and ends as that does.

#include <fmt/core.h>

#include "kinds/common/pod_template.hpp"
#include "kinds/ray/recipe.hpp"
#include "kinds/ray/submitter_py.hpp"

namespace muster {
namespace {

/// Reads a field that holds YAML or JSON as text.
Json document_in(const Cursor& at) {
  try {
    const std::vector<Node> documents = parse_documents(at.text(), "in this text, at line");
    if (documents.size() > 1 || (documents.size() == 1 && documents[0].kind != Node::Kind::map))
      throw InputError("expected a map of keys and values");
    return documents.empty() ? JsonObject() : to_json(documents.front());
  } catch (const InputError& error) {
    at.fail(at.is_scalar() ? replace_all(error.what(), "at line:", "at line ")
                           : "expected YAML as text; write | after the key");
  }
}

/// The arguments of Ray's `submit_job`, besides the entrypoint.
JsonObject submission_of(const JobDraft& draft, const Cursor& spec) {
  JsonObject made{{"submission_id", spec["jobId"].text_or(draft.job.name)},
                  {"metadata", json_object(spec["metadata"].text_map())}};
  for (const auto& [key, argument] :
       {std::pair{"runtimeEnvYAML", "runtime_env"}, {"entrypointResources", "entrypoint_resources"}}) {
    if (spec[key]) made[argument] = document_in(spec[key]);
  }
  for (const auto& [key, argument] :
       {std::pair{"entrypointNumCpus", "entrypoint_num_cpus"}, {"entrypointNumGpus", "entrypoint_num_gpus"}}) {
    if (!spec[key]) continue;
    const Json number = parse_json(spec[key].text()).value_or(nullptr);
    if (!number.is_number()) spec[key].fail("expected a number");
    made[argument] = number;
  }
  return made;
}

/// On this machine it has the head's mounts and variables, so that the paths in the entrypoint lead to their files.
Json usual_template(const JobDraft& draft, const Cursor& head) {
  const Cursor own = first_container(head);
  JsonObject container{{"name", submitter_container}};
  JsonObject pod;
  const auto copy = [](const Cursor& from, JsonObject& to, std::initializer_list<const char*> keys) {
    for (const char* key : keys) {
      if (from[key]) to[key] = to_object(from[key].node());
    }
  };
  if (draft.place.local) {
    copy(own, container, {"env", "envFrom", "volumeMounts"});
    copy(head["spec"], pod, {"volumes"});
  } else {
    copy(own, container, {"image", "imagePullPolicy", "securityContext"});
    copy(head["spec"], pod, {"imagePullSecrets", "securityContext"});
    container["resources"] = JsonObject{{"requests", json_object({{"cpu", "500m"}, {"memory", "200Mi"}})},
                                        {"limits", json_object({{"cpu", "1"}, {"memory", "1Gi"}})}};
  }
  pod["containers"] = only(container);
  return JsonObject{{"spec", pod}};
}

RoleSpec submitter_of(JobDraft& draft, const Cursor& spec) {
  const Cursor given = spec["submitterPodTemplate"];
  Json pod =
      given ? to_object(given.node()) : usual_template(draft, spec["rayClusterSpec"]["headGroupSpec"]["template"]);
  const std::string name = given ? first_container(given).require("name").text() : submitter_container;
  for (const char* key : {"command", "args"}) {
    if (given) refuse_if_given(first_container(given)[key], "since muster submits the entrypoint itself");
  }
  const JsonObject submission = submission_of(draft, spec);
  JsonArray words;
  for (const std::string& word : {spec.require("entrypoint").text(), to_json_text(submission)})
    words.emplace_back(escape_dollars(word));
  merge_overlay(pod,
                JsonObject{{"spec", JsonObject{{"containers", only(JsonObject{{"name", name}, {"command", words}})}}}});

  const std::string host =
      draft.host(fmt::format("{}-head-svc.{}.svc.cluster.local", draft.job.name, draft.place.namespace_name));
  const Injection injection{
      .env = {{"RAY_DASHBOARD_ADDRESS",
               Value::join({host, Reference{Reference::Kind::port, "head", 0, "dashboard"}}, ":")},
              {"RAY_JOB_SUBMISSION_ID", std::string(submission.at("submission_id").as_string())}},
      .pod = {.labels = {{"job-name", draft.job.name},
                         {"batch.kubernetes.io/job-name", draft.job.name},
                         {"ray.io/originated-from-cr-name", draft.job.name},
                         {"ray.io/originated-from-crd", "RayJob"}}}};
  const Node node = to_node(pod, (given ? given : spec).node().line);
  RoleSpec role = role_from_template(draft, "submitter", draft.cursor(node, given.path()), injection);
  role.main.command.insert(role.main.command.begin(), {"python3", "-c", submitter_py});
  // Every status is the program's. So it starts again only if its pod is lost, and then finds the program running.
  role.restart = {.when = Restart::When::on_failure, .limit = 0};
  return role;
}

}  // namespace

void plan_ray_job(JobDraft& draft, const Cursor& spec) {
  spec.allow({"activeDeadlineSeconds",
              "backoffLimit",
              "clusterSelector",
              "deletionStrategy",
              "entrypoint",
              "entrypointNumCpus",
              "entrypointNumGpus",
              "entrypointResources",
              "jobId",
              "managedBy",
              "metadata",
              "preRunningDeadlineSeconds",
              "rayClusterSpec",
              "runtimeEnvYAML",
              "shutdownAfterJobFinishes",
              "submissionMode",
              "submitterConfig",
              "submitterPodTemplate",
              "suspend",
              "ttlSecondsAfterFinished"});
  refuse_if_given(spec["clusterSelector"], "since it makes a cluster of its own");
  refuse_other_manager(spec["managedBy"], "ray.io/");
  const Cursor mode = spec["submissionMode"];
  if (mode && mode.choice({"K8sJobMode", "HTTPMode", "SidecarMode", "InteractiveMode"}) == 3)
    refuse_if_given(mode, "since it submits the entrypoint itself");
  plan_ray_cluster(draft, spec.require("rayClusterSpec"));
  Plan& plan = draft.result.plan;
  // The program runs in the head, and does not survive it.
  plan.roles.front().restart = {};
  RoleSpec submitter = submitter_of(draft, spec);
  for (const RoleSpec& role : plan.roles) submitter.after.push_back(role.name);
  plan.roles.push_back(std::move(submitter));
  share_token(plan);
  plan.until = "submitter";
  plan.reruns = count_at(spec["backoffLimit"], 0);
  for (RoleSpec& role : plan.roles)
    role.on_failure = plan.reruns > 0 ? RoleSpec::Sequel::rerun : RoleSpec::Sequel::fail;
  apply_lifetime(draft, spec);
  // A RayJob's time to live is that of its cluster, and not of what is known about it.
  if (std::exchange(draft.result.time_to_live, std::nullopt) > std::chrono::seconds() ||
      !spec["shutdownAfterJobFinishes"].flag())
    draft.note("a session removes the Ray cluster as soon as the job has ended");
  if (const Cursor at = spec["preRunningDeadlineSeconds"]) draft.result.timeout.emplace(count_at(at, 0, 1));
}

}  // namespace muster
