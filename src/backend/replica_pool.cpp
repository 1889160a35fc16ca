#include "backend/replica_pool.hpp"

#include <algorithm>

#include "plan/names.hpp"
#include "plan/quantity.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

/// A replica whose program has not stopped this long after its grace period is removed instead.
constexpr Duration halt_patience = 20s;

}  // namespace

/// What one session sees of the pool.
class ReplicaPool::Guest : public Backend {
 public:
  Guest(ReplicaPool& pool, BackendListener listener) : pool_(pool), real_(*pool.backend_) {
    pool.listener_ = std::move(listener);
    pool.session_is_ending_ = false;
  }
  Guest(const Guest&) = delete;
  Guest& operator=(const Guest&) = delete;
  ~Guest() override {
    pool_.listener_.reset();
    real_.summary_changed();
  }

  Task<> claim() override { return pool_.claim(); }
  Task<> maintain() override { return forever(); }

  Task<> until_saved() override {
    if (!pool_.settings_.is_series) co_await real_.until_saved();
  }

  void session_ends(bool for_good) override {
    pool_.session_is_ending_ = true;
    if (for_good) pool_.lose({Code::deleted});
  }

  Task<> release() override {
    const auto pass_on_haste = [this]() -> Task<> {
      co_await grace_period(Duration::max());
      pool_.hurry();
    };
    if (!pool_.settings_.is_series || pool_.loss_) co_await alongside(pool_.close(), pass_on_haste());
  }

  [[nodiscard]] bool can_hold(const RoleSpec& role) const override {
    for (int index = 0; index < role.replicas; ++index) {
      if (pool_.is_resting(replica_name(role.name, index))) return false;
    }
    return real_.can_hold(role);
  }

  std::shared_ptr<Replica> make_replica(ReplicaRequest request) override {
    return pool_.lets_stay() ? pool_.replica_for(std::move(request)) : real_.make_replica(std::move(request));
  }

  Task<> host(std::shared_ptr<Replica> replica) override {
    return pool_.lets_stay() ? pool_.host(std::move(replica)) : real_.host(std::move(replica));
  }

  // The rest is the same as without a pool.
  [[nodiscard]] Traits traits() const override { return real_.traits(); }
  [[nodiscard]] Place place() const override { return real_.place(); }
  void check(const Plan& plan) const override { real_.check(plan); }
  void check_descriptors(const Plan& plan) const override { real_.check_descriptors(plan); }
  [[nodiscard]] std::int64_t epoch() const override { return real_.epoch(); }
  [[nodiscard]] bool is_gang() const override { return real_.is_gang(); }
  [[nodiscard]] std::string queue() const override { return real_.queue(); }
  Task<> add_service(ServicePlan service) override { return real_.add_service(std::move(service)); }
  Task<> remove_service(std::string name) override { return real_.remove_service(std::move(name)); }
  Task<Endpoints> exposed(ServicePlan service) override { return real_.exposed(std::move(service)); }
  void summary_changed() override { real_.summary_changed(); }
  [[nodiscard]] std::string stable_host(const RoleSpec& role, int index) const override {
    return real_.stable_host(role, index);
  }
  [[nodiscard]] std::string coordinator_host() const override { return real_.coordinator_host(); }
  int port(const std::string& key, int declared) override { return real_.port(key, declared); }
  [[nodiscard]] std::string variable(const std::string& name) const override { return real_.variable(name); }
  [[nodiscard]] std::string workspace(const RoleSpec& role, int index) const override {
    return real_.workspace(role, index);
  }
  [[nodiscard]] std::string volume_path(const RoleSpec& role, int index, const Volume& volume) const override {
    return real_.volume_path(role, index, volume);
  }
  [[nodiscard]] std::vector<Described> describe(
      const Plan& plan, const std::function<Evaluator(const RoleSpec&, int)>& evaluator) const override {
    return real_.describe(plan, evaluator);
  }
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> objects(const Plan& plan) const override {
    return real_.objects(plan);
  }

 private:
  ReplicaPool& pool_;
  Backend& real_;
};

ReplicaPool::ReplicaPool(const Plan& plan, SessionOptions options, Settings settings)
    : options_(std::move(options)), settings_(std::move(settings)), type_(plan.type) {
  const auto lost_it = [this](Cause cause) {
    // Once the replicas are idle, the next run is welcome to them.
    if (left_idle_ > 0) return;
    // While it closes, the backend may see its own removal of the name.
    if (!is_closed_) lose(cause);
    if (listener_) listener_->lost(std::move(cause));
  };
  const auto asked_to_stop = [this] {
    lose({Code::deleted});
    if (listener_) listener_->asked_to_stop();
  };
  const auto pass_on = [this](auto GangListener::* call) {
    return [this, call](auto... arguments) {
      if (listener_) (listener_->gang.*call)(std::move(arguments)...);
    };
  };
  const GangListener gang{[this] { return listener_ ? listener_->gang.pods_needed() : std::set<std::string>(); },
                          pass_on(&GangListener::queued), pass_on(&GangListener::admitted),
                          pass_on(&GangListener::requeue), pass_on(&GangListener::refused)};
  backend_ = make_backend(
      plan, options_,
      {.notice = [this](const std::string& text) { listener_ ? listener_->notice(text) : settings_.notice(text); },
       .lost = lost_it,
       .asked_to_stop = asked_to_stop,
       .summary = [this] { return summary(); },
       .saved_state = [this] { return listener_ && !settings_.is_series ? listener_->saved_state() : ""; },
       .gang = gang});
  backend_->take_custody(settings_.custody);
  backend_->use_warm_replicas(lets_stay());
}

ReplicaPool::~ReplicaPool() = default;

BackendFactory ReplicaPool::factory() {
  return [this](const Plan&, const SessionOptions&, BackendListener listener) -> std::unique_ptr<Backend> {
    return std::make_unique<Guest>(*this, std::move(listener));
  };
}

Task<> ReplicaPool::run() {
  return with_scope([this](Scope& scope) -> Task<> {
    scope_ = &scope;
    scope.spawn([this, &scope]() -> Task<> {
      co_await hurried_.wait();
      scope.hurry();
    });
    co_await claimed_.wait();
    co_await backend_->maintain();
  });
}

Task<> ReplicaPool::claim() {
  if (loss_) throw CausedError(loss_);
  if (!claimed_.is_set()) co_await backend_->claim();
  claimed_.set();
}

void ReplicaPool::lose(Cause why) {
  if (!loss_) loss_ = std::move(why);
  lost.set();
}

bool ReplicaPool::is_resting(const std::string& name) const {
  const auto found = kept_.find(name);
  return found != kept_.end() && found->second->is_live && !found->second->drop.is_set() &&
         found->second->replica->can_stay();
}

Summary ReplicaPool::summary() const {
  if (listener_ && left_idle_ == 0) return listener_->summary();
  Summary summary{.phase = kept_.empty() ? Phase::starting : Phase::idle, .type = type_};
  for (const auto& [name, kept] : kept_) {
    if (left_idle_ == 0 && !is_resting(name)) continue;
    summary.ready = ++summary.replicas;
    summary.gpus_requested += kept->gpus;
  }
  if (left_idle_ > 0) {
    summary.phase = Phase::idle;
    summary.ready = summary.replicas = static_cast<std::int64_t>(left_idle_);
  }
  return summary;
}

std::shared_ptr<Replica> ReplicaPool::replica_for(ReplicaRequest request) {
  const std::string name = replica_name(request.role.name, request.index);
  if (is_resting(name)) {
    kept_.at(name)->replica->admit(std::move(request));
    return kept_.at(name)->replica;
  }
  const auto kept = std::make_shared<Kept>();
  kept->grace = request.role.stop.grace;
  kept->gpus = count_gpus(request.role.main.resources.limits);
  kept->replica = backend_->make_replica(std::move(request));
  kept->predecessor = std::exchange(kept_[name], kept);
  return kept->replica;
}

Task<> ReplicaPool::keep(std::shared_ptr<Kept> kept) {
  try {
    if (const std::shared_ptr<Kept> earlier = std::exchange(kept->predecessor, nullptr); earlier && earlier->is_live) {
      earlier->drop.set();
      co_await earlier->gone.wait();
    }
    if (!kept->drop.is_set()) co_await run_until(kept->replica->live(), kept->drop.wait());
  } catch (const std::runtime_error&) {
    kept->failure = std::current_exception();
  }
  kept->drop.set();
  kept->gone.set();
}

Task<> ReplicaPool::host(std::shared_ptr<Replica> replica) {
  const auto found =
      std::find_if(kept_.begin(), kept_.end(), [&](const auto& entry) { return entry.second->replica == replica; });
  if (found == kept_.end()) co_return co_await forever();
  const std::shared_ptr<Kept> kept = found->second;
  if (!std::exchange(kept->is_live, true)) scope_->spawn(keep(kept));
  const auto until_failed = [&]() -> Task<> {
    co_await kept->gone.wait();
    if (kept->failure) std::rethrow_exception(kept->failure);
    co_await forever();
  };
  // The replica lives in the pool's scope, which the session's haste does not reach by itself.
  const auto pass_on_haste = [this]() -> Task<> {
    co_await grace_period(Duration::max());
    hurry();
  };
  co_await finally(until_failed(), alongside(take_back(kept), pass_on_haste()), Duration::max());
}

Task<> ReplicaPool::take_back(std::shared_ptr<Kept> kept) {
  Replica& replica = *kept->replica;
  if (session_is_ending_ && !loss_ && replica.can_stay()) {
    // A successor must not take this stop for a crash.
    if (!settings_.is_series && replica.status.ready && !replica.status.exit) co_await backend_->until_saved();
    if (co_await with_timeout(kept->grace + halt_patience, replica.halt()) && replica.can_stay())
      co_return replica.rest();
  }
  kept->drop.set();
  co_await kept->gone.wait();
}

Task<> ReplicaPool::drop(std::function<bool(const Kept&)> is_chosen) {
  std::vector<std::shared_ptr<Kept>> chosen;
  for (const auto& [name, kept] : kept_) {
    if (!is_chosen(*kept)) continue;
    for (std::shared_ptr<Kept> each = kept; each; each = each->predecessor) chosen.emplace_back(each)->drop.set();
  }
  for (const std::shared_ptr<Kept>& kept : chosen) {
    if (kept->is_live) co_await kept->gone.wait();
  }
}

Task<> ReplicaPool::close() {
  if (std::exchange(is_closed_, true)) co_return;
  if (settings_.keep > 0s && !loss_) {
    co_await drop([](const Kept& kept) { return !kept.is_live || kept.drop.is_set() || !kept.replica->can_stay(); });
    std::erase_if(kept_, [](const auto& entry) { return entry.second->drop.is_set(); });
    const std::size_t staying = kept_.size() + backend_->untouched_replicas();
    if (staying > 0 && !loss_ && backend_->leave_idle(settings_.keep)) left_idle_ = staying;
  }
  co_await drop([](const Kept&) { return true; });
  co_await backend_->release();
}

}  // namespace muster
