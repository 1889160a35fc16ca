#include "cli/settings.hpp"

#include <filesystem>

#include "cli/commands.hpp"
#include "runtime/worker.hpp"

namespace muster::cli {

Task<CoordinatorImage> coordinator_image(const Arguments& arguments) {
  const std::string folder = environment_value("XDG_CONFIG_HOME");
  const std::string file =
      (folder.starts_with('/') ? folder : environment_value("HOME") + "/.config") + "/muster/settings.yaml";
  CoordinatorImage found;
  if (co_await run_blocking([file] {
        std::error_code absent;
        return std::filesystem::exists(file, absent);
      })) {
    const Node document = parse_document(co_await read_input(file), file);
    Labels origins;
    const Cursor root(document, file, origins);
    root.allow({"coordinator_image", "coordinator_pull_secrets"});
    found = {root["coordinator_image"].text_or(""), root["coordinator_pull_secrets"].texts()};
  }
  for (const std::string& image : {environment_value("MUSTER_COORDINATOR_IMAGE"), arguments.coordinator.image}) {
    if (!image.empty()) found.image = image;
  }
  if (!arguments.coordinator.pull_secrets.empty()) found.pull_secrets = arguments.coordinator.pull_secrets;
  co_return found;
}

}  // namespace muster::cli
