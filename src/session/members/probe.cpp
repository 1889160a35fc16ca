#include "session/members/probe.hpp"

#include <fmt/core.h>

#include "http/reader.hpp"
#include "process/local_launcher.hpp"
#include "runtime/socket.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

constexpr Duration attempt_limit = 10s;

Task<std::unique_ptr<ByteStream>> connect(const ProbeTarget& target) {
  if (target.replica != nullptr) co_return co_await target.replica->connect(target.port);
  co_return std::make_unique<AsyncFd>(co_await connect_tcp("localhost", target.port));
}

/// Throws `Error` if it does not pass.
Task<> attempt(const Probe& probe, const ProbeTarget& target) {
  if (probe.kind == Probe::Kind::exec) {
    LocalLauncher here;
    const Captured result =
        co_await capture(target.replica != nullptr ? static_cast<Launcher&>(*target.replica) : here, target.command);
    if (!result.exit.ok()) throw Error("its command " + result.complaint());
  } else if (probe.kind == Probe::Kind::http) {
    const std::unique_ptr<ByteStream> stream = co_await connect(target);
    co_await http::write_request(
        *stream, {.target = probe.path,
                  .headers = {{"Host", join_host_port("localhost", target.port)}, {"Connection", "close"}}});
    http::MessageReader reply(*stream, http::MessageReader::Expect::response);
    co_await reply.read_head();
    const int status = reply.head().status;
    if (status < 200 || status >= 400) throw Error(fmt::format("GET {} answered {}", probe.path, status));
    // Hanging up on a server in mid-reply puts a stack trace in its log.
    for (std::size_t size = 0, more = 1; more > 0 && size < 65536; size += more) {
      more = (co_await with_timeout(100ms, reply.read())).value_or("").size();
    }
  } else if (target.replica == nullptr) {
    co_await connect(target);
  } else if (!co_await target.replica->listens_on(target.port)) {
    throw Error(fmt::format("nothing listens on port {}", target.port));
  }
}

}  // namespace

ProbeTarget target_of(const Probe& probe, const Values& values, const machine::MemberId& member, Replica* replica) {
  ProbeTarget target{.replica = replica};
  for (const Value& word : probe.command) target.command.argv.push_back(values.evaluator(member)(word));
  if (probe.kind == Probe::Kind::tcp || probe.kind == Probe::Kind::http) target.port = values.port(member, probe.port);
  return target;
}

Task<> await_probe(Probe probe, ProbeTarget target, LogSource& log, std::function<void(Cause)> waiting) {
  if (probe.kind == Probe::Kind::log) {
    waiting({Code::waiting_for_line, probe.text});
    co_return co_await log.seen.wait();
  }
  waiting({Code::waiting_for_probe});
  target.command.stop.grace = 0s;
  Backoff backoff(10ms, probe.kind == Probe::Kind::exec ? 500ms : 200ms);
  while (true) {
    const TimePoint tried = now();
    try {
      if (co_await with_timeout(attempt_limit, attempt(probe, target))) co_return;
      throw Error("no answer in 10s");
    } catch (const Error& error) {
      waiting({.code = Code::probe_failing, .message = error.what()});
    }
    // A probe that goes through the API server is slow and costly, so it is also tried less often.
    co_await sleep_for(std::max(backoff.next(), std::min<Duration>(2 * (now() - tried), 1s)));
  }
}

}  // namespace muster
