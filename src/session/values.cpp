#include "session/values.hpp"

#include "plan/graph.hpp"
#include "plan/template.hpp"
#include "runtime/socket.hpp"

namespace muster {
using machine::MemberId;
namespace {

bool is_list(const Reference& reference) {
  return reference.kind == Reference::Kind::hosts || reference.kind == Reference::Kind::addresses;
}

}  // namespace

const RoleSpec* Values::home_of(const std::string& unit) const {
  const TaskSpec* task = find_task(state_.plan, unit);
  if (task != nullptr && task->place == TaskSpec::Place::coordinator) return nullptr;
  return find_role(state_.plan, task != nullptr ? task->role : unit);
}

/// A `lasting` address must still hold after the replica has been replaced, which an IP address does not.
std::string Values::host(const MemberId& member, bool lasting) const {
  const RoleSpec* home = home_of(member.unit);
  if (home == nullptr) return backend_.coordinator_host();
  const std::string& known = state_.units.at(home->name).members.at(member.index).host;
  const bool may_move = home->restart.when != Restart::When::never;
  return known.empty() || (lasting && may_move) ? backend_.stable_host(*home, member.index) : known;
}

int Values::port(const MemberId& member, const std::string& name) const {
  const std::string& member_name = unit_named(state_, member.unit).members.at(member.index).name;
  return backend_.port(member_name + "." + name, ports_of(state_.plan, member.unit).at(name));
}

std::string Values::address(const MemberId& member, const std::string& port) const {
  const int number = this->port(member, port);
  return join_host_port(host(member, false), number);
}

std::string Values::describe_ready(const std::string& role, const std::string& what) const {
  const RoleSpec* spec = find_role(state_.plan, role);
  std::vector<std::string> found;
  for (const machine::MemberState& member : unit_named(state_, role).members) {
    if (spec == nullptr || member.retired || member.state != Member::State::ready) continue;
    found.push_back(what == "pods" ? pod_name(state_.plan.name, *spec, member.index) : member.host);
  }
  return what == "count" ? std::to_string(found.size()) : to_json_text(json_array(found));
}

std::string Values::resolve(const Reference& reference, const MemberId& holder) const {
  using Kind = Reference::Kind;
  const int index = holder.index;
  if (reference.kind == Kind::session) return state_.plan.name;
  if (reference.kind == Kind::index) return std::to_string(index + reference.offset);
  if (reference.kind == Kind::variable) return backend_.variable(reference.name);
  if (reference.kind == Kind::reruns) return std::to_string(state_.reruns);
  if (reference.kind == Kind::restarts) {
    // An mpi task is one member, though each replica evaluates its command.
    const std::vector<machine::MemberState>& members = unit_named(state_, holder.unit).members;
    return std::to_string(members.at(index % members.size()).restarts);
  }
  const RoleSpec* home = home_of(holder.unit);
  if (reference.kind == Kind::workspace || reference.kind == Kind::volume) {
    if (home == nullptr) return "";
    for (const Volume& each : home->volumes) {
      if (each.name == reference.name) return backend_.volume_path(*home, index, each);
    }
    return backend_.workspace(*home, index);
  }
  const Target target = target_of(state_.plan, reference, holder.unit);
  const int width = unit_named(state_, target.name).width;
  if (reference.kind == Kind::ready) return describe_ready(target.name, reference.name);
  if (reference.kind == Kind::replicas)
    return std::to_string(reference.target.empty() && home != nullptr ? home->replicas : width);
  const int first = target.replica.value_or(reference.target.empty() && index < width ? index : 0);
  if (reference.kind == Kind::port) return std::to_string(port({target.name, first}, reference.name));
  const bool all = is_list(reference);
  std::vector<std::string> parts;
  for (MemberId other{target.name, all ? 0 : first}; other.index < (all ? width : first + 1); ++other.index) {
    // A task beside the coordinator gets IP addresses, since the cluster's DNS may not serve its machine.
    const std::string name = host(other, home != nullptr);
    parts.push_back(reference.name.empty() ? name : join_host_port(name, port(other, reference.name)));
  }
  return join(parts, ",");
}

Evaluator Values::evaluator(MemberId holder, std::shared_ptr<Lists> lists) const {
  return [this, holder = std::move(holder), lists = std::move(lists)](const Value& value) {
    return value.evaluate([&](const Reference& reference) {
      if (!lists || !is_list(reference)) return resolve(reference, holder);
      std::string& list = (*lists)[{holder.unit, to_template(reference)}];
      if (list.empty()) list = resolve(reference, holder);
      return list;
    });
  };
}

}  // namespace muster
