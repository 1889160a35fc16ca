#pragma once

#include <functional>
#include <memory>

#include "kube/client.hpp"
#include "kube/pod_logs.hpp"
#include "process/process.hpp"

namespace muster::kube {

struct TerminalSize {
  int columns = 80;
  int rows = 24;
};

struct ExecRequest {
  ContainerRef container;
  std::vector<std::string> argv;
  /// The command reads to the end of its input, which only protocol v5 can signal; older servers are refused.
  bool needs_end_of_input = false;
  /// Much may pass through it, so protocol v4 is tried first. The API server only passes that on, whereas it translates
  /// each message of v5 for the node. The command must be safe to start twice.
  bool prefers_v4 = false;
  /// If set, the command gets a terminal. It gives the first size at once, and then waits for changes.
  std::function<Task<TerminalSize>()> terminal;
};

/// Runs a command in a container, bare: cancellation drops the connection, and the command may well run on.
/// A connection that ends without a status gives `Exit::Kind::unknown`.
Task<Exit> exec_over_websocket(Client& client, ExecRequest request, ProcessIo io);

/// The same through a supervised `kubectl exec`, whose status may be its own and whose success proves nothing.
Task<Exit> exec_over_kubectl(Client& client, ExecRequest request, ProcessIo io);
Command kubectl_exec(const Config& config, const ContainerRef& container, const std::vector<std::string>& argv,
                     bool input, bool terminal);

/// Reads the Status that ends an exec stream.
Exit exit_from_status(std::string_view status);

/// A TCP connection to a port on a pod's loopback. If nothing listens there, the first read throws.
Task<std::unique_ptr<ByteStream>> forward_port(Client& client, ContainerRef pod, int port);

}  // namespace muster::kube
