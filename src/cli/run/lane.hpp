#pragma once

// The sessions of `muster run` in the foreground.

#include "backend/replica_pool.hpp"
#include "cli/common/submitting.hpp"
#include "jobs/project/requirements.hpp"

namespace muster::cli {

struct RunRequest {
  /// It lacks its setup, which is read anew for each version of the code.
  Script script;
  SetupFlags setup;
  JobFlags flags;
  Duration keep{};
  bool watch = false;
  std::vector<std::string> each;
  int parallel = 1;

  [[nodiscard]] bool is_series() const { return watch || !each.empty(); }
  [[nodiscard]] bool is_warm() const { return is_series() || keep > Duration(); }
  [[nodiscard]] SubmitOptions submit_options() const;
};

/// One version of what is to run.
struct Version {
  Script script;
  std::shared_ptr<Mirror> mirror;
};

/// Reads the code and its requirements as they are now. Throws `InputError`.
Task<Version> read_code(const RunRequest& request);
/// Says how much is delivered, and what of that may be a mistake.
Task<> tell_about(Console& console, Version code);
/// The name to try after that many were in use.
std::string name_number(const std::string& name, int taken);
constexpr int most_names = 100;

/// One name and its replicas, in which sessions run one after another.
class Lane {
 public:
  /// Both must outlive it.
  Lane(Context& context, const RunRequest& request) : context_(context), request_(request) {}

  /// Takes a name, runs `work`, and then removes the replicas or leaves them idle. Only `interrupt` should end it
  /// early. `skipped` says how many names other lanes are sure to have.
  Task<> serve(Version first, std::function<Task<>()> work, int skipped = 0);
  /// Runs one session. Call it only from `work`.
  Task<Outcome> run(Version code, std::string label = "");
  /// Stops the present session, if there is one.
  void stop_session(const std::string& reason);
  /// Stops it for good.
  void interrupt(const std::string& reason, int status, bool again);

  /// Whether no more sessions can run.
  [[nodiscard]] bool is_over() const { return stopped_.is_set() || pool_->loss(); }
  Task<> until_over() { return race(stopped_.wait(), pool_->lost.wait()); }
  /// muster's exit status, once it is over.
  [[nodiscard]] int status() const;

 private:
  Task<Order> order_for(Script script);
  /// Returns false if the name is in use, and another may be tried.
  Task<bool> serve_as(Script script, std::function<Task<>()> work, bool may_move_on);

  Context& context_;
  const RunRequest& request_;
  std::optional<Destination> destination_;
  std::string name_;
  Succession succession_;
  std::optional<ReplicaPool> pool_;
  /// It is set while a session runs.
  Interrupt of_session_;
  Latch stopped_;
  int status_ = 0;
};

/// Runs `work` while signals and the lifeline go to `interrupt`.
Task<> with_interrupts(Context& context, std::optional<int> lifeline, Interrupt interrupt, Task<> work);

// Each of these returns muster's exit status.
Task<int> run_once(Context& context, const RunRequest& request);
Task<int> run_on_each_save(Context& context, const RunRequest& request);
Task<int> run_sweep(Context& context, const RunRequest& request);

}  // namespace muster::cli
