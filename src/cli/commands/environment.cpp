#include "cli/commands/commands.hpp"
#include "cli/common/io.hpp"
#include "cli/common/place.hpp"
#include "cli/terminal/table.hpp"
#include "jobs/notebooks/environments.hpp"

namespace muster::cli {
namespace {

struct Options {
  /// Only `create` sets more than its name.
  StoredEnvironment given;
  std::string file;
  bool update = false;
  bool dry_run = false;
  std::string format;
  Place place;
};

Task<int> create(Context& context, const Options& options) {
  const std::string file = options.file.empty() ? "the flags" : input_name(options.file);
  StoredEnvironment environment =
      read_environment_file(options.file.empty() ? to_node(to_json(options.given), 0)
                                                 : parse_document(co_await read_input(options.file), file),
                            file);
  if (!options.file.empty() && !options.given.name.empty()) environment.name = options.given.name;
  const JsonObject object = environment_object(environment);
  if (options.dry_run) {
    context.console.print(to_yaml(object));
    co_return 0;
  }
  const std::unique_ptr<kube::Client> client = co_await open_client(context, options.place);
  co_await store_environment(*client, environment, options.update);
  co_return 0;
}

Task<int> list(Context& context, const Options& options) {
  const std::unique_ptr<kube::Client> client = co_await open_client(context, options.place);
  std::vector<Row> rows{{"NAME", "IMAGE", "PACKAGES"}};
  JsonArray all;
  for (StoredEnvironment& each : co_await list_environments(*client)) {
    all.emplace_back(to_json(each));
    each.conda.insert(each.conda.end(), each.pip.begin(), each.pip.end());
    rows.push_back({each.name, each.image, join(each.conda, " ")});
  }
  if (!print_structured(context.console, options.format, all))
    all.empty() ? context.console.say("no environments") : context.console.print(format_table(rows));
  co_return 0;
}

Task<int> show(Context& context, const Options& options) {
  const std::unique_ptr<kube::Client> client = co_await open_client(context, options.place);
  const Json found = to_json(co_await get_environment(*client, options.given.name));
  if (!print_structured(context.console, options.format, found)) context.console.print(to_yaml(found));
  co_return 0;
}

Task<int> remove_one(Context& context, const Options& options) {
  const std::unique_ptr<kube::Client> client = co_await open_client(context, options.place);
  co_await remove_environment(*client, options.given.name);
  co_return 0;
}

void add_create_flags(Command& command, Options& options) {
  StoredEnvironment& given = options.given;
  command.add("name", given.name, "Its name");
  command.add("--file", options.file, "Submarine's environment spec");
  for (Flag flag : {command.add("--image", given.image, "The image"),
                    command.add("--pip", given.pip, "A package for pip").form("PACKAGE"),
                    command.add("--conda", given.conda, "A package for conda").form("PACKAGE"),
                    command.add("--channel", given.channels, "A channel for conda").form("CHANNEL"),
                    command.add("--description", given.description, "What it is for")}) {
    flag.excludes("--file");
  }
  command.add("--update", options.update, "Replace one of this name");
  command.add("--dry-run", options.dry_run, "Print the manifest, and create nothing");
}

}  // namespace

void add_environment(Command& muster) {
  Command& environment =
      muster.add_command("environment", "Store names for an image and its packages",
                         {"muster environment create vision --image jupyter/base-notebook --pip torch --pip pillow",
                          "muster environment list"});
  for (const auto& [verb, summary, function] :
       {std::tuple<std::string, const char*, decltype(&create)>{"create", "Store one", create},
        {"list", "List them", list},
        {"get", "Show one", show},
        {"delete", "Remove one", remove_one}}) {
    Command& command = environment.add_command(verb, summary);
    Options& options = command.runs(function);
    if (verb == "create") add_create_flags(command, options);
    if (verb == "get" || verb == "delete") command.add("name", options.given.name, "Its name").required();
    add_output_flag(command, options.format, {"json", "yaml", "wide", "name"});
    add_cluster_flags(command, options.place);
  }
}

}  // namespace muster::cli
