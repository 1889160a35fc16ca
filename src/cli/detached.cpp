// Both ends of a detached session.

#include <fmt/core.h>

#include "cli/attached.hpp"
#include "cli/settings.hpp"
#include "jobs/records.hpp"
#include "runtime/worker.hpp"

namespace muster::cli {

Task<int> run_detached(Context& context, Order order) {
  Arguments& arguments = context.arguments;
  if (order.options.local)
    throw InputError("--detach needs a cluster; on this machine, use nohup or a service manager");
  if (order.options.exec_via_kubectl || arguments.lifeline)
    throw InputError("--exec-via and --lifeline are for a coordinator on this machine");
  const CoordinatorImage image = co_await coordinator_image(arguments);
  if (image.image.empty())
    throw InputError(fmt::format("a detached coordinator needs an image with muster: {}", how_to_name_an_image));
  const std::string name = order.plan.name;
  if (arguments.dry_run) {
    const std::vector<JsonObject> objects = co_await describe_coordinator(order, image);
    context.console.print(Coordinator(order.plan, order.options).dry_run());
    for (const JsonObject& object : objects) context.console.print("---\n" + to_yaml(object));
    co_return 0;
  }
  const std::unique_ptr<kube::Client> client = co_await context.open_client(order.options, "");
  co_await detach(*client, order, image, context.notice());
  if (arguments.output == "json")
    context.console.print(
        to_json_text(json_object({{"type", "submitted"}, {"name", name}, {"namespace", client->namespace_name()}})) +
        "\n");
  context.console.say(
      fmt::format("{0} runs detached; `muster logs {0} -f` follows it, and `muster delete {0}` ends it", name));
  if (!arguments.follow) co_return 0;
  arguments.subject = name;
  arguments.session = order.options;
  co_return co_await logs(context);
}

Task<int> coordinate(Context& context) {
  Order order = co_await run_blocking([] { return read_order(order_folder, default_state_folder() + "/files"); });
  kube::Client client(co_await load_config(order.options), context.notice(), Duration::max());
  RecordingDriver driver(client, {order.spec, order.record_ttl, context.notice()});
  co_return co_await run_attached(context, std::move(order.plan), order.options, &driver);
}

}  // namespace muster::cli
