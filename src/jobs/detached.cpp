#include "jobs/detached.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "backend/kubernetes/anchor.hpp"
#include "jobs/doctor.hpp"
#include "jobs/job_logs.hpp"
#include "kube/watch.hpp"
#include "logs/lines.hpp"
#include "plan/codec.hpp"
#include "plan/names.hpp"
#include "plan/validate.hpp"
#include "recipes/jobs/manifest.hpp"
#include "runtime/worker.hpp"
#include "session/coordinator.hpp"
#include "session/report.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

constexpr int order_version = 1;
/// What a Secret holds, less a margin.
constexpr std::size_t largest_order = 1'000'000;
constexpr const char* rbac = "rbac.authorization.k8s.io";

/// The Secret's data. The plan's files are renamed to its keys. It blocks.
Labels pack_order(Order order) {
  Labels data;
  Labels keys;
  std::size_t size = 0;
  const auto count = [&](std::size_t more) {
    size += more;
    if (size > largest_order)
      throw InputError(
          "a detached session and its files travel in a Secret, which holds 1 MB; put the files in an image or a "
          "volume");
  };
  for (RoleSpec& role : order.plan.roles) {
    if (!role.collect.empty())
      refuse(order.plan, "roles." + role.name + ".collect",
             "a detached session has nowhere to collect results to; write them to a volume");
    for (Transfer& file : role.files) {
      if (!keys.contains(file.local)) {
        const Package package = pack(file.local);
        count(package.size);
        const std::string key = keys[file.local] =
            fmt::format("{}.{}", keys.size(), package.is_folder ? "tar" : std::to_string(package.mode));
        data[key] = read_at(package.file->get(), 0, package.size);
      }
      file.local = keys.at(file.local);
    }
  }
  order.plan.origins.clear();
  const SessionOptions& options = order.options;
  data["order.json"] = to_json_text(JsonObject{{"version", order_version},
                                               {"plan", encode_plan(order.plan)},
                                               {"spec", valid_utf8(order.spec)},
                                               {"record_ttl", order.record_ttl / 1ms},
                                               {"timeout", options.timeout / 1ms},
                                               {"lease", options.lease / 1ms},
                                               {"keep_on_failure", options.keep_on_failure / 1ms},
                                               {"identity", options.identity},
                                               {"node_address", options.node_address},
                                               {"inherited_anchor", options.inherited_anchor}});
  count(data["order.json"].size());
  for (auto& [key, bytes] : data) bytes = base64_encode(bytes);
  return data;
}

JsonArray rules_for(const Order& order) {
  const Plan& plan = order.plan;
  const auto reaches_in = [](const RoleSpec& role) { return !role.files.empty() || role.remote_shell; };
  const auto in_a_pod = [](const TaskSpec& task) { return task.place != TaskSpec::Place::coordinator; };
  const auto asks_http = [&](const TaskSpec& task) {
    return in_a_pod(task) && task.ready && task.ready->kind == Probe::Kind::http;
  };
  std::vector<std::string> needless;
  if (std::none_of(plan.roles.begin(), plan.roles.end(), reaches_in) &&
      std::none_of(plan.tasks.begin(), plan.tasks.end(), in_a_pod))
    needless.emplace_back("pods/exec");
  if (std::none_of(plan.tasks.begin(), plan.tasks.end(), asks_http)) needless.emplace_back("pods/portforward");
  if (order.record_ttl == 0s) needless.emplace_back("configmaps");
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
  std::ignore = Coordinator(plan, order.options);  // It checks the plan.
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
  co_return Error(describe({.reason = "the coordinator's pod " + exit.reason,
                            .hint = "the image's entrypoint must be muster, of this version or a later one",
                            .last_lines = last.get()}));
}

/// The coordinator's first write to the anchor makes it the holder.
Task<> await_handover(kube::Client& client, Anchor& anchor, Json pod, std::string& waiting, kube::Notice notice) {
  std::optional<Exit> exit;
  Latch ended;
  const auto changed = [&](const Json& now) {
    const kube::PodState state = kube::diagnose(now, coordinator_role);
    if (contains(state.waiting, "cannot") && state.waiting != waiting) notice("the coordinator " + state.waiting);
    waiting = state.waiting;
    if (!state.exit || Field(now)["metadata"]["deletionTimestamp"].exists()) return;
    std::tie(pod, exit) = std::tie(now, state.exit);
    ended.set();
  };
  const http::Query one{{"fieldSelector", "metadata.name=" + Field(pod)["metadata"]["name"].text()}};
  co_await race(anchor.keep(), race(ended.wait(), kube::watch(client, kube::pods(client.namespace_name()), one,
                                                              {.changed = changed})));
  co_await anchor.confirm();
  if (anchor.taken_over()) co_return;
  if (exit) throw Error(co_await failure_of(client, {pod, coordinator_role, 0, coordinator_role}, *exit));
  throw Error(anchor.loss());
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
  co_await run_blocking(
      [order] { return pack_order(order); });  // What cannot be detached is refused before anything is made.
  const SessionOptions options = order.options;
  Anchor anchor(client, owner, options, notice);
  anchor.publish(to_json_text(
      JsonObject{{"phase", "Starting"}, {"type", order.plan.type}, {"gpus_requested", gpus_of(order.plan)}}));
  std::string waiting = "could not be made";
  const auto hand_over = [&]() -> Task<> {
    co_await anchor.claim();
    if (!owner.anchor_is_job) throw Error("a detached session needs the right to create Jobs");
    order.options.inherited_anchor = owner.anchor_uid;
    Json created;
    for (const auto& [collection, object] :
         objects_of(owner, order, co_await run_blocking([order] { return pack_order(order); }), image)) {
      const std::string name = Field(object.at("metadata"))["name"].text();
      if (!co_await await_leftover(client, owner, collection, name))
        throw NameTaken(fmt::format("{} exists already, and is not muster's", collection.path(name)));
      created = co_await client.create(collection, object);
    }
    co_await await_handover(client, anchor, created, waiting, notice);
  };
  const auto in_time = [&]() -> Task<> {
    if (co_await with_timeout(options.timeout > 0s ? options.timeout : Duration::max(), hand_over())) co_return;
    throw Error(fmt::format("the coordinator did not start within the timeout of {}: {}",
                            format_duration(options.timeout), waiting));
  };
  // It leaves an anchor that has been taken over alone.
  const auto undo = [&]() -> Task<> {
    co_await anchor.release();
    if (!anchor.taken_over() && !owner.anchor_uid.empty())
      co_await await_no_pods(client, owner.namespace_name, owner.anchor_uid);
  };
  co_await finally(in_time(), undo(), 1min);
}

Order read_order(const std::string& folder, const std::string& scratch) {
  const Json parsed = parse_json(read_file(folder + "/order.json")).value_or(nullptr);
  const Field saved(parsed);
  if (saved["version"].integer() != order_version)
    throw Error(
        fmt::format("the session's order has version {}, which this muster does not know", saved["version"].integer()));
  const auto duration = [&](const char* key) { return saved[key].integer() * 1ms; };
  Order order{decode_plan(saved["plan"].json()),
              {.timeout = duration("timeout"),
               .lease = duration("lease"),
               .keep_on_failure = duration("keep_on_failure"),
               .identity = saved["identity"].text(),
               .node_address = saved["node_address"].text(),
               .save_logs = false,
               .inherited_anchor = saved["inherited_anchor"].text()},
              saved["spec"].text(),
              duration("record_ttl")};
  make_private_folder(scratch);
  for (RoleSpec& role : order.plan.roles) {
    for (Transfer& file : role.files) {
      const std::string packed = folder + "/" + file.local;
      const auto mode = parse_integer(file.local.substr(file.local.find('.') + 1));
      file.local.insert(0, scratch + "/");
      if (std::filesystem::exists(file.local)) continue;
      if (!mode) unpack(open_file(packed, O_RDONLY).get(), ".", file.local);
      if (mode) replace_file(file.local, read_file(packed));
      if (mode) std::filesystem::permissions(file.local, static_cast<std::filesystem::perms>(*mode | 0400));
    }
  }
  return order;
}

LogHandler lines_of_coordinator(LogFilter filter, LogHandler handle) {
  return [filter = std::move(filter), handle = std::move(handle)](const LogLines& printed) -> Task<> {
    std::vector<std::string_view> events;
    for_each_line(printed.text, [&](std::string_view line) { events.push_back(line); });
    for (const std::string_view text : events) {
      const Json parsed = parse_json(text).value_or(nullptr);
      const Field event(parsed);
      const bool is_gap = text.starts_with("[muster: ");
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
