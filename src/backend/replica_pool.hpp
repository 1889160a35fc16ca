#pragma once

#include <map>

#include "backend/backend.hpp"

namespace muster {

/// Holds a name and its replicas for one session after another, so that a later one starts in the pods, and over the
/// links, of the one before. Their plans may differ only in their programs and files. It starts with the replicas that
/// an earlier muster has left idle, and can leave its own so.
class ReplicaPool {
 public:
  struct Settings {
    /// More than one session may follow. Those cannot be adopted, and the pool has to be closed by its owner.
    bool is_series = false;
    /// For how long the replicas stay idle after it is closed.
    Duration keep{};
    Custody custody;
    /// It hears what happens between sessions.
    std::function<void(const std::string&)> notice;
  };

  /// It creates nothing yet. The options must name their state folder.
  ReplicaPool(const Plan& plan, SessionOptions options, Settings settings);
  ReplicaPool(const ReplicaPool&) = delete;
  ReplicaPool& operator=(const ReplicaPool&) = delete;
  ~ReplicaPool();

  /// It owns the replicas and keeps the lease. It must run until `close` has returned, and is then cancelled.
  Task<> run();
  /// Takes the name, if the first session is not to do that. Throws as `Backend::claim` does.
  Task<> claim();
  /// Makes a session's backend. Only one such may exist at a time.
  BackendFactory factory();
  /// Leaves the replicas idle, or removes them and gives up the name. Only the first call does anything. It throws as
  /// `Backend::release` does, and has the same limits.
  Task<> close();
  /// Skips the grace periods, now and later.
  void hurry() { hurried_.set(); }

  /// How many replicas it has left idle.
  [[nodiscard]] std::size_t left_idle() const noexcept { return left_idle_; }
  /// Why no more sessions can follow. It has no code while they can.
  [[nodiscard]] const Cause& loss() const noexcept { return loss_; }
  /// It is set together with `loss`.
  Latch lost;

 private:
  class Guest;
  struct Kept {
    std::shared_ptr<Replica> replica;
    Duration grace{};
    std::int64_t gpus = 0;
    /// The one whose place it takes, until that is gone.
    std::shared_ptr<Kept> predecessor;
    bool is_live = false;
    std::exception_ptr failure;
    Latch drop;
    Latch gone;
  };

  [[nodiscard]] bool lets_stay() const { return settings_.is_series || settings_.keep > Duration(); }
  [[nodiscard]] bool is_resting(const std::string& name) const;
  [[nodiscard]] Summary summary() const;
  void lose(Cause why);
  std::shared_ptr<Replica> replica_for(ReplicaRequest request);
  Task<> host(std::shared_ptr<Replica> replica);
  Task<> keep(std::shared_ptr<Kept> kept);
  Task<> take_back(std::shared_ptr<Kept> kept);
  /// Cancels the replicas that are chosen, and waits for them.
  Task<> drop(std::function<bool(const Kept&)> is_chosen);

  SessionOptions options_;
  Settings settings_;
  std::string type_;
  /// The present session's.
  std::optional<BackendListener> listener_;
  std::unique_ptr<Backend> backend_;
  /// By the replica's name.
  std::map<std::string, std::shared_ptr<Kept>> kept_;
  Scope* scope_ = nullptr;
  Latch claimed_;
  Latch hurried_;
  Cause loss_;
  bool session_is_ending_ = false;
  bool is_closed_ = false;
  std::size_t left_idle_ = 0;
};

}  // namespace muster
