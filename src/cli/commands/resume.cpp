#include "cli/commands/commands.hpp"
#include "cli/common/place.hpp"

namespace muster::cli {
namespace {

struct Options {
  std::string name;
  Place place;
};

Task<int> resume(Context& context, const Options& options) {
  const std::string name = session_name(options.name);
  const std::unique_ptr<Jobs> jobs = co_await open_jobs(context, options.place);
  co_await jobs->control(name, {"POST", "/v1/resume"},
                         [](http::MessageReader& reply) -> Task<> { co_await control::read_reply(reply); });
  context.console.say(name + " is starting");
  co_return 0;
}

}  // namespace

void add_resume(Command& muster) {
  Command& command = muster.add_command("resume", "Start a session that is suspended", {"muster resume train"});
  Options& options = command.runs(resume);
  command.add("name", options.name, "The session").required();
  add_place_flags(command, options.place);
  add_exec_via_flag(command, options.place);
}

}  // namespace muster::cli
