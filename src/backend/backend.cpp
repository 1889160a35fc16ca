#include "backend/backend.hpp"

#include "backend/kubernetes/kubernetes_backend.hpp"
#include "backend/local/local_backend.hpp"

namespace muster {

std::unique_ptr<Backend> make_backend(const Plan& plan, const SessionOptions& options, BackendListener listener) {
  return options.local ? make_local_backend(plan, options, std::move(listener))
                       : make_kubernetes_backend(plan, options, std::move(listener));
}

void ReplicaRequest::forget_session() {
  evaluate = [](const Value&) { return std::string(); };
  io = [](const std::string&) { return ProcessIo{[](Origin, std::string_view) -> Task<> { co_return; }}; };
}

Environment identity_of(const RoleSpec& role, const Evaluator& evaluate) {
  return {{"MUSTER_SESSION", evaluate(Reference{Reference::Kind::session})},
          {"MUSTER_ROLE", role.name},
          {"MUSTER_INDEX", evaluate(Reference{Reference::Kind::index})},
          {"MUSTER_REPLICAS", std::to_string(role.replicas)},
          {"MUSTER_RESTARTS", evaluate(Reference{Reference::Kind::restarts})},
          {"MUSTER_WORKSPACE", evaluate(Reference{Reference::Kind::workspace})}};
}

Command command_of(const ReplicaRequest& request, const Container& container) {
  const RoleSpec& role = request.role;
  Command command{
      .env = identity_of(role, request.evaluate), .workdir = request.evaluate(container.workdir), .stop = role.stop};
  // Behind a pipe, Python holds its lines back, and loses them if it is killed.
  if (!container.stored_env.contains("PYTHONUNBUFFERED")) command.env["PYTHONUNBUFFERED"] = "1";
  for (const Value& word : container.command) command.argv.push_back(request.evaluate(word));
  for (const auto& [name, value] : container.env) command.env[name] = request.evaluate(value);
  if (command.workdir.empty() && !(role.files.empty() && role.collect.empty())) {
    command.workdir = request.evaluate(Reference{Reference::Kind::workspace});
  }
  if (&container == &role.main) {
    command.name = request.program;
    command.is_only_adopted = request.is_only_adopted;
  }
  return command;
}

}  // namespace muster
