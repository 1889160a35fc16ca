#include "kube/exec.hpp"

#include <fmt/core.h>

#include <array>

#include "kube/diagnosis.hpp"
#include "process/local_launcher.hpp"

namespace muster::kube {
namespace {
using namespace std::chrono_literals;
using namespace std::string_literals;

constexpr std::string_view protocol_v5 = "v5.channel.k8s.io";
constexpr std::string_view protocol_v4 = "v4.channel.k8s.io";
constexpr std::size_t largest_frame = 32768;

// The first byte of each message.
constexpr char channel_input = 0;
constexpr char channel_out = 1;
constexpr char channel_err = 2;
constexpr char channel_status = 3;
constexpr char channel_resize = 4;
constexpr char channel_close = '\xFF';

Task<> send_on_first_channel(http::WebSocket& socket, std::string_view bytes) {
  for (; !bytes.empty(); bytes.remove_prefix(std::min(bytes.size(), largest_frame))) {
    co_await socket.write(channel_input + std::string(bytes.substr(0, largest_frame)));
  }
}

/// A write that fails is left for the reader to notice, after it has had all that did arrive.
Task<bool> delivered(Task<> write) {
  try {
    co_await write;
  } catch (const Error&) {
    co_return false;
  }
  co_return true;
}

Task<> send_input(http::WebSocket& socket, const ProcessIo& io, bool can_close) {
  for (std::string bytes = co_await io.input(); !bytes.empty(); bytes = co_await io.input()) {
    if (!co_await delivered(send_on_first_channel(socket, bytes))) co_return;
  }
  if (can_close) co_await delivered(socket.write({channel_close, channel_input}));
}

Task<> send_sizes(http::WebSocket& socket, const ExecRequest& request) {
  while (true) {
    const TerminalSize size = co_await request.terminal();
    co_await delivered(
        socket.write(fmt::format(R"({}{{"Width":{},"Height":{}}})", channel_resize, size.columns, size.rows)));
  }
}

Task<Exit> receive(http::WebSocket& socket, const ProcessIo& io) {
  std::string status;
  while (true) {
    std::optional<std::string_view> message;
    try {
      message = co_await socket.read();
    } catch (const Error& error) {
      co_return parse_json(status) ? exit_from_status(status) : Exit::outcome_unknown(error.what());
    }
    if (!message) co_return exit_from_status(status);
    if (message->size() < 2) continue;
    const std::string_view bytes = message->substr(1);
    if (message->front() == channel_status && status.size() < largest_frame) status += bytes;
    if (message->front() == channel_out) co_await io.output(Stream::out, bytes);
    if (message->front() == channel_err) co_await io.output(Stream::err, bytes);
  }
}

Task<Exit> ping_until_dead(http::WebSocket& socket) {
  try {
    co_await socket.keep_alive();
  } catch (const Error& error) {
    co_return Exit::outcome_unknown(error.what());
  }
  co_await forever();
  co_return Exit{};
}

Exit upgrade_refused(const ApiError& error, const ExecRequest& request) {
  std::string hint = error.hint();
  if (hint.empty() && error.status != 404) {
    hint = "if a gateway refuses WebSockets, try --exec-via kubectl";
    if (request.needs_end_of_input) hint += "; passing on input needs exec protocol v5, from Kubernetes 1.30";
  }
  return Exit::without_status(error.is_denied() ? Exit::Kind::unavailable : Exit::Kind::unknown,
                              {.code = Code::exec_refused,
                               .subject = request.container.pod,
                               .message = error.what(),
                               .number = error.status,
                               .hint = hint});
}

class ForwardedPort : public ByteStream {
 public:
  explicit ForwardedPort(std::unique_ptr<http::WebSocket> socket) : socket_(std::move(socket)) {}

  Task<std::string_view> read() override {
    while (const std::optional<std::string_view> message = co_await socket_->read()) {
      if (message->empty()) continue;
      const bool is_error = message->front() != 0;
      // Each of the two channels opens with the port's number.
      const std::size_t skipped = std::exchange(opened_.at(is_error ? 1 : 0), true) ? 1 : 3;
      if (message->size() <= skipped) continue;
      if (is_error) throw Error(std::string(message->substr(skipped)));
      co_return message->substr(skipped);
    }
    co_return std::string_view();
  }

  Task<> write(std::string_view bytes) override { return send_on_first_channel(*socket_, bytes); }

 private:
  std::unique_ptr<http::WebSocket> socket_;
  std::array<bool, 2> opened_{};
};

}  // namespace

Exit exit_from_status(std::string_view status) {
  const std::optional<Json> parsed = parse_json(status);
  if (!parsed) return Exit::outcome_unknown("the connection closed without an exit status");
  const Field reply(*parsed);
  if (reply["status"].text() == "Success") return Exit::exited(0);
  const auto code = parse_integer(reply["details"]["causes"].find("reason", "ExitCode")["message"].text());
  if (code && *code > 0 && *code < 256) return Exit::exited(static_cast<int>(*code));
  const std::string message = reply["message"].text();
  if (says_program_is_missing(message)) {
    return {Exit::Kind::not_run, 127, {.code = Code::start_failed, .message = message}};
  }
  // A node that cannot be reached is named by a URL that repeats the whole command.
  const std::size_t query = message.find("?command=");
  if (query == std::string::npos) return Exit::outcome_unknown(message);
  return Exit::outcome_unknown(message.substr(0, query) +
                               message.substr(std::min(message.find('"', query), message.size())));
}

Task<Exit> exec_over_websocket(Client& client, ExecRequest request, ProcessIo io) {
  http::Query query{
      {"container", request.container.container}, {"stdout", "true"}, {request.terminal ? "tty" : "stderr", "true"}};
  if (io.input) query.emplace_back("stdin", "true");
  for (const std::string& word : request.argv) query.emplace_back("command", word);
  const std::string path =
      http::with_query(pods(request.container.namespace_name).path(request.container.pod) + "/exec", query);
  const std::string offered =
      request.needs_end_of_input ? std::string(protocol_v5) : fmt::format("{},{}", protocol_v5, protocol_v4);
  std::vector<std::string> offers{offered};
  if (request.prefers_v4) offers.emplace(offers.begin(), protocol_v4);
  std::string protocol;
  std::unique_ptr<http::WebSocket> socket;
  try {
    socket = co_await client.open_socket(path, std::move(offers), protocol);
  } catch (const ApiError& error) {
    co_return upgrade_refused(error, request);
  } catch (const Error& error) {
    co_return Exit::outcome_unknown(error.what());
  }
  if (protocol != protocol_v5 && (protocol != protocol_v4 || request.needs_end_of_input)) {
    co_return Exit::outcome_unknown(
        fmt::format("the server chose the exec protocol \"{}\" instead of {}", protocol, offered));
  }
  if (io.started) io.started();
  Exit exit;
  co_await with_scope([&](Scope& scope) -> Task<> {
    if (io.input) scope.spawn(send_input(*socket, io, protocol == protocol_v5));
    if (request.terminal) scope.spawn(send_sizes(*socket, request));
    exit = co_await race(receive(*socket, io), ping_until_dead(*socket));
    scope.cancel("the command ended");
  });
  // Cancelling a write breaks the socket, which the reader may have taken for a lost connection.
  co_await yield();
  co_return exit;
}

Command kubectl_exec(const Config& config, const ContainerRef& container, const std::vector<std::string>& argv,
                     bool input, bool terminal) {
  std::vector<std::string> words{"kubectl", "exec", "--namespace=" + container.namespace_name,
                                 "--container=" + container.container, "--quiet"};
  words.insert(words.end(), config.kubectl_flags.begin(), config.kubectl_flags.end());
  if (input || terminal) words.emplace_back("--stdin");
  if (terminal) words.emplace_back("--tty");
  words.insert(words.end(), {container.pod, "--"});
  words.insert(words.end(), argv.begin(), argv.end());
  Command command{.argv = std::move(words), .stop = {.grace = 1s}};
  // The user has chosen kubectl because WebSockets do not get through, so it need not try them first.
  constexpr const char* websockets = "KUBECTL_REMOTE_COMMAND_WEBSOCKETS";
  if (environment_value(websockets).empty()) command.env[websockets] = "false";
  return command;
}

Task<Exit> exec_over_kubectl(Client& client, ExecRequest request, ProcessIo io) {
  Command command = kubectl_exec(client.config(), request.container, request.argv, static_cast<bool>(io.input), false);
  LocalLauncher here;
  Exit exit = co_await here.run(std::move(command), std::move(io));
  if (exit.kind != Exit::Kind::not_run) co_return exit;
  Cause cause = exit.cause;
  cause.hint = "--exec-via kubectl needs kubectl on the PATH";
  co_return Exit::without_status(Exit::Kind::unavailable, std::move(cause));
}

Task<std::unique_ptr<ByteStream>> forward_port(Client& client, ContainerRef pod, int port) {
  std::string protocol;
  const std::string path = fmt::format("{}/portforward?ports={}", pods(pod.namespace_name).path(pod.pod), port);
  co_return std::make_unique<ForwardedPort>(co_await client.open_socket(path, {std::string(protocol_v4)}, protocol));
}

}  // namespace muster::kube
