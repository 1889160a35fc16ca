#include <fmt/core.h>

#include <filesystem>

#include "cli/commands/logs.hpp"
#include "cli/common/sessions.hpp"
#include "jobs/detached/background.hpp"
#include "runtime/worker.hpp"

namespace muster::cli {
namespace {

Task<DetachOptions> options_for(SessionFlags flags, DetachFlags detach) {
  if (flags.lifeline) throw InputError("--lifeline is for a session that is not detached");
  if (flags.forward)
    throw InputError("--forward is for a session that is not detached; `muster forward` reaches one that is");
  if (flags.place.local && !detach.given.store.empty())
    throw InputError("--store needs a cluster; on this machine, `collect` copies the results to their folders");
  if (!flags.place.local) detach.given.coordinator = co_await coordinator_image(detach.given.coordinator);
  co_return detach.given;
}

std::string what_is_kept(const Keeping& keeping, const std::string& fetch) {
  if (keeping.is_stored()) {
    return fmt::format("its results and its log go onto the claim {}, in {}; after its end, `{}` copies them",
                       keeping.store.claim, keeping.store.path, fetch);
  }
  return fmt::format("after its end, its results and its log wait for {} for `{}`", format_duration(keeping.time),
                     fetch);
}

}  // namespace

void add_coordinator_image_flags(Command& command, CoordinatorImage& image) {
  command.add("--coordinator-image", image.image,
              "An image whose entrypoint is muster, for detached coordinators; the job's own unless given");
  command.add("--coordinator-pull-secret", image.pull_secrets, "A Secret for pulling it").form("NAME");
}

void add_detach_flags(Command& command, DetachFlags& flags) {
  command.topic("Detaching");
  command.add("-d,--detach", flags.detach,
              "Run the coordinator in a pod, so that this machine can go; with --local, in the background");
  command.add("--keep-results", flags.given.keep_results,
              "How long the results and the whole log wait for `muster fetch`; 24h for a job that collects");
  command.add("--store", flags.given.store, "Put the results and the whole log onto this claim instead")
      .form("CLAIM")
      .excludes("--keep-results");
  add_coordinator_image_flags(command, flags.given.coordinator);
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

void refuse_keeping(const DetachFlags& detach, const std::string& advice) {
  if (detach.given.keep_results || !detach.given.store.empty())
    throw InputError("--keep-results and --store are for a detached session; " + advice);
}

Task<> check_detaching(SessionFlags flags, DetachFlags detach, Order order) {
  const DetachOptions options = co_await options_for(flags, std::move(detach));
  if (!flags.place.local) co_await describe_coordinator(std::move(order), options);
}

void print_submitted(Console& console, const LogView& view, const std::string& name,
                     const std::string& namespace_name) {
  print_structured(console, view.format,
                   json_object({{"type", "submitted"}, {"name", name}, {"namespace", namespace_name}}));
}

Task<int> run_detached(Context& context, SessionFlags flags, DetachFlags detach, Order order, bool follow) {
  const DetachOptions options = co_await options_for(flags, detach);
  const bool is_local = flags.place.local;
  if (flags.dry_run) {
    const std::vector<JsonObject> objects =
        is_local ? std::vector<JsonObject>() : co_await describe_coordinator(order, options);
    co_await print_manifests(context.console, Coordinator(order.plan, order.options));
    for (const JsonObject& object : objects) context.console.print("---\n" + to_yaml(object));
    co_return 0;
  }
  if (follow) std::ignore = flags.view.filter();  // A pattern that is not valid is refused before the job is made.
  const std::string name = order.plan.name;
  if (!order.options.namespace_name.empty()) flags.place.cluster.namespace_name = order.options.namespace_name;
  const std::string job = name + place_of(flags.place);
  const Destination destination = co_await destination_for(context, order.options, false)("");
  Keeping keeping;
  if (is_local) {
    co_await detached::start_in_background(std::move(order));
  } else {
    keeping = co_await muster::detach(*destination.client, std::move(order), options, context.notice());
  }
  print_submitted(context.console, flags.view, name, destination.namespace_name);
  context.console.say(
      fmt::format("{0} runs detached; `muster logs {1} -f` follows it, and `muster delete {1}` ends it{2}", name, job,
                  keeping.keeps() && !keeping.is_stored() ? " and discards its results" : ""));
  if (keeping.keeps()) context.console.say(what_is_kept(keeping, "muster fetch " + job));
  if (!follow) co_return 0;
  co_return co_await show_logs(context, {.name = name, .place = flags.place, .view = flags.view, .follow = true});
}

}  // namespace muster::cli
