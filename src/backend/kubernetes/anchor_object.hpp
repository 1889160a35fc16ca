#pragma once

// An anchor as anyone sees it in the cluster. docs/state.md has the format.

#include <optional>
#include <string>

#include "backend/kubernetes/manifests.hpp"
#include "kube/client.hpp"

namespace muster {

constexpr int anchor_version = 1;

namespace annotation {
constexpr const char* version = "muster/version";
constexpr const char* holder = "muster/holder";
constexpr const char* identity = "muster/identity";
constexpr const char* epoch = "muster/epoch";
constexpr const char* expires = "muster/expires";
constexpr const char* status = "muster/status";
/// What a successor needs, locked with a key that is not in the cluster's API.
constexpr const char* state = "muster/state";
/// `muster attach` sets this, so that no pod of a detached session takes the session back.
constexpr const char* attached = "muster/attached";
/// It is `true` while the pods wait for the next run, and nobody holds them.
constexpr const char* idle = "muster/idle";
/// `muster delete` writes a random token into the first, and the coordinator answers with it in the second.
constexpr const char* stop_asked = "muster/stop-asked";
constexpr const char* stop_heard = "muster/stop-heard";
}  // namespace annotation

struct AnchorObject {
  kube::Meta meta;
  std::int64_t version = 0;
  std::string holder;
  std::string identity;
  std::int64_t epoch = 0;
  std::optional<WallTime> expires;
  std::string stop_asked;
  std::string stop_heard;
  /// These two are for an anchor that is a Job: when its time began to count, and whether that has passed.
  std::optional<WallTime> started;
  bool past_deadline = false;
  /// It is a Job that has nothing to complete, so its time to live serves as its deadline.
  bool counts_from_its_end = false;
  /// It is a Job that is suspended, so the cluster does not enforce its lease.
  bool is_paused = false;

  [[nodiscard]] bool exists() const { return !meta.uid.empty(); }
  [[nodiscard]] bool is_idle() const { return meta.annotation(annotation::idle) == "true"; }
  /// For a detached session, this is the name of its coordinator's pod.
  [[nodiscard]] std::string holders_host() const { return holder.substr(0, holder.find('/')); }
  [[nodiscard]] Summary summary() const;
};

AnchorObject read_anchor(Field object);

/// What the annotation `annotation::state` holds.
struct Legacy {
  /// The secret key with which the session's agents are reached.
  std::string agents_key;
  std::string saved_state;
};
std::string lock_legacy(const Legacy& legacy, const std::string& key);
/// Throws `Error` if the key does not fit.
Legacy unlock_legacy(const AnchorObject& anchor, const std::string& key);

/// Throws `NameTaken` if a new job of the anchor's name would displace or hide results that nobody has fetched.
void refuse_if_results_wait(const AnchorObject& anchor);

/// Anchors are Jobs, or ConfigMaps for an account that may not create Jobs.
kube::Collection anchors(bool jobs, const std::string& namespace_name);
/// The label selector for what an anchor owns.
http::Query owned_by_anchor(const std::string& anchor_uid);

/// Merges `changes` into an anchor. Some Roles, such as GraphScope's, allow `update` but not `patch`, so it falls back
/// to replacing `current`, and then clears `may_patch`.
Task<Json> write_anchor(kube::Client& client, std::string path, Json current, JsonObject changes, bool& may_patch);
/// A merge patch that sets annotations. With a resource version, it holds only while the object still has that.
JsonObject annotate(const Labels& annotations, const std::string& resource_version = "");

/// Asks the session's coordinator to stop, so that it can collect results and drain logs first. Returns false if it
/// does not answer within a few seconds, or this account may not ask.
Task<bool> ask_to_stop(kube::Client& client, kube::Collection collection, kube::Meta anchor);

/// Waits until no pod of that anchor exists. An anchor goes before its pods where the account may not block it.
Task<> await_no_pods(kube::Client& client, std::string namespace_name, std::string anchor_uid);

/// What an earlier session of this name has left is on its way out, since its anchor is gone. This waits for such an
/// object to go, and returns false if the name is someone else's.
Task<bool> await_leftover(kube::Client& client, const Ownership& owner, kube::Collection collection, std::string name);

}  // namespace muster
