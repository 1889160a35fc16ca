#include <fmt/core.h>

#include <filesystem>

#include "cli/commands/commands.hpp"
#include "cli/common/place.hpp"

namespace muster::cli {
namespace {

struct Options {
  std::string name;
  std::string to = ".";
  Place place;
};

Task<int> fetch(Context& context, const Options& options) {
  const std::string name = session_name(options.name);
  if (options.to.empty()) throw InputError("--to needs a folder");
  const std::unique_ptr<Jobs> jobs = co_await open_jobs(context, options.place);
  const JobStatus job = co_await jobs->fetch(name, options.to);
  if (job.phase != Phase::succeeded) context.console.say(fmt::format("{} did not succeed: {}", name, job.reason));
  const std::vector<std::string> wanted = job.results.value_or(KeptResults()).folders;
  std::vector<std::string> folders;
  for (const std::string& folder : wanted) {
    const std::filesystem::path path = (std::filesystem::path(options.to) / folder).lexically_normal();
    if (std::error_code absent; std::filesystem::exists(path, absent)) folders.push_back(path);
  }
  if (!wanted.empty())
    context.console.say(folders.empty() ? name + " has made nothing that `collect` names; its log has the paths"
                                        : "the results are in " + join(folders, ", "));
  context.console.say(fmt::format("the whole log of {} is saved on this machine, and `muster logs` prints it", name));
  co_return 0;
}

}  // namespace

void add_fetch(Command& muster) {
  Command& command = muster.add_command("fetch", "Copy the results and the whole log of a detached job that has ended",
                                        {"muster fetch train", "muster fetch train --to runs/7"});
  Options& options = command.runs(fetch);
  command.add("name", options.name, "The job or session").required();
  command.add("--to", options.to, "The folder that gets the results' folders; the current one unless given")
      .form("FOLDER");
  add_place_flags(command, options.place);
  add_exec_via_flag(command, options.place);
}

}  // namespace muster::cli
