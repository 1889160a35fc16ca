#include "backend/kubernetes/anchor_object.hpp"

#include <fmt/core.h>

#include "agent/protocol/handshake.hpp"
#include "kube/watch.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

/// A coordinator that is alive answers within a second. One that was killed, or is of an older release, never does.
constexpr Duration answer_patience = 5s;

}  // namespace

Summary AnchorObject::summary() const {
  return summary_from(parse_json(meta.annotation(annotation::status)).value_or(nullptr));
}

AnchorObject read_anchor(Field object) {
  kube::Meta meta = kube::meta_of(object);
  const kube::Conditions conditions(object);
  AnchorObject anchor{.version = parse_integer(meta.annotation(annotation::version)).value_or(0),
                      .holder = meta.annotation(annotation::holder),
                      .identity = meta.annotation(annotation::identity),
                      .epoch = parse_integer(meta.annotation(annotation::epoch)).value_or(0),
                      .expires = parse_time(meta.annotation(annotation::expires)),
                      .stop_asked = meta.annotation(annotation::stop_asked),
                      .stop_heard = meta.annotation(annotation::stop_heard),
                      .started = parse_time(object["status"]["startTime"].text()),
                      .past_deadline = conditions["Failed"].holds() || conditions["FailureTarget"].holds()};
  anchor.counts_from_its_end = object["spec"]["completions"].integer(1) == 0;
  if (anchor.counts_from_its_end) anchor.started = conditions["Complete"].since;
  anchor.is_paused = object["spec"]["suspend"].is_true() && !conditions["Complete"].holds();
  anchor.meta = std::move(meta);
  return anchor;
}

std::string lock_legacy(const Legacy& legacy, const std::string& key) {
  return base64_encode(agent::lock(agent::encode(legacy), key));
}

Legacy unlock_legacy(const AnchorObject& anchor, const std::string& key) {
  return agent::decode<Legacy>(
      agent::unlock(base64_decode(anchor.meta.annotation(annotation::state)).value_or(""), key));
}

void refuse_if_results_wait(const AnchorObject& anchor) {
  const std::optional<KeptResults> results = anchor.summary().results;
  if (!results || results->state != KeptResults::State::waiting || anchor.meta.deleting) return;
  throw NameTaken(
      fmt::format("the name \"{0}\" is in use in the namespace {1} by a job whose results are waiting; copy them with "
                  "`muster fetch {0} -n {1}`, give them up with `muster delete {0} -n {1}`, or choose another name "
                  "with --name",
                  anchor.meta.name, anchor.meta.namespace_name));
}

kube::Collection anchors(bool jobs, const std::string& namespace_name) {
  return {jobs ? "batch/v1" : "v1", jobs ? "jobs" : "configmaps", namespace_name};
}

http::Query owned_by_anchor(const std::string& anchor_uid) {
  return {{"labelSelector", fmt::format("{}={}", label::anchor, anchor_uid)}};
}

Task<Json> write_anchor(kube::Client& client, std::string path, Json current, JsonObject changes, bool& may_patch) {
  try {
    if (may_patch) co_return co_await client.patch(path, changes);
  } catch (const kube::ApiError& error) {
    if (!error.is_denied()) throw;
  }
  merge_overlay(current, changes);
  Json written = co_await client.replace(path, std::move(current));
  may_patch = false;
  co_return written;
}

JsonObject annotate(const Labels& annotations, const std::string& resource_version) {
  JsonObject metadata{{"annotations", json_object(annotations)}};
  if (!resource_version.empty()) metadata["resourceVersion"] = resource_version;
  return {{"metadata", std::move(metadata)}};
}

Task<bool> ask_to_stop(kube::Client& client, kube::Collection collection, kube::Meta anchor) {
  const std::string token = random_token(8);
  const std::string path = collection.path(anchor.name);
  for (bool may_patch = true;;) {
    try {
      const Json current = co_await client.get(path);
      const AnchorObject seen = read_anchor(current);
      if (seen.meta.uid != anchor.uid || seen.meta.deleting || seen.is_idle() || seen.expires < client.server_time())
        co_return false;
      co_await write_anchor(client, path, current,
                            annotate({{annotation::stop_asked, token}}, seen.meta.resource_version), may_patch);
      const auto has_answered = [&](Field object) {
        const AnchorObject now = read_anchor(object);
        return now.meta.uid != anchor.uid || now.meta.deleting || now.stop_heard == token;
      };
      co_return co_await with_timeout(answer_patience,
                                      kube::await_object(client, collection, anchor.name, has_answered));
    } catch (const kube::ApiError& error) {
      if (error.status != 409) co_return false;
    }
  }
}

Task<> await_no_pods(kube::Client& client, std::string namespace_name, std::string anchor_uid) {
  std::set<std::string> present;
  Latch gone;
  const auto check = [&] {
    if (present.empty()) gone.set();
  };
  kube::WatchHandlers handlers{.changed = [&](const Json& pod) { present.insert(kube::meta_of(pod).uid); },
                               .removed =
                                   [&](const std::string&, const std::string& uid) {
                                     present.erase(uid);
                                     check();
                                   },
                               .listed = check};
  co_await race(gone.wait(), kube::watch(client, kube::pods(namespace_name), owned_by_anchor(anchor_uid), handlers));
}

Task<bool> await_leftover(kube::Client& client, const Ownership& owner, kube::Collection collection, std::string name) {
  const std::optional<Json> existing = co_await client.find(collection.path(name));
  if (!existing) co_return true;
  const kube::Meta meta = kube::meta_of(*existing);
  const bool left_over = meta.label(label::session) == owner.session && meta.labels.contains(label::anchor) &&
                         meta.label(label::anchor) != owner.anchor_uid;
  if (left_over) co_await kube::await_removal(client, collection, name, meta.uid);
  co_return left_over;
}

}  // namespace muster
