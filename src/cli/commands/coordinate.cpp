// The hidden command that a detached coordinator runs, in its pod or in the background.

#include "cli/commands/commands.hpp"
#include "cli/common/sessions.hpp"
#include "jobs/detached/background.hpp"
#include "jobs/detached/coordinator_pod.hpp"
#include "jobs/detached/layout.hpp"
#include "jobs/detached/pod_driver.hpp"
#include "runtime/worker.hpp"

namespace muster::cli {
namespace {

struct Options {
  SessionFlags session;
  bool has_kit = false;
};

Task<int> in_background(Context& context, SessionFlags flags) {
  detached::BackgroundDriver driver;
  Order order = decode_order(co_await read_input("-"));
  order.options.local = true;
  flags.view.muted = {"*"};  // Nobody reads its stdout.
  co_return co_await run_attached(context, flags, std::move(order.plan), order.options, &driver);
}

Task<int> coordinate(Context& context, const Options& options) {
  if (options.session.place.local) co_return co_await in_background(context, options.session);
  auto [order, folders] = co_await run_blocking([has_kit = options.has_kit] {
    Order read =
        read_order(has_kit ? detached::kit_folder : detached::secret_folder, default_state_folder() + "/files");
    std::vector<std::string> to_fill = detached::PodDriver::furnish_pod(read);
    return std::pair(std::move(read), std::move(to_fill));
  });
  kube::Client client(co_await read_kubeconfig({}), context.notice(), Duration::max());
  detached::PodDriver driver(client, order, std::move(folders), options.has_kit, context.notice());
  // An order from a client of the first release has no key, and its session no successor.
  Succession succession{.custody = {order.state_key},
                        .charter = encode_charter({order.options, order.record, "", true}),
                        .was_detached = true,
                        .replacements = detached::pod_name(order.plan.name) + "-"};
  co_return co_await run_attached(context, options.session, std::move(order.plan), order.options, &driver,
                                  std::move(succession));
}

}  // namespace

void add_coordinate(Command& muster) {
  Command& command = muster.add_command("coordinate", "");
  Options& options = command.runs(coordinate);
  command.passes_on_status = true;
  command.add("--local", options.session.place.local, "The order comes on stdin");
  command.add("--kit", options.has_kit, "The order is in a kit, and not in a Secret");
  add_output_flag(command, options.session.view.format, {"text", "json"});
}

}  // namespace muster::cli
