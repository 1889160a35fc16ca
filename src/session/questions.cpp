// What the coordinator tells of its session. Nothing here changes the session.

#include <filesystem>

#include "plan/document.hpp"
#include "session/coordinator.hpp"
#include "session/machine/views.hpp"

namespace muster {

Task<RunFolder> Coordinator::opened() {
  co_await opened_.wait();
  co_return journal_.folder();
}

std::vector<Member> Coordinator::members() const {
  std::vector<Member> members;
  for (const machine::MemberId& id : shown_members(state_)) {
    const machine::UnitState& unit = state_.units.at(id.unit);
    members.push_back(to_member(id.unit, unit.members.at(id.index), unit.rules.is_role));
  }
  return members;
}

std::optional<Outcome> Coordinator::outcome() const {
  return state_.verdict ? std::optional(to_outcome(*state_.verdict)) : std::nullopt;
}

std::optional<Outcome> Coordinator::failure(const std::string& name) const {
  if (!has(name)) return std::nullopt;
  const std::optional<Failure>& failure = state_.units.at(name).failure;
  return failure ? std::optional(to_outcome(Verdict::failed(*failure))) : std::nullopt;
}

Summary Coordinator::summary() const {
  Summary summary = summary_of(state_);
  if (!results_ || results_->state == KeptResults::State::stored) return summary;
  summary.phase = phase_of(state_);
  summary.ended = ended_at_;
  summary.results = results_;
  return summary;
}

JobStatus Coordinator::status() const {
  const Summary summary = summary_of(state_);
  const Backend::Place place = backend_->place();
  JobStatus status{.name = plan().name,
                   .namespace_name = place.namespace_name,
                   .backend = place.backend,
                   .type = summary.type,
                   .phase = phase_of(state_),
                   .ready = summary.ready,
                   .replicas = summary.replicas,
                   .started = started_at_,
                   .ended = ended_at_,
                   .chief = summary.chief,
                   .gpus_requested = summary.gpus_requested,
                   .endpoints = state_.endpoints,
                   .outcome = outcome(),
                   .server = place.server,
                   .results = results_};
  if (const std::string queue = backend_->queue(); !queue.empty()) status.queue = queue;
  if (state_.queued) std::tie(status.reason, status.code) = std::tie(summary.reason, summary.code);
  if (!plan().arguments.empty()) status.arguments = plan().arguments;
  std::vector<MemberStatus>& members = status.members.emplace();
  for (const machine::MemberId& id : shown_members(state_)) {
    const machine::UnitState& unit = state_.units.at(id.unit);
    members.push_back({to_member(id.unit, unit.members.at(id.index), unit.rules.is_role)});
    if (const std::optional<Duration> silence = silence_of(id))
      members.back().silent = std::chrono::floor<std::chrono::seconds>(*silence);
    members.back().peak_memory = static_cast<std::int64_t>(peak_memory_of(id));
    const auto work = work_.find(id.unit);
    if (work != work_.end() && work->second->timelines.contains(id.index))
      members.back().timeline = work->second->timelines.at(id.index);
  }
  status.complete(std::chrono::system_clock::now());
  return status;
}

JsonObject Coordinator::surroundings(const std::string& replica) const {
  const Target target = find_target(plan(), replica).value_or(Target{replica});
  const machine::MemberId id{unit_named(state_, target.name).name, target.replica.value_or(0)};
  const std::shared_ptr<Run> run = run_of(id);
  if (!run || !run->replica) throw InputError(replica + " is not a replica that runs now");
  JsonObject ports;
  for (const auto& [name, declared] : ports_of(plan(), id.unit)) {
    for (const std::string& key : {name, std::to_string(declared)}) ports[key] = values_.port(id, name);
  }
  const ReplicaStatus& place = run->replica->status;
  return {{"env", json_object(place.env)},
          {"workdir", std::filesystem::absolute(place.workdir.empty() ? "." : place.workdir).string()},
          {"ports", ports}};
}

std::shared_ptr<Replica> Coordinator::replica_of(const machine::MemberId& member) const {
  const TaskSpec* task = find_task(plan(), member.unit);
  const std::shared_ptr<Run> run = run_of({task != nullptr ? task->role : member.unit, member.index});
  return run && run->replica && run->replica->status.open ? run->replica : nullptr;
}

Task<Endpoints> Coordinator::endpoints(std::string name) {
  Endpoints found;
  for (const ServicePlan& service : services_of(plan(), unit_named(state_, name).name)) {
    if (service.exposure.type == "Headless") continue;
    const Endpoints exposed = co_await backend_->exposed(service);
    for (const auto& [port, number] : service.ports) {
      found.emplace(service.subject + "." + port,
                    exposed.contains(port) ? exposed.at(port) : address(name, service.replica.value_or(0), port));
    }
  }
  for (const auto& [port, number] : ports_of(plan(), name))
    found.emplace((name + ".").append(port), address(name, 0, port));
  co_return found;
}

std::vector<Described> Coordinator::manifests() const {
  const auto lists = std::make_shared<Values::Lists>();
  return backend_->describe(
      plan(), [this, lists](const RoleSpec& role, int index) { return values_.evaluator({role.name, index}, lists); });
}

}  // namespace muster
