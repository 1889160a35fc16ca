#include "cli/commands/commands.hpp"
#include "cli/common/place.hpp"

namespace muster::cli {
namespace {

struct Options {
  std::vector<std::string> names;
  Place place;
};

Task<int> delete_jobs(Context& context, const Options& options) {
  for (const std::string& name : options.names) session_name(name);
  const std::unique_ptr<Jobs> jobs = co_await open_jobs(context, options.place);
  int status = 0;
  for (const std::string& name : options.names) {
    try {
      const Removed removed = co_await jobs->remove(name);
      context.console.say(removed == Removed::all
                              ? name + " is gone"
                              : "the idle replicas of " + name +
                                    " are gone; its earlier runs stay listed until you delete it once more");
    } catch (const NotFound& error) {
      context.console.say(error.what());
      status = 1;
    }
  }
  co_return status;
}

}  // namespace

void add_delete(Command& muster) {
  Command& command = muster.add_command("delete", "Stop and remove jobs and sessions, and wait until they are gone",
                                        {"muster delete demo"});
  Options& options = command.runs(delete_jobs);
  command.add("name", options.names, "The jobs or sessions").required();
  add_type_flag(command, options.place);
  add_place_flags(command, options.place);
}

}  // namespace muster::cli
