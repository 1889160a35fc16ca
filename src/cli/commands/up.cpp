#include <fmt/core.h>

#include "cli/commands/commands.hpp"
#include "cli/common/sessions.hpp"

namespace muster::cli {
namespace {

struct Options {
  std::string file;
  std::string name;
  std::string queue;
  SessionFlags session;
  DetachFlags detach;
  RecoveryFlags recovery;
};

Order read_session_file(const std::string& text, const Options& options) {
  const std::string file = input_name(options.file);
  try {
    return order_for(parse_document(text, file), file,
                     {.session = options.session.options(),
                      .name = options.name,
                      .record_ttl = options.detach.record_ttl,
                      .in_place = options.recovery.in_place,
                      .stall = options.recovery.stall,
                      .queue = options.queue});
  } catch (const InputError&) {
    const std::vector<Node> documents = parse_documents(text, file);
    if (documents.empty() || is_session_file(documents.front()) || !documents.front()["roles"].is_null()) throw;
    const std::string& kind = documents.front()["kind"].text;
    throw InputError(fmt::format("{} is {}, not a session file; run it with {}", file,
                                 kind.empty() ? "a job's spec" : "a manifest of the kind " + kind,
                                 advised_command("submit " + options.file + " -f", options.session.place.local)));
  }
}

Task<int> up(Context& context, const Options& options) {
  refuse_script(options.file, options.session.place.local);
  Order order = read_session_file(co_await read_input(options.file), options);
  if (options.detach.detach)
    co_return co_await run_detached(context, options.session, options.detach, std::move(order));
  refuse_keeping(options.detach, "add --detach");
  co_return co_await run_attached(context, options.session, std::move(order.plan), order.options, nullptr,
                                  first_succession(order.options));
}

}  // namespace

void add_up(Command& muster) {
  Command& command =
      muster.add_command("up", "Run a session file in the foreground",
                         {"muster up --local session.yaml", "muster up session.yaml -n team --keep-on-failure 10m",
                          "muster up session.yaml --dry-run"});
  Options& options = command.runs(up);
  command.passes_on_status = true;
  command.add("file", options.file, "The session file, or - for stdin").required();
  command.add("--name", options.name, "The session's name, instead of the file's");
  add_queue_flag(command, options.queue);
  add_timeout_flag(command, options.session.given.timeout);
  add_recovery_flags(command, options.recovery);
  add_dry_run_flag(command, options.session.dry_run);
  add_session_flags(command, options.session);
  add_forward_flag(command, options.session);
  add_detach_flags(command, options.detach);
}

}  // namespace muster::cli
