#pragma once

#include <string>

#include "backend/kubernetes/admission.hpp"
#include "backend/kubernetes/warm_pods.hpp"
#include "plan/queue.hpp"

namespace muster {

/// The coordinator's hold on the anchor. That object owns a session's other objects and locks its name, and it has the
/// cluster remove them all when the coordinator is silent for a lease.
class Anchor {
 public:
  /// It fills in the anchor's part of `owner`. All three references must outlive it. Of the listener it never calls
  /// `lost`, and `asked_to_stop` may be empty.
  Anchor(kube::Client& client, Ownership& owner, const SessionOptions& options, BackendListener listener);

  /// Call it before `claim`, for a session that can be adopted.
  void take_custody(Custody custody) { custody_ = std::move(custody); }
  /// Call it before `claim`, which then takes over an idle anchor of this name, with its pods.
  void use_warm_pods() { keys_.emplace(client_, options_, owner_.session); }
  Task<> claim();
  /// Renews the lease and watches the anchor. Returns once it is lost.
  Task<> keep();
  /// Proves that this coordinator still holds the session, by a conditional write that was made within `freshness` and
  /// that held at least the version `published` of the summary.
  Task<bool> confirm(Duration freshness = {}, std::uint64_t published = 0);
  /// Waits until the anchor has the summary and the saved state as they are now, or is no longer ours.
  Task<> publish();
  void summary_changed();
  /// It rises with each call of `summary_changed`.
  [[nodiscard]] std::uint64_t summary_version() const noexcept { return summary_version_; }
  /// Deletes it with all that it owns, and waits. If it `owns_nothing` by now, that need not wait for the garbage
  /// collector, which is slow just after many pods have gone.
  Task<> release(bool owns_nothing = false);
  /// Leaves it with all that it owns, for the next run or until that time has passed.
  Task<> leave_idle(Duration time);

  [[nodiscard]] std::int64_t epoch() const noexcept { return epoch_; }
  [[nodiscard]] const std::string& state_key() const noexcept { return custody_.key; }
  /// The agents' key, and the predecessor's saved state if there was one.
  [[nodiscard]] const Legacy& legacy() const noexcept { return legacy_; }
  [[nodiscard]] bool is_adopted() const noexcept { return !legacy_.saved_state.empty(); }
  [[nodiscard]] bool was_idle() const noexcept { return was_idle_; }
  [[nodiscard]] Duration lease() const noexcept { return idle_time_.value_or(options_.lease); }
  /// Why it is no longer ours. It has no code while it is.
  [[nodiscard]] const Cause& loss() const noexcept { return loss_; }
  /// Its objects are now a successor's to remove.
  [[nodiscard]] bool taken_over() const noexcept { return taken_over_; }
  /// The lease ran out while the API server could not be reached.
  [[nodiscard]] bool cut_off() const noexcept { return cut_off_; }

  /// When the session began, which holds through adoption.
  [[nodiscard]] WallTime created() const { return meta_.created.value_or(WallTime()); }
  /// The queue into which Kueue puts whatever names none in this namespace. It is empty if there is no such queue.
  [[nodiscard]] std::string default_queue() const { return meta_.label(kueue_queue); }

  /// Kueue has suspended it at its creation, and so holds back whatever names no queue here.
  [[nodiscard]] bool was_suspended() const noexcept { return was_suspended_; }

  /// For all of the session's objects.
  Admission admission;
  /// It is called in the very moment in which a successor is noticed.
  std::function<void()> on_taken_over;

 private:
  [[nodiscard]] kube::Collection collection() const;
  [[nodiscard]] std::string path() const;
  /// The saved state is not locked yet, so that two sets can be compared.
  [[nodiscard]] Labels annotations() const;
  [[nodiscard]] Labels locked(Labels annotations);
  Task<bool> try_create();
  void hold(const kube::Meta& anchor);
  Task<> inherit(std::string uid);
  /// Returns true once the anchor is ours. Whatever it cannot use, it removes or refuses.
  Task<bool> take(Json existing);
  /// `why_unfit` is told if the anchor holds idle pods.
  Task<> displace(Json existing, std::string why_unfit);
  [[nodiscard]] JsonObject renewal(const AnchorObject& anchor, const Labels& notes);
  Task<> renew();
  Task<> renew_forever();
  Task<> warn_until_expiry();
  Task<> watch();
  void inspect(const AnchorObject& anchor);
  void lose(Cause why);

  kube::Client& client_;
  Ownership& owner_;
  const SessionOptions& options_;
  BackendListener listener_;
  std::string holder_;
  /// As it was when it was claimed.
  kube::Meta meta_;
  Custody custody_;
  Legacy legacy_;
  std::optional<WarmKeys> keys_;
  bool was_idle_ = false;
  /// It is set once the anchor is being left idle.
  std::optional<Duration> idle_time_;
  bool has_told_of_size_ = false;
  bool is_paused_ = false;
  bool was_suspended_ = false;
  std::int64_t epoch_ = 1;
  std::string stop_heard_;
  std::uint64_t summary_version_ = 0;
  /// What the last successful write held, and when that write began.
  std::uint64_t written_version_ = 0;
  Labels written_;
  TimePoint renewed_;
  Cause loss_;
  bool taken_over_ = false;
  bool cut_off_ = false;
  bool may_patch_ = true;
  Semaphore writing_{1};
  Notifier changed_;
};

}  // namespace muster
