#include <fmt/core.h>

#include "cli/commands/commands.hpp"
#include "cli/commands/get.hpp"
#include "cli/commands/list.hpp"
#include "cli/common/submitting.hpp"
#include "jobs/notebooks/notebooks.hpp"

namespace muster::cli {
namespace {

struct CreateOptions {
  std::string file;
  std::string image;
  std::string environment;
  std::string owner;
  std::string cpu;
  std::string memory;
  std::string gpus;
  std::vector<std::string> env;
  bool no_wait = false;
  NotebookOptions notebook;
  JobFlags job{.via = "auto"};
};

/// The options of `token`, `start`, `stop` and `delete`.
struct Options {
  std::string name;
  Place place{.type = notebook_type};
  std::string format;
  bool no_wait = false;
  Duration timeout = SessionOptions().timeout;
  bool delete_workspace = false;
};

/// The flags as Submarine's spec.
Node spec_from_flags(const CreateOptions& flags) {
  if (flags.image.empty() && flags.environment.empty()) throw InputError("give --image or --environment");
  JsonObject env;
  for (const std::string& entry : flags.env) {
    if (!contains(entry, "=")) throw InputError("--env takes NAME=VALUE, not \"" + entry + "\"");
    env[entry.substr(0, entry.find('='))] = entry.substr(entry.find('=') + 1);
  }
  std::vector<std::string> resources;
  for (const auto& [key, amount] : {std::pair{"cpu=", flags.cpu}, {"memory=", flags.memory}, {"gpu=", flags.gpus}}) {
    if (!amount.empty()) resources.push_back(key + amount);
  }
  return to_node(JsonObject{{"meta", json_object({{"name", flags.job.name}, {"ownerId", flags.owner}})},
                            {"environment", json_object({{"name", flags.environment}, {"image", flags.image}})},
                            {"spec", JsonObject{{"envVars", env}, {"resources", join(resources, ",")}}}},
                 0);
}

Task<int> create(Context& context, const CreateOptions& options) {
  const std::string file = options.file.empty() ? "the flags" : input_name(options.file);
  const Node document =
      options.file.empty() ? spec_from_flags(options) : parse_document(co_await read_input(options.file), file);
  if (!is_notebook(document)) throw InputError(file + " is neither a Notebook nor Submarine's spec for one");
  SubmitOptions made = options.job.options();
  made.notebook = options.notebook;
  if (options.file.empty()) made.name.clear();
  Submission submission = co_await prepare(document, file, made, destination_for(context, made.session, made.dry_run));
  co_return co_await carry_out(context, options.job, std::move(submission), {.follow = !options.no_wait});
}

Task<int> print_token(Context& context, const Options& options) {
  const std::string name = session_name(options.name);
  const std::unique_ptr<kube::Client> client = co_await open_client(context, options.place);
  context.console.print(printable(co_await notebook_token(*client, name)) + "\n");
  co_return 0;
}

template <Phase Wanted>
Task<int> bring_to(Context& context, const Options& options) {
  const std::string name = session_name(options.name);
  const std::unique_ptr<kube::Client> client = co_await open_client(context, options.place);
  const std::unique_ptr<ClusterJob> job = co_await set_notebook_running(*client, name, Wanted == Phase::running);
  if (!options.no_wait) co_await await_notebook_and_tell(context, *job, Wanted, options.timeout, options.format);
  co_return 0;
}

Task<int> remove_notebook(Context& context, const Options& options) {
  const std::string name = session_name(options.name);
  const std::unique_ptr<kube::Client> client = co_await open_client(context, options.place);
  bool found = true;
  try {
    co_await (co_await open_jobs(context, options.place))->remove(name);
  } catch (const NotFound&) {
    found = false;
  }
  const NotebookRemains removed = co_await remove_notebook_remains(*client, name, options.delete_workspace);
  if (!removed.any && !found)
    throw NotFound(
        fmt::format("there is no notebook named \"{}\" in the namespace {}", name, client->namespace_name()));
  const char* const otherwise = options.delete_workspace
                                    ? "; no workspace was deleted, since muster had made none for it"
                                    : "; a workspace stays until --delete-workspace is given";
  context.console.say(name + " is gone" + (removed.workspace ? ", with its workspace" : otherwise));
  co_return 0;
}

void add_last_flags(Command& command, std::string& format, Place& place) {
  add_output_flag(command, format, {"json", "yaml", "wide", "name"});
  add_cluster_flags(command, place);
}

void add_waiting_flags(Command& command, bool& no_wait, Duration& timeout) {
  command.add("--no-wait", no_wait, "Return at once");
  add_timeout_flag(command, timeout);
}

void add_create(Command& notebook) {
  Command& command = notebook.add_command("create", "Create one with its route, and wait until it runs");
  CreateOptions& options = command.runs(create);
  SessionFlags& session = options.job.session;
  command.add("name", options.job.name, "Its name");
  command.add("--file", options.file, "A Notebook manifest or Submarine's spec");
  for (Flag flag :
       {command.add("--image", options.image, "An image with Jupyter"),
        command.add("--environment", options.environment, "A stored environment"),
        command.add("--owner", options.owner, "Whose it is"), command.add("--cpu", options.cpu, "Such as 2 or 500m"),
        command.add("--memory", options.memory, "Such as 4Gi"), command.add("--gpus", options.gpus, "How many"),
        command.add("-e,--env", options.env, "A variable").form("NAME=VALUE")}) {
    flag.excludes("--file");
  }
  command.topic("Creating it");
  command.add("--via", options.job.via, "Kubeflow's Notebook if it is served, and else a StatefulSet, unless given")
      .one_of({"auto", "operator", "statefulset"});
  add_waiting_flags(command, options.no_wait, session.given.timeout);
  add_dry_run_flag(command, session.dry_run);
  add_last_flags(command, session.view.format, session.place);
  add_notebook_flags(command, options.notebook);
}

}  // namespace

void add_notebook(Command& muster) {
  Command& notebook = muster.add_command("notebook", "Create, list, stop, start and delete Jupyter servers",
                                         {"muster notebook create mine --image jupyter/base-notebook --owner data-team",
                                          "muster notebook token mine", "muster notebook list --owner data-team"});
  add_create(notebook);

  Command& list = notebook.add_command("list", "List them");
  ListOptions& listing = list.runs(list_jobs);
  listing.place.type = notebook_type;
  list.add("--owner", listing.owner, "Only this owner's");
  add_all_namespaces_flag(list, listing.place);
  add_last_flags(list, listing.format, listing.place);

  Command& get = notebook.add_command("get", "Show one, and why it does not run");
  GetOptions& getting = get.runs(get_job);
  getting.place.type = notebook_type;
  get.add("name", getting.name, "Its name").required();
  add_last_flags(get, getting.format, getting.place);

  for (const auto& [verb, summary, function] :
       {std::tuple<std::string, const char*, decltype(&print_token)>{"token", "Print its token", print_token},
        {"stop", "Remove its pod, and keep the rest", bring_to<Phase::stopped>},
        {"start", "Start it again", bring_to<Phase::running>},
        {"delete", "Remove it with its route", remove_notebook}}) {
    Command& command = notebook.add_command(verb, summary);
    Options& options = command.runs(function);
    command.add("name", options.name, "Its name").required();
    if (verb == "stop" || verb == "start") add_waiting_flags(command, options.no_wait, options.timeout);
    if (verb == "delete") command.add("--delete-workspace", options.delete_workspace, "Remove its files too");
    add_last_flags(command, options.format, options.place);
  }
}

}  // namespace muster::cli
