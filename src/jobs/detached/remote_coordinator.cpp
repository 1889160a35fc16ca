#include "jobs/detached/remote_coordinator.hpp"

#include <fmt/core.h>

#include "jobs/detached/layout.hpp"
#include "jobs/inspect/replicas.hpp"
#include "runtime/trace.hpp"
#include "runtime/worker.hpp"
#include "session/files/courier.hpp"
#include "session/files/transfer.hpp"

namespace muster::detached {

bool RemoteCoordinator::lets_clients_in() const { return pod_.pod.meta.annotations.contains(control_annotation); }

Task<> RemoteCoordinator::visit(std::function<Task<>(std::shared_ptr<AgentClient>)> work) {
  const Replicas own = replicas_among(client_, {pod_}, pod_.pod.meta.name, role, via_kubectl_);
  co_await own.front()->visit(std::move(work));
}

/// A body that names no file is left for the coordinator to refuse.
Task<std::string> RemoteCoordinator::with_file_uploaded(std::string body) {
  Json parsed = parse_json(body).value_or(nullptr);
  const std::string local = Field(parsed)["from"].text();
  if (!local.starts_with('/')) co_return body;
  const Package package = co_await run_blocking([local] { return pack(local); });
  const std::string remote = fmt::format("{}/{}/{}", uploads_folder, hex_encode(package->checksum), last_step(local));
  Courier courier;
  co_await visit([&](std::shared_ptr<AgentClient> agent) { return courier.send(std::move(agent), package, remote); });
  parsed.as_object()["from"] = remote;
  co_return to_json_text(parsed);
}

Task<> RemoteCoordinator::control(http::Request request, control::ReplyHandler handle) {
  if (!lets_clients_in())
    throw Error("its coordinator is of the first release, whose control API stays within its pod");
  if (request.method == "POST" && request.target == "/v1/files")
    request.body = co_await with_file_uploaded(request.body);
  const auto transport = [this](ProcessIo io) {
    return (via_kubectl_ ? kube::exec_over_kubectl : kube::exec_over_websocket)(
        client_, {container_of(pod_, pod_.main), {agent_file, "connect", control_socket}}, std::move(io));
  };
  co_await converse_in_bytes(transport,
                             [&](ByteStream& connection) { return control::exchange(connection, request, handle); });
}

Task<std::optional<Inspections>> RemoteCoordinator::inspect(agent::Inspect wanted) {
  std::optional<Inspections> all;
  const auto keep = [&](http::MessageReader& reply) -> Task<> {
    const Json answer = co_await control::read_reply(reply);
    all = inspections_from(Field(answer)["replicas"]);
  };
  try {
    co_await with_timeout(inspection_limit, control({.target = control::inspection_route(wanted)}, keep));
  } catch (const Error& error) {
    trace(fmt::format("the coordinator in {} cannot be asked: {}", pod_.pod.meta.name, error.what()));
  }
  co_return all;
}

Task<> RemoteCoordinator::scale(std::string session, std::string role_name, int replicas) {
  if (lets_clients_in()) {
    co_return co_await control(
        {"PUT", "/v1/roles/" + http::percent_encode(role_name), {}, to_json_text(JsonObject{{"replicas", replicas}})},
        [](http::MessageReader& reply) -> Task<> { co_await control::read_reply(reply); });
  }
  std::string said;
  const auto hear = [&](Origin, std::string_view bytes) -> Task<> {
    said += bytes;
    co_return;
  };
  // The image's entrypoint is muster, wherever that lies.
  const Exit exit = co_await kube::exec_over_websocket(
      client_,
      {container_of(pod_, pod_.main),
       {"/proc/1/exe", "scale", "--", session + "/" + role_name, std::to_string(replicas)}},
      {.output = hear});
  const std::string reason =
      said.empty() ? "the coordinator's command " + exit.reason() : replace_all(trim(said), "muster: error: ", "");
  if (exit.status == status_bad_input) throw InputError(reason);
  if (!exit.ok()) throw Error(reason);
}

}  // namespace muster::detached
