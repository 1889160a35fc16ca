#include "jobs/detached/kit.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <link.h>
#include <sys/auxv.h>

#include "agent/child/guard.hpp"
#include "agent/protocol/handshake.hpp"
#include "jobs/detached/layout.hpp"
#include "session/files/transfer.hpp"

namespace muster::detached {
namespace {
using namespace std::chrono_literals;

/// A server that has just restarted refuses everyone for a moment.
constexpr int most_refusals = 3;

/// The shared libraries of this process, with its loader among them. A static program has none.
struct Libraries {
  std::vector<std::string> paths;
  std::string loader;
};

Libraries own_libraries() {
  Libraries found;
  const auto add = [](dl_phdr_info* object, std::size_t, void* data) {
    auto& libraries = *static_cast<Libraries*>(data);
    if (!contains(object->dlpi_name, "/")) return 0;  // It is the program itself, or the kernel's own library.
    libraries.paths.emplace_back(object->dlpi_name);
    if (object->dlpi_addr == ::getauxval(AT_BASE)) libraries.loader = object->dlpi_name;
    return 0;
  };
  ::dl_iterate_phdr(add, &found);
  return found;
}

Task<> stay_connected(kube::Client& client, kube::AgentExec receiver, AgentClient& agent) {
  Backoff backoff(50ms, 2s);
  for (int refusals = 0; !agent.loss(); co_await sleep_for(backoff.next())) {
    Exit end;
    try {
      end = co_await kube::exec_agent(client, receiver, [&](agent::Wire& wire) { return agent.attend(wire); });
    } catch (const Error&) {
      continue;
    }
    const bool is_refused = end.cause.code == Code::exec_refused && end.cause.number < 500 && !agent.was_reached();
    refusals = is_refused || end.kind == Exit::Kind::unavailable ? refusals + 1 : 0;
    if (refusals == most_refusals) {
      throw CausedError(
          end.cause,
          "the job's files cannot be sent into the coordinator's pod, since exec is refused: " + end.cause.message);
    }
  }
}

}  // namespace

std::vector<std::string> command_in_kit() {
  const std::string program = fmt::format("{}/muster", kit_folder);
  const std::string loader = own_libraries().loader;
  if (loader.empty()) return {program};
  const std::string folder = fmt::format("{}/lib", kit_folder);
  return {folder + "/" + last_step(loader), "--library-path", folder, program};
}

Kit pack_kit(Order order, Choices choices, bool with_muster) {
  Kit kit;
  for (const auto& [place, source] : move_files_to_kit(order.plan)) kit[place] = pack(source, choices[source]);
  kit[order_file] = pack(agent::memory_file(encode_order(std::move(order)), false), 0600);
  if (!with_muster) return kit;
  // This is the program that runs, even if its file has been replaced since.
  kit["muster"] = pack(open_file("/proc/self/exe", O_RDONLY), 0755);
  for (const std::string& path : own_libraries().paths)
    kit["lib/" + last_step(path)] = pack(open_file(path, O_RDONLY), 0755);
  return kit;
}

Labels digests_of(const Kit& kit) {
  Labels digests;
  for (const auto& [place, package] : kit) {
    if (place.starts_with("files/")) continue;
    const agent::Slice file = package->open(0);
    digests[place] = agent::digest_of(read_at(file.file->get(), file.offset, file.size));
  }
  return digests;
}

Task<> send_kit(kube::Client& client, kube::AgentExec receiver, Kit kit, kube::Notice notice) {
  const auto agent = std::make_shared<AgentClient>(1);
  Tally all;
  for (const auto& [place, package] : kit) {
    for (const agent::Entry& entry : package->entries) all.size += entry.size;
  }
  Tally present;
  const auto send_all = [&]() -> Task<> {
    Courier courier;
    for (const auto& [place, package] : kit) {
      co_await courier.send(agent, package, fmt::format("{}/{}", kit_folder, place), {.tally = &present});
      all.sent += std::exchange(present, {}).size;
    }
    co_await agent->dismiss();
    // The agent exits when it hears that the dismissal's channel is closed, so the connection has to last until then.
    co_await forever();
  };
  const auto say_if_slow = [&]() -> Task<> {
    for (co_await sleep_for(2s); !agent->is_dismissed(); co_await sleep_for(5s))
      notice("sending files to the coordinator's pod: " + Tally{all.sent + present.sent, all.size}.text());
  };
  co_await alongside(alongside(send_all(), stay_connected(client, std::move(receiver), *agent)), say_if_slow());
}

}  // namespace muster::detached
