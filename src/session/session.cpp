#include "muster/session.hpp"

#include "session/coordinator.hpp"

namespace muster {

Session::Session(Plan plan, SessionOptions options)
    : coordinator_(std::make_unique<Coordinator>(std::move(plan), std::move(options))) {}

Session::~Session() = default;

Task<Outcome> Session::run() { return coordinator_->run(); }
void Session::add(RoleSpec role) { coordinator_->add(std::move(role)); }
void Session::add(TaskSpec task) { coordinator_->add(std::move(task)); }
Task<> Session::remove(std::string name) { return coordinator_->remove(std::move(name)); }
Task<> Session::scale(std::string role, int replicas) { return coordinator_->scale(std::move(role), replicas); }
Task<bool> Session::ready(std::string name) { return coordinator_->ready(std::move(name)); }
std::vector<Member> Session::members() const { return coordinator_->members(); }
void Session::stop(std::string reason, int status) { coordinator_->stop(std::move(reason), status); }
void Session::hurry() { coordinator_->hurry(); }

Task<> Session::deliver(std::string role, std::string local, std::string remote) {
  return coordinator_->deliver(std::move(role), std::move(local), std::move(remote));
}

}  // namespace muster
