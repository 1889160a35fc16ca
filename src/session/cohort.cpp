#include "session/cohort.hpp"

#include <utility>

namespace muster {

Task<> Round::take_part(Task<> life) {
  const auto leave = [this]() -> Task<> {
    --living_;
    changed_.notify();
    co_return;
  };
  ++living_;
  co_await finally(std::move(life), leave(), std::chrono::seconds(1));
  co_await changed_.until([this] { return living_ == 0; });
}

std::shared_ptr<Cohort> Cohorts::of(const Member& member, const Restart& policy) {
  auto own = std::make_shared<Cohort>(Cohort{RestartCounter(policy)});
  if (!policy.group && policy.group_name.empty()) return own;
  std::weak_ptr<Cohort>& shared =
      groups_[policy.group_name.empty() ? "unit " + member.unit : "group " + policy.group_name];
  if (shared.expired()) shared = own;
  return shared.lock();
}

bool Cohorts::restarts(Cohort& cohort, Restart policy, const Exit& exit, const std::string& source) {
  if (closed_) policy.when = Restart::When::never;
  if (left_ == 0) policy.limit = 0;
  const int used = cohort.counter.used();
  const std::optional<Duration> delay = cohort.counter.after(exit, policy);
  if (!delay) return false;
  if (left_) *left_ -= cohort.counter.used() - used;
  const std::shared_ptr<Round> ended = std::exchange(cohort.round, std::make_shared<Round>());
  ended->source = source;
  ended->delay = *delay;
  ended->over.set();
  return true;
}

}  // namespace muster
