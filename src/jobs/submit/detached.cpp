#include "jobs/submit/detached.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "backend/kubernetes/anchor.hpp"
#include "jobs/cluster/job_logs.hpp"
#include "jobs/inspect/doctor.hpp"
#include "kube/watch.hpp"
#include "logs/lines.hpp"
#include "plan/names.hpp"
#include "plan/pod_fields.hpp"
#include "plan/validate.hpp"
#include "runtime/worker.hpp"
#include "session/coordinator.hpp"
#include "status/report.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

constexpr const char* rbac = "rbac.authorization.k8s.io";

JsonArray rules_for(const Order& order) {
  const Plan& plan = order.plan;
  // A coordinator in a pod connects to its agents directly. It needs exec where a NetworkPolicy forbids that, and then
  // only for what cannot do without an agent.
  const auto reaches_in = [](const RoleSpec& role) { return !role.files.empty() || role.remote_shell; };
  const auto in_a_pod = [](const TaskSpec& task) { return task.place != TaskSpec::Place::coordinator; };
  std::vector<std::string> needless{"pods/portforward"};
  if (std::none_of(plan.roles.begin(), plan.roles.end(), reaches_in) &&
      std::none_of(plan.tasks.begin(), plan.tasks.end(), in_a_pod))
    needless.emplace_back("pods/exec");
  return session_rules(needless);
}

JsonObject coordinator_pod(const std::string& name, const CoordinatorImage& image) {
  JsonArray mounts = only(json_object({{"name", "order"}, {"mountPath", order_folder}}));
  mounts.emplace_back(json_object({{"name", "scratch"}, {"mountPath", "/tmp"}}));
  const JsonObject container{{"name", coordinator_role},
                             {"image", image.image},
                             {"args", json_array({"coordinate", "-o", "json"})},
                             {"env", env_list({{"MUSTER_STATE_DIR", "/tmp/muster"}})},
                             {"volumeMounts", mounts},
                             {"resources", JsonObject{{"requests", json_object({{"cpu", "10m"}, {"memory", "64Mi"}})},
                                                      {"limits", json_object({{"cpu", "1"}, {"memory", "1Gi"}})}}}};
  JsonObject spec{{"restartPolicy", "Never"},
                  {"serviceAccountName", name},
                  {"enableServiceLinks", false},
                  {"terminationGracePeriodSeconds", 5},
                  {"containers", only(container)}};
  append(spec, "volumes", JsonObject{{"name", "order"}, {"secret", json_object({{"secretName", name}})}});
  append(spec, "volumes", JsonObject{{"name", "scratch"}, {"emptyDir", JsonObject()}});
  for (const std::string& secret : image.pull_secrets)
    append(spec, "imagePullSecrets", json_object({{"name", secret}}));
  restrict_pod(spec, unprivileged_user);
  return spec;
}

using Objects = std::vector<std::pair<kube::Collection, JsonObject>>;

Objects objects_of(const Ownership& owner, const Order& order, const Labels& data, const CoordinatorImage& image) {
  const std::string name = replica_name(fmt::format("{}-{}", owner.session, coordinator_role), 0);
  Objects objects;
  const auto add = [&](const std::string& api, const char* kind, JsonObject fields, Labels labels = {},
                       Labels annotations = {}) {
    fields.insert({{"apiVersion", api},
                   {"kind", kind},
                   {"metadata", owned_metadata(owner, name, std::move(labels), std::move(annotations))}});
    objects.emplace_back(kube::Collection{api, lower_case(kind) + "s", owner.namespace_name}, std::move(fields));
  };
  add("v1", "ServiceAccount", {});
  add(fmt::format("{}/v1", rbac), "Role", {{"rules", rules_for(order)}});
  add(fmt::format("{}/v1", rbac), "RoleBinding",
      {{"roleRef", json_object({{"apiGroup", rbac}, {"kind", "Role"}, {"name", name}})},
       {"subjects", only(json_object({{"kind", "ServiceAccount"}, {"name", name}}))}});
  add("v1", "Secret", {{"data", json_object(data)}});
  add("v1", "Pod", {{"spec", coordinator_pod(name, image)}},
      {{label::role, coordinator_role}, {label::index, "0"}, {label::coordinator, "true"}},
      {{main_container_annotation, coordinator_role}, {"cluster-autoscaler.kubernetes.io/safe-to-evict", "false"}});
  return objects;
}

Ownership ownership_of(const Order& order) {
  const Plan& plan = order.plan;
  if (find_role(plan, coordinator_role) != nullptr)
    refuse(plan, fmt::format("roles.{}", coordinator_role), "in a detached session this name is the coordinator's");
  if (plan.name.size() > 54) refuse(plan, "name", "a detached session's name has at most 54 characters");
  std::ignore = Coordinator(plan, order.options);  // Making a coordinator checks the plan.
  return {.session = plan.name,
          .namespace_name = order.options.namespace_name,
          .labels = plan.labels,
          .annotations = plan.annotations,
          .blocks_anchor = false};
}

Task<Error> failure_of(kube::Client& client, JobPod pod, Exit exit) {
  LastLines last;
  JobLogs logs(client, {.tail = 10}, [&](const LogLines& lines) -> Task<> { co_return last.add(lines.text); });
  co_await with_timeout(5s, with_scope([&](Scope& scope) -> Task<> { co_return logs.pod_changed(scope, pod); }));
  co_return Error(describe({.reason = "the coordinator's pod " + exit.reason(),
                            .hint = "the image's entrypoint must be muster, of this version or a later one",
                            .last_lines = last.get()}));
}

/// The coordinator's first write to the anchor makes it the holder. `waiting` is kept up to date with why it has not
/// yet.
Task<> await_handover(kube::Client& client, Anchor& anchor, std::string pod_name, Cause& waiting, kube::Notice notice) {
  kube::Pod pod;
  std::optional<Exit> exit;
  const auto has_ended = [&](Field object) {
    pod = kube::read_pod(object);
    const kube::PodState state = kube::diagnose(pod, coordinator_role);
    const bool is_held_up = state.waiting.code == Code::unschedulable || state.waiting.code == Code::image_pull_delayed;
    if (std::exchange(waiting, state.waiting) != state.waiting && is_held_up)
      notice("the coordinator " + sentence(waiting));
    if (!pod.meta.deleting) exit = state.exit;
    return exit.has_value();
  };
  co_await race(anchor.keep(), kube::await_object(client, kube::pods(client.namespace_name()), pod_name, has_ended));
  co_await anchor.confirm();
  if (anchor.taken_over()) co_return;
  if (exit) throw Error(co_await failure_of(client, {pod, coordinator_role, 0, coordinator_role}, *exit));
  throw CausedError(anchor.loss());
}

}  // namespace

Task<std::vector<JsonObject>> describe_coordinator(Order order, CoordinatorImage image) {
  Ownership owner = ownership_of(order);
  owner.anchor_uid = dry_run_uid;
  const Labels data = co_await run_blocking([order] { return pack_order(order); });
  std::vector<JsonObject> objects;
  for (auto& [collection, object] : objects_of(owner, order, data, image)) objects.push_back(std::move(object));
  co_return objects;
}

Task<> detach(kube::Client& client, Order order, CoordinatorImage image, kube::Notice notice) {
  order.options.namespace_name = client.namespace_name();
  Ownership owner = ownership_of(order);
  // What cannot be detached is refused before anything is made.
  co_await run_blocking([order] { return pack_order(order); });
  const SessionOptions options = order.options;
  const Summary summary{.type = order.plan.type, .gpus_requested = gpus_of(order.plan)};
  Anchor anchor(client, owner, options,
                {.notice = notice, .summary = [&summary]() -> const Summary& { return summary; }});
  Cause waiting{Code::creating_pod};
  const auto hand_over = [&]() -> Task<> {
    co_await anchor.claim();
    if (!owner.anchor_is_job) throw Error("a detached session needs the right to create Jobs");
    order.options.inherited_anchor = owner.anchor_uid;
    std::string name;
    for (const auto& [collection, object] :
         objects_of(owner, order, co_await run_blocking([order] { return pack_order(order); }), image)) {
      name = kube::meta_of(Json(object)).name;
      if (!co_await await_leftover(client, owner, collection, name))
        throw NameTaken(fmt::format("{} exists already, and is not muster's", collection.path(name)));
      co_await client.create(collection, object);
    }
    co_await await_handover(client, anchor, name, waiting, notice);
  };
  const auto in_time = [&]() -> Task<> {
    if (co_await with_timeout(options.timeout > 0s ? options.timeout : Duration::max(), hand_over())) co_return;
    throw Error(fmt::format("the coordinator did not start within the timeout of {}: {}",
                            format_duration(options.timeout), sentence(waiting)));
  };
  // This leaves the anchor alone once the coordinator has taken it over.
  const auto undo = [&]() -> Task<> {
    co_await anchor.release();
    if (!anchor.taken_over() && !owner.anchor_uid.empty())
      co_await await_no_pods(client, owner.namespace_name, owner.anchor_uid);
  };
  co_await finally(in_time(), undo(), 1min);
}

LogHandler lines_of_coordinator(LogFilter filter, LogHandler handle) {
  return [filter = std::move(filter), handle = std::move(handle)](const LogLines& printed) -> Task<> {
    std::vector<std::string_view> events;
    for_each_line(printed.text, [&](std::string_view line) { events.push_back(line); });
    for (const std::string_view text : events) {
      const Json parsed = parse_json(text).value_or(nullptr);
      const Field event(parsed);
      const bool is_gap = parsed.is_null() && has_gap_marker(text);
      if (event["type"].text() != "log" && !is_gap) continue;
      const std::string source = is_gap ? coordinator_role : event["source"].text();
      const std::string line = (is_gap ? std::string(text) : event["line"].text()) + "\n";
      LogLines lines{source, Stream::merged, parse_time(event["time"].text()).value_or(printed.time), line};
      std::string storage;
      if (!is_gap) lines.text = filter.apply(lines, storage);
      if (!lines.text.empty()) co_await handle(lines);
    }
  };
}

}  // namespace muster
