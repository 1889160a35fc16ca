#pragma once

#include <optional>
#include <string>

#include "backend/kubernetes/manifests.hpp"
#include "kube/client.hpp"

namespace muster {

constexpr int anchor_version = 1;
/// Begins the reason that a session ends with when a successor has replaced it.
constexpr const char* taken_over_reason = "the session was taken over by ";

namespace annotation {
constexpr const char* version = "muster/version";
constexpr const char* holder = "muster/holder";
constexpr const char* identity = "muster/identity";
constexpr const char* epoch = "muster/epoch";
constexpr const char* expires = "muster/expires";
constexpr const char* status = "muster/status";
}  // namespace annotation

kube::Collection anchors(bool jobs, const std::string& namespace_name);
/// Waits until the object with that UID no longer exists.
Task<> await_removal(kube::Client& client, kube::Collection collection, std::string name, std::string uid);

/// Waits until no pod of that anchor exists. An anchor goes before its pods where the account may not block it.
Task<> await_no_pods(kube::Client& client, std::string namespace_name, std::string anchor_uid);

/// What an earlier session of this name has left is on its way out, since its anchor is gone. Waits for such an object
/// to go, and returns false if the name is someone else's.
Task<bool> await_leftover(kube::Client& client, const Ownership& owner, kube::Collection collection, std::string name);

/// The object that owns a session's other objects, locks its name, and has the cluster remove it all when the
/// coordinator falls silent for a lease.
class Anchor {
 public:
  /// It fills in the anchor's part of `owner`. All three references must outlive it.
  Anchor(kube::Client& client, Ownership& owner, const SessionOptions& options, kube::Notice notice);

  Task<> claim();
  /// Renews and watches. Returns once the anchor is lost.
  Task<> keep();
  /// Proves, by a conditional write made within `freshness`, that this coordinator still holds the session.
  Task<bool> confirm(Duration freshness = {});
  void publish(std::string status);
  /// Deletes it with all that it owns, and waits. If it `owns_nothing` by now, that need not wait for the garbage
  /// collector, which is slow just after many pods have gone.
  Task<> release(bool owns_nothing = false);

  /// Why it is no longer ours; empty while it is.
  [[nodiscard]] const std::string& loss() const noexcept { return loss_; }
  /// Its objects are now a successor's to remove.
  [[nodiscard]] bool taken_over() const noexcept { return taken_over_; }
  /// The lease ran out while the API server could not be reached.
  [[nodiscard]] bool cut_off() const noexcept { return cut_off_; }

 private:
  [[nodiscard]] kube::Collection collection() const;
  [[nodiscard]] Labels annotations() const;
  Task<bool> try_create();
  Task<> inherit();
  Task<> displace(Json existing);
  Task<Json> write(Json current, JsonObject changes);
  Task<> renew();
  Task<> renew_forever();
  Task<> warn_until_expiry();
  Task<> watch();
  void inspect(Field anchor);
  void lose(std::string why);

  kube::Client& client_;
  Ownership& owner_;
  const SessionOptions& options_;
  kube::Notice notice_;
  std::string holder_;
  std::int64_t epoch_ = 1;
  std::string status_ = R"({"phase":"Starting"})";
  bool status_changed_ = false;
  /// When the last successful write began.
  TimePoint renewed_;
  std::string loss_;
  bool taken_over_ = false;
  bool cut_off_ = false;
  bool may_patch_ = true;
  Semaphore writing_{1};
  Notifier changed_;
};

}  // namespace muster
