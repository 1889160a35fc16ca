#include <fmt/core.h>

#include <filesystem>

#include "cli/commands/logs.hpp"
#include "cli/common/sessions.hpp"
#include "runtime/worker.hpp"

namespace muster::cli {

void add_coordinator_image_flags(Command& command, CoordinatorImage& image) {
  command.add("--coordinator-image", image.image, "An image whose entrypoint is muster, for detached coordinators");
  command.add("--coordinator-pull-secret", image.pull_secrets, "A Secret for pulling it").form("NAME");
}

void add_detach_flags(Command& command, DetachFlags& flags) {
  command.topic("Detaching");
  command.add("-d,--detach", flags.detach, "Run the coordinator in a pod, so that this machine can go");
  add_coordinator_image_flags(command, flags.image);
  command.add("--record-ttl", flags.record_ttl,
              "How long the cluster keeps the finished job's record; 7d unless given, 0 for none");
}

Task<CoordinatorImage> coordinator_image(CoordinatorImage from_flags) {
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
  for (const std::string& image : {environment_value("MUSTER_COORDINATOR_IMAGE"), from_flags.image}) {
    if (!image.empty()) found.image = image;
  }
  if (!from_flags.pull_secrets.empty()) found.pull_secrets = from_flags.pull_secrets;
  co_return found;
}

Task<CoordinatorImage> image_for_detaching(SessionFlags flags, DetachFlags detach) {
  if (flags.place.local) throw InputError("--detach needs a cluster; on this machine, use nohup or a service manager");
  if (flags.place.execs_via_kubectl() || flags.lifeline)
    throw InputError("--exec-via and --lifeline are for a coordinator on this machine");
  const CoordinatorImage image = co_await coordinator_image(detach.image);
  if (image.image.empty())
    throw InputError(fmt::format("a detached coordinator needs an image with muster: {}", how_to_name_an_image));
  co_return image;
}

void print_submitted(Console& console, const LogView& view, const std::string& name,
                     const std::string& namespace_name) {
  print_structured(console, view.format,
                   json_object({{"type", "submitted"}, {"name", name}, {"namespace", namespace_name}}));
}

Task<int> run_detached(Context& context, SessionFlags flags, DetachFlags detach, Order order, bool follow) {
  const CoordinatorImage image = co_await image_for_detaching(flags, detach);
  if (flags.dry_run) {
    const std::vector<JsonObject> objects = co_await describe_coordinator(order, image);
    context.console.print(Coordinator(order.plan, order.options).dry_run());
    for (const JsonObject& object : objects) context.console.print("---\n" + to_yaml(object));
    co_return 0;
  }
  const std::string name = order.plan.name;
  const Destination destination = co_await destination_for(context, order.options, false)("");
  co_await submit({name, order.plan.type, destination, order}, image, context.notice());
  print_submitted(context.console, flags.view, name, destination.namespace_name);
  context.console.say(
      fmt::format("{0} runs detached; `muster logs {0} -f` follows it, and `muster delete {0}` ends it", name));
  if (!follow) co_return 0;
  flags.place.cluster.namespace_name = destination.namespace_name;
  co_return co_await show_logs(context, {.name = name, .place = flags.place, .view = flags.view, .follow = true});
}

}  // namespace muster::cli
