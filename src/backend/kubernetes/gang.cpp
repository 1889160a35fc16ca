#include "backend/kubernetes/gang.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "backend/kubernetes/pod_replica.hpp"
#include "kube/diagnosis.hpp"
#include "plan/graph.hpp"
#include "runtime/trace.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;
using System = Queue::System;

/// Kueue's releases before 0.19 take no more in one group.
constexpr std::size_t most_roles_for_kueue = 8;
constexpr int most_unready_evictions = 3;

std::string of_kueue(const char* key) { return std::string(kueue_prefix) + key; }

bool is_held_by_kueue(const kube::Meta& pod) {
  return std::count(pod.finalizers.begin(), pod.finalizers.end(), kube::kueue_finalizer) > 0;
}

}  // namespace

void enlist(JsonObject& pod, const Queue& queue, const Group* group) {
  Labels labels;
  Labels notes;
  const std::string role = Field(pod["metadata"])["labels"][label::role].text();
  if (group != nullptr) notes[group_annotation] = fmt::format("{}/{}", group->name, group->size);
  if (queue.system == System::volcano) {
    notes.insert({{volcano_queue, queue.name}, {"volcano.sh/task-spec", role}});
    if (group != nullptr) notes[volcano_group] = group->name;
    pod["spec"].as_object().emplace("schedulerName", "volcano");
  } else if (queue) {
    labels[kueue_queue] = queue.name;
  }
  if (queue && queue.system != System::volcano && group != nullptr) {
    labels[kueue_group] = group->name;
    notes[of_kueue("pod-group-total-count")] = std::to_string(group->size);
    // Kueue's own hash would differ for a replacement that needs no hold container.
    notes[of_kueue("role-hash")] = role;
    // Kueue then lets the pods go once all have ended, even if muster has been killed.
    notes[of_kueue("retriable-in-group")] = "false";
  }
  merge_overlay(pod["metadata"], JsonObject{{"labels", json_object(labels)}, {"annotations", json_object(notes)}});
}

JsonObject pod_group_manifest(const Ownership& owner, const Plan& plan, const Queue& queue, const Group& group) {
  JsonObject spec{{"queue", queue.name}, {"minMember", std::min(plan.min_available.value_or(group.size), group.size)}};
  if (!plan.min_resources.empty()) spec["minResources"] = json_object(plan.min_resources);
  for (const RoleSpec& role : plan.roles) {
    const Json overlay = parse_json(role.pod.overlay).value_or(nullptr);
    if (const Field priority = Field(overlay)["priorityClassName"]; priority.exists())
      spec.emplace("priorityClassName", priority.json());
  }
  return {{"apiVersion", kube::volcano_version},
          {"kind", "PodGroup"},
          {"metadata", owned_metadata(owner, group.name, {}, {})},
          {"spec", spec}};
}

Task<> Gang::find_queue(Plan plan) {
  plan_ = std::move(plan);
  quorum_ = plan_.min_available.value_or(0);
  const Queue wanted = queue_of(plan_);
  if (!wanted) co_return;
  queue_ = co_await kube::find_queue(pods_.client, wanted);
  if (!queue_) {
    pods_.listener.notice(fmt::format("the cluster does not have {}, so the session does not wait in the queue {}",
                                      wanted.system == System::kueue ? "Kueue" : "Volcano", wanted.name));
  }
  if (queue_.system == System::kueue && plan_.roles.size() > most_roles_for_kueue)
    throw InputError(fmt::format("Kueue admits at most {} roles together", most_roles_for_kueue));
}

void Gang::heed_namespace() {
  const std::string name = pods_.anchor.default_queue();
  const auto names_group = [](const RoleSpec& role) { return role.pod.labels.contains(kueue_group); };
  if (!queue_ && !name.empty() && plan_.roles.size() <= most_roles_for_kueue &&
      std::none_of(plan_.roles.begin(), plan_.roles.end(), names_group))
    queue_ = {System::kueue, name};
}

void Gang::recover(const JsonArray& pods) {
  for (const Json& object : pods) {
    const kube::Pod pod = kube::read_pod(object);
    const std::vector<std::string> parts = split(pod.meta.annotation(group_annotation), '/');
    if (parts.size() != 2 || pod.meta.deleting || pod.has_finished()) continue;
    if (!group_) {
      group_ = std::make_shared<Group>(parts[0], static_cast<int>(parse_integer(parts[1]).value_or(0)));
      for (const RoleSpec& role : plan_.roles) {
        for (int index = 0; index < role.replicas; ++index) group_->roster.insert(pod_name(plan_.name, role, index));
      }
    }
    if (parts[0] != group_->name) continue;
    group_->present.insert(pod.meta.name);
    observe(*group_, pod);
  }
}

std::shared_ptr<Group> Gang::group_of(const kube::Meta& pod) const {
  const std::string note = pod.annotation(group_annotation);
  if (note.empty()) return nullptr;
  const std::string name = note.substr(0, note.find('/'));
  return group_ && group_->name == name ? group_ : std::make_shared<Group>(name);
}

Task<> Gang::begin_group() {
  const std::string& place = pods_.owner.namespace_name;
  if (!pod_group_uid_.empty())
    co_await pods_.client.remove(kube::pod_groups(place).path(group_->name),
                                 {.uid = std::exchange(pod_group_uid_, "")});
  std::set<std::string> roster = pods_.listener.gang.pods_needed();
  // Unless all are being given up, a pod that is there already will not come to join.
  for (const auto& [name, replica] : pods_.replicas) {
    if (replica->keeps_its_pod() && !(group_ && group_->is_disbanded)) roster.erase(name);
  }
  const auto next = std::make_shared<Group>(fmt::format("{}-{}", pods_.owner.session.substr(0, 54), random_token(8)),
                                            static_cast<int>(roster.size()), roster);
  next->is_admitted = !queue_;
  if (queue_.system == System::volcano) {
    pod_group_uid_ = kube::meta_of(co_await pods_.create(kube::pod_groups(place),
                                                         pod_group_manifest(pods_.owner, plan_, queue_, *next)))
                         .uid;
  }
  group_ = next;
  changed_.notify();
}

Task<std::shared_ptr<Group>> Gang::join(std::string pod) {
  if (!is_needed()) co_return nullptr;
  const Semaphore::Permit permit = co_await joining_.acquire();
  if (!group_ || group_->is_disbanded || group_->present.empty()) co_await begin_group();
  // Volcano's scheduler takes no pod without a group, and any number in one.
  if (!group_->roster.contains(pod) && queue_.system != System::volcano) co_return nullptr;
  group_->present.insert(pod);
  co_return group_;
}

bool Gang::observe(Group& group, const kube::Pod& pod) {
  const bool is_newly_placed = !pod.node.empty() && group.placed.insert(pod.meta.name).second;
  const bool is_let_in = queue_.system == System::kueue ? !pod.is_gated : !pod.node.empty();
  if ((is_let_in && !std::exchange(group.is_admitted, true)) || is_newly_placed) changed_.notify();
  return !pod.is_gated || pod.meta.deleting || is_held_by_kueue(pod.meta);
}

Cause Gang::lack_of_quorum(const Group* group) const {
  if (group == nullptr || std::ssize(group->placed) >= std::min(quorum_, group->size)) return {};
  return {.code = Code::waiting_for_quorum, .number = std::min(quorum_, group->size)};
}

Task<> Gang::quorum(std::shared_ptr<Group> group) {
  co_await changed_.until([&] { return !lack_of_quorum(group.get()); });
}

void Gang::disband(Group& group, Cause why) {
  if (std::exchange(group.is_disbanded, true)) return;
  if (group_) group_->is_disbanded = true;
  changed_.notify();
  // Each group is new to Kueue, so its own limit on these evictions is never reached.
  if (why.reason == "PodsReadyTimeout" && ++unready_evictions_ >= most_unready_evictions)
    return pods_.listener.gang.refused({Code::dequeued, "", why.reason, why.message});
  pods_.listener.gang.requeue({.code = Code::requeued, .because = {std::move(why)}});
  if (!queue_) pods_.listener.gang.admitted();
}

Task<bool> Gang::let_go(kube::Meta pod) {
  if (!is_held_by_kueue(pod)) co_return true;
  std::erase(pod.finalizers, kube::kueue_finalizer);
  const JsonObject changes{{"resourceVersion", pod.resource_version}, {"finalizers", json_array(pod.finalizers)}};
  try {
    co_await pods_.client.patch(kube::pods(pod.namespace_name).path(pod.name), {{"metadata", changes}});
  } catch (const kube::ApiError& error) {
    // After a conflict, the watch brings the pod's newer state.
    co_return error.status == 404 || error.status == 409;
  }
  co_return true;
}

Task<> Gang::give_way(Cause why, Task<> wait) {
  gives_way_ = true;
  if (group_) group_->is_disbanded = true;
  pods_.listener.gang.requeue(std::move(why));
  co_await wait;
  gives_way_ = false;
  pods_.listener.gang.admitted();
  changed_.notify();
}

Task<> Gang::explain_wait(std::shared_ptr<Group> group) {
  kube::Client& client = pods_.client;
  const std::string& place = pods_.owner.namespace_name;
  std::string version;
  std::optional<TimePoint> too_large_since;
  for (Backoff pause(500ms, 3s, 0);; co_await sleep_for(pause.next())) {
    kube::QueueReport report;
    try {
      if (queue_.system == System::volcano) {
        report = kube::report_on_pod_group(co_await client.look(kube::pod_groups(place).path(group->name)));
      } else {
        if (version.empty()) version = co_await kube::kueue_version(client);
        report = co_await kube::report_on_workload(
            client, version, co_await client.look(kube::Collection{version, "workloads", place}.path(group->name)));
      }
    } catch (const Error& error) {
      trace(fmt::format("the queue cannot be asked why the session waits: {}", error.what()));
    }
    pods_.listener.gang.queued({Code::queued, queue_.name, "", report.why});
    if (report.is_deactivated) pods_.listener.gang.refused({Code::dequeued, "", "Deactivated"});
    // Its quota may be just being raised.
    too_large_since = report.can_never_fit ? std::optional(too_large_since.value_or(now())) : std::nullopt;
    if (now() - too_large_since.value_or(now()) >= kube::remedy_patience)
      pods_.listener.gang.refused({Code::never_admitted, queue_.name, "", report.why});
  }
}

Task<> Gang::follow() {
  // An earlier coordinator may have been giving way.
  if (!queue_) co_return pods_.listener.gang.admitted();
  for (std::shared_ptr<Group> group;;) {
    co_await changed_.until([&] { return group_ != group; });
    group = group_;
    const auto is_settled = [&] { return group->is_admitted || group->is_disbanded || group_ != group; };
    if (!is_settled()) co_await race(changed_.until(is_settled), explain_wait(group));
    if (group->is_admitted && !group->is_disbanded) pods_.listener.gang.admitted();
  }
}

}  // namespace muster
