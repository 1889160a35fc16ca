#include "backend/kubernetes/pod_set.hpp"

#include <fmt/core.h>

#include "backend/kubernetes/crowding.hpp"
#include "backend/kubernetes/pod_replica.hpp"
#include "kube/watch.hpp"
#include "runtime/trace.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

/// Rights that are being changed can be missing for a moment.
constexpr Duration unseen_patience = 30s;

}  // namespace

void PodSet::tell_once(const std::string& topic, const std::string& text) {
  if (told_.insert(topic).second) listener.notice(text);
}

Task<Json> PodSet::create(kube::Collection collection, JsonObject manifest) {
  ++not_seen_gone;
  while (true) {
    std::exception_ptr name_taken;
    try {
      co_return co_await anchor.admission.create(collection, manifest);
    } catch (const kube::ApiError& error) {
      if (error.reason != "AlreadyExists") throw;
      name_taken = std::current_exception();
    }
    const std::string name = Field(manifest["metadata"])["name"].text();
    if (anchor.is_adopted() || anchor.was_idle()) {
      Json existing = (co_await client.find(collection.path(name))).value_or(nullptr);
      if (const kube::Meta meta = kube::meta_of(existing); meta.is_owned_by(owner.anchor_uid) && !meta.deleting)
        co_return existing;
    }
    if (!co_await await_leftover(client, owner, collection, name)) std::rethrow_exception(name_taken);
  }
}

void PodSet::let_go() {
  out_of_touch.set();
  for (const auto& [name, replica] : replicas) replica->let_go();
}

PodReplica* PodSet::replica_named(const std::string& name) const {
  const auto found = replicas.find(name);
  return found == replicas.end() ? nullptr : found->second;
}

Task<> PodSet::watch() {
  return with_scope([this](Scope& scope) {
    scope.spawn(watch_pods());
    scope.spawn(ask_while_refused());
    scope.spawn(gang.follow());
    scope.spawn(mind_crowding(*this));
    return watch_warnings();
  });
}

Task<> PodSet::watch_pods() {
  const auto pod_changed = [this](const Json& object) {
    kube::Pod pod = kube::read_pod(object);
    if (PodReplica* replica = replica_named(pod.meta.name)) replica->pod_changed(std::move(pod));
  };
  const auto pod_removed = [this](const std::string& name, const std::string& uid) {
    if (PodReplica* replica = replica_named(name)) replica->pod_removed(uid);
  };
  const auto listed = [this, first = true]() mutable {
    if (std::exchange(watch_refused_, false)) listener.notice("the session's pods can be watched again");
    unseen = false;
    is_watching.set();
    changed.notify();
    if (std::exchange(first, false)) return;
    for (const auto& [name, replica] : replicas) replica->pods_listed();
  };
  const auto refused = [this](const kube::ApiError& error) {
    listener.notice(
        fmt::format("the session's pods can no longer be watched, so muster asks for each in turn: {}", error.what()));
    watch_refused_ = true;
    changed.notify();
  };
  try {
    co_await kube::watch(client, kube::pods(owner.namespace_name), owned_by_anchor(owner.anchor_uid),
                         {pod_changed, pod_removed, listed, refused});
  } catch (const Error& error) {
    listener.lost(kube::cause_of(error));
  }
  // Teardown still has to see the pods go.
  is_watching.set();
  watch_refused_ = true;
  changed.notify();
}

Task<> PodSet::ask_about(std::string name) {
  const std::string uid = replica_named(name) == nullptr ? "" : replica_named(name)->uid();
  if (uid.empty()) co_return;
  kube::Pod pod = kube::read_pod((co_await client.find(kube::pods(owner.namespace_name).path(name))).value_or(nullptr));
  unseen = false;
  PodReplica* replica = replica_named(name);
  // Once the watch works again, this answer may be older than what that has told.
  if (replica == nullptr || !watch_refused_) co_return;
  pod.meta.uid == uid ? replica->pod_changed(std::move(pod)) : replica->pod_removed(uid);
}

Task<> PodSet::ask_while_refused() {
  for (TimePoint unseen_since;; co_await sleep_for(1s)) {
    co_await changed.until([this] { return watch_refused_; });
    try {
      for (const auto& entry : std::map(replicas)) co_await ask_about(entry.first);
    } catch (const Error& error) {
      trace(fmt::format("a pod cannot be read: {}", error.what()));
      // Other failures stop the lease's renewals too, which have their own limit.
      const auto* refusal = dynamic_cast<const kube::ApiError*>(&error);
      if (refusal == nullptr || refusal->status != 403 || !watch_refused_) continue;
      if (!std::exchange(unseen, true)) {
        unseen_since = now();
        listener.notice("that is refused too, so the session ends unless the rights come back within " +
                        format_duration(unseen_patience));
        unseen_changed.notify();
      }
      if (now() - unseen_since >= unseen_patience) listener.lost({.code = Code::pods_unseen, .message = error.what()});
    }
  }
}

/// Events cannot be selected by label, so the namespace's are watched, and only while a pod is slow to start.
Task<> PodSet::watch_warnings() {
  const auto until_unready = [this](bool wanted) {
    return changed.until([this, wanted] { return (unready > 0) == wanted; });
  };
  const kube::WatchHandlers handlers{.changed = [this](const Json& object) {
    const kube::ObjectEvent event = kube::read_event(object);
    if (PodReplica* replica = replica_named(event.name)) replica->hear(event);
  }};
  try {
    while (true) {
      co_await until_unready(true);
      if (co_await with_timeout(2s, until_unready(false))) continue;
      co_await race(until_unready(false), kube::watch(client, {"v1", "events", owner.namespace_name},
                                                      {{"fieldSelector", kube::pod_warnings}}, handlers));
    }
  } catch (const Error& error) {
    listener.notice(fmt::format("without events, failing mounts and probes cannot be explained: {}", error.what()));
  }
}

}  // namespace muster
