#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

#include "cli/commands/commands.hpp"
#include "cli/common/sessions.hpp"
#include "jobs/adoption/adopt.hpp"

namespace muster::cli {
namespace {

struct Options {
  std::string name;
  bool force = false;
  SessionFlags session;
};

/// Makes the paths of kubeconfigs hold after a change of folder.
void pin_kubeconfigs(kube::ConfigChoice& choice) {
  if (!choice.kubeconfig.empty()) choice.kubeconfig = std::filesystem::absolute(choice.kubeconfig);
  std::vector<std::string> paths = split(environment_value("KUBECONFIG"), ':');
  for (std::string& path : paths) path = path.empty() ? path : std::filesystem::absolute(path).string();
  if (!paths.empty()) ::setenv("KUBECONFIG", join(paths, ":").c_str(), 1);
}

Task<int> attach(Context& context, const Options& options) {
  const std::string name = session_name(options.name);
  Place place = options.session.place;
  if (place.local) {
    throw InputError(
        fmt::format("a session on this machine ends with its coordinator, so there is none to adopt; `muster logs "
                    "--local {} -f` follows one that runs",
                    name));
  }
  std::ignore = options.session.view.filter();  // A pattern that is not valid is refused before the session is adopted.
  pin_kubeconfigs(place.cluster);
  const std::unique_ptr<kube::Client> client = co_await open_client(context, place);
  Adoptee adoptee =
      co_await find_adoptee(*client, name, {default_state_folder(), place.execs_via_kubectl(), options.force});

  SessionOptions session = adoptee.charter.options;
  session.kubeconfig = place.cluster.kubeconfig;
  session.context = place.cluster.context;
  session.namespace_name = client->namespace_name();
  session.exec_via_kubectl = place.execs_via_kubectl();
  session.state_folder = default_state_folder();
  // The plan's files and results are where they were for the predecessor, if this machine has that folder.
  if (::chdir(adoptee.charter.folder.c_str()) != 0)
    context.console.say(
        fmt::format("the session was started in {}, which is not here, so its paths now begin in this folder",
                    adoptee.charter.folder));
  AdoptingDriver driver(*client, adoptee, context.notice());
  co_return co_await run_attached(context, options.session, std::move(adoptee.plan), session, &driver,
                                  std::move(adoptee.succession));
}

}  // namespace

void add_attach(Command& muster) {
  Command& command =
      muster.add_command("attach", "Adopt a session whose coordinator is gone, and run it in the foreground",
                         {"muster attach demo", "muster attach demo --force"});
  Options& options = command.runs(attach);
  command.passes_on_status = true;
  command.add("name", options.name, "The job or session").required();
  command.add("--force", options.force, "Adopt it even if its coordinator is alive, which then exits");
  add_place_flags(command, options.session.place);
  add_exec_via_flag(command, options.session.place);
  add_log_view_flags(command, options.session.view);
}

}  // namespace muster::cli
