#include "drivers/graphscope/installation.hpp"

#include <unistd.h>

#include <filesystem>
#include <sstream>

#include "process/local_launcher.hpp"
#include "runtime/file.hpp"
#include "runtime/text.hpp"
#include "runtime/worker.hpp"

namespace muster::graphscope {
namespace {

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

std::string first_that_has(const std::vector<std::string>& folders, const std::string& file) {
  for (const std::string& folder : folders) {
    if (!folder.empty() && exists((folder + "/").append(file))) return folder;
  }
  return "";
}

/// In a pod, the resolver searches `svc.<domain>`.
std::string cluster_domain() {
  std::istringstream words(exists("/etc/resolv.conf") ? read_file("/etc/resolv.conf") : "");
  for (std::string word; words >> word;) {
    if (word.starts_with("svc.")) return word.substr(4);
  }
  return "cluster.local";
}

Installation look_around(std::string home, const std::string& packages) {
  if (home.empty())
    home = first_that_has({packages + "/graphscope.runtime", "/opt/graphscope", "/usr/local"}, "bin/grape_engine");
  Installation found{.home = home.empty() ? "/opt/graphscope" : std::filesystem::absolute(home).string(),
                     .cluster_domain = cluster_domain()};
  found.mpi_prefix =
      first_that_has({environment_value("OPAL_PREFIX"), "/opt/openmpi", found.home + "/openmpi"}, "bin/mpirun");
  const std::string zetcd_folder =
      first_that_has(split(environment_value("PATH") + ":" + found.home + "/bin", ':'), "zetcd");
  if (!zetcd_folder.empty()) found.zetcd = zetcd_folder + "/zetcd";
  if (const std::string root = environment_value("GRAPHSCOPE_RUNTIME"); !root.empty())
    found.workspace_root = std::filesystem::absolute(root);
  found.threads_per_worker = static_cast<int>(parse_integer(environment_value("THREADS_PER_WORKER")).value_or(2));
  if (environment_value("PARALLEL_INTERACTIVE_EXECUTOR_ON_VINEYARD") == "ON")
    throw InputError("PARALLEL_INTERACTIVE_EXECUTOR_ON_VINEYARD=ON is not supported; unset it");
  return found;
}

}  // namespace

Task<Installation> find_installation(std::string home, std::string python) {
  if (home.empty()) home = environment_value("GRAPHSCOPE_HOME");
  std::string packages;
  if (home.empty()) {
    LocalLauncher here;
    const Captured found = co_await capture(
        here, {.argv = {python, "-c", "import importlib.util as u; print(u.find_spec('gscoordinator').origin)"}});
    if (found.exit.ok()) packages = std::filesystem::path(trim(found.out)).parent_path().parent_path();
  }
  co_return co_await run_blocking([home, packages] { return look_around(home, packages); });
}

}  // namespace muster::graphscope
