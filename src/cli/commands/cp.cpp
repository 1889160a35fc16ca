#include <filesystem>

#include "cli/commands/commands.hpp"
#include "cli/common/place.hpp"
#include "runtime/semaphore.hpp"
#include "runtime/worker.hpp"
#include "session/files/courier.hpp"
#include "session/files/fetch.hpp"
#include "session/files/transfer.hpp"

namespace muster::cli {
namespace {
namespace fs = std::filesystem;

struct Options {
  std::vector<std::string> paths;
  Place place;
};

/// Splits `SESSION[/REPLICA]:PATH`. A path that starts with . or / is local whatever it holds.
std::optional<std::pair<std::string, std::string>> split_remote(const std::string& text) {
  const std::size_t colon = text.find(':');
  if (colon == std::string::npos || text.starts_with('/') || text.starts_with('.')) return std::nullopt;
  return std::pair(text.substr(0, colon), colon + 1 == text.size() ? "." : text.substr(colon + 1));
}

Task<> copy_in(Replicas replicas, std::string local, std::string remote) {
  const Package package = co_await run_blocking([local] { return pack(local); });
  Courier courier;
  Semaphore uploads(transfers_at_once);
  std::size_t unfinished = replicas.size();
  Notifier changed;
  const auto serve = [&](ReplicaAccess& replica) -> Task<> {
    const Semaphore::Permit permit = co_await uploads.acquire();
    co_await replica.visit([&](std::shared_ptr<AgentClient> agent) -> Task<> {
      try {
        co_await courier.send(agent, package, remote, {last_step(local)});
      } catch (const Error& error) {
        throw Error(replica.name + ": " + error.what());
      }
      // The first few stay to pass the files on, and the rest make room for those that wait for their turn.
      const bool stays = replicas.size() - unfinished-- < transfers_at_once / 2;
      changed.notify();
      co_await changed.until([&] { return !stays || unfinished == 0; });
      co_await courier.withdraw(*agent);
    });
  };
  co_await with_scope([&](Scope& scope) -> Task<> {
    for (const std::unique_ptr<ReplicaAccess>& replica : replicas) scope.spawn(serve(*replica));
    co_return;
  });
}

Task<> copy_out(Context& context, AgentClient& replica, std::string remote, std::string local) {
  const std::string name = last_step(remote);
  if (name.empty() || name == "..") throw InputError("name the file or folder to copy, instead of " + remote);
  const std::string folder = remote.substr(0, remote.rfind(name));
  const std::vector<Wanted> wanted{{folder.starts_with('/') ? folder : "./" + folder, name, false}};
  const std::vector<Found> found = (co_await find_in(replica, wanted)).at(0);
  if (found.empty()) throw NotFound(remote + " does not exist");
  if (found.front().real_path.empty()) throw NotFound(remote + " is a link that leads nowhere");
  if (std::error_code absent; local.ends_with('/') || fs::is_directory(local, absent)) local += "/" + name;
  // A link that the user has named is followed wherever it leads, and those below it only within it.
  Fetcher fetcher(replica, {found.front().real_path}, context.notice());
  co_await fetcher.fetch({{found.front(), local}});
}

Task<int> copy(Context& context, const Options& options) {
  const std::vector<std::string>& paths = options.paths;
  const auto from = split_remote(paths.at(0));
  const auto to = split_remote(paths.at(1));
  if (from.has_value() == to.has_value())
    throw InputError("exactly one of the two paths must be SESSION[/REPLICA]:PATH");
  if (std::error_code absent; to && !fs::exists(paths[0], absent)) throw InputError(paths[0] + " does not exist");
  const std::unique_ptr<Jobs> jobs = co_await open_jobs(context, options.place);
  if (to) co_await copy_in(co_await find_replicas(*jobs, to->first), paths[0], to->second);
  if (!from) co_return 0;
  const Replicas replicas = co_await find_replicas(*jobs, from->first);
  co_await replicas.front()->visit(
      [&](std::shared_ptr<AgentClient> agent) { return copy_out(context, *agent, from->second, paths[1]); });
  co_return 0;
}

}  // namespace

void add_cp(Command& muster) {
  Command& command = muster.add_command(
      "cp", "Copy a file or folder to or from replicas",
      {"muster cp data.csv demo/worker:/tmp/    # to every worker", "muster cp demo/worker-0:/tmp/out results"});
  Options& options = command.runs(copy);
  command.add("paths", options.paths, "From and to; one of them is SESSION[/REPLICA]:PATH").required().count(2);
  add_place_flags(command, options.place);
  add_exec_via_flag(command, options.place);
}

}  // namespace muster::cli
