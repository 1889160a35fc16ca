#pragma once

#include <list>
#include <string>

#include "http/server.hpp"
#include "session/coordinator.hpp"

namespace muster::control {

/// The route that streams the saved log, up to the number of the first byte that is wanted.
constexpr std::string_view log_route = "/v1/log?from=";
/// A header of its reply, with the length that the log had when it was asked for.
constexpr const char* log_size_header = "muster-log-size";
/// Another one, which differs for a successor that has had to begin a new log.
constexpr const char* log_id_header = "muster-log-id";
/// Its status where the log will never have those bytes.
constexpr int status_log_is_cut = 410;

/// A request's JSON object; an empty body counts as one. Throws `InputError`.
Json body_of(const http::Request& request);

/// A running coordinator's API, on a Unix socket that only its owner can open. docs/control-api.md has the routes.
class Server {
 public:
  /// More routes. It gives nothing for a request that is not its own.
  using Routes = std::function<Task<std::optional<JsonObject>>(const http::Request&)>;
  Routes more_routes;
  /// Hears the socket's path, once it can be connected to.
  std::function<void(const std::string&)> listening;

  /// Serves in the run's folder until cancelled, and then removes the socket.
  Task<> run(Coordinator& coordinator);
  /// Passes an event to those who follow them.
  void publish(const Event& event);
  /// Waits until requests under way have had their answers.
  Task<> drain();

 private:
  struct Follower {
    std::string unsent;
    bool overrun = false;
  };

  Task<> answer(Coordinator& coordinator, const http::Request& request, http::Reply& reply);
  Task<> send_events(Coordinator& coordinator, http::Reply& reply);

  std::list<Follower> followers_;
  int answering_ = 0;
  bool ended_ = false;
  Notifier changed_;
};

}  // namespace muster::control
