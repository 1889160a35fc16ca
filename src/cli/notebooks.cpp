// notebook and environment.

#include "cli/notebooks.hpp"

#include <fmt/core.h>

#include "cli/followed.hpp"
#include "cli/table.hpp"
#include "jobs/environments.hpp"
#include "jobs/notebooks.hpp"

namespace muster::cli {
namespace {
using namespace std::chrono_literals;

Task<int> await_notebook(Context& context, ClusterJob& job, std::string name, std::string phase) {
  if (context.arguments.no_wait) co_return 0;
  const Json status = co_await await_phase(context, job, name, phase);
  context.console.say(phase == "Running" ? fmt::format("{0} is at {1}; `muster notebook token {0}` prints its token",
                                                       name, Field(status)["url"].text())
                                         : name + " has stopped");
  context.print_structured(status);
  co_return 0;
}

/// The flags as Submarine's spec.
Node spec_from_flags(const Arguments& arguments) {
  const ScriptOptions& flags = arguments.script;
  if (flags.image.empty() && arguments.environment.name.empty()) throw InputError("give --image or --environment");
  JsonObject env;
  for (const std::string& entry : flags.env) {
    if (!contains(entry, "=")) throw InputError("--env takes NAME=VALUE, not \"" + entry + "\"");
    env[entry.substr(0, entry.find('='))] = entry.substr(entry.find('=') + 1);
  }
  std::vector<std::string> resources;
  for (const auto& [key, amount] : {std::pair{"cpu=", flags.cpu}, {"memory=", flags.memory}, {"gpu=", flags.gpus}}) {
    if (!amount.empty()) resources.push_back(key + amount);
  }
  return to_node(
      JsonObject{{"meta", json_object({{"name", arguments.subject}, {"ownerId", arguments.owner}})},
                 {"environment", json_object({{"name", arguments.environment.name}, {"image", flags.image}})},
                 {"spec", JsonObject{{"envVars", env}, {"resources", join(resources, ",")}}}},
      0);
}

Task<int> remove_notebook(Context& context, kube::Client& client, std::string name) {
  bool found = true;
  try {
    co_await (co_await context.open_jobs())->remove(name);
  } catch (const NotFound&) {
    found = false;
  }
  const NotebookRemains removed = co_await remove_notebook_remains(client, name, context.arguments.delete_workspace);
  if (!removed.any && !found) {
    throw NotFound(fmt::format("there is no notebook named \"{}\" in the namespace {}", name, client.namespace_name()));
  }
  const char* const otherwise = context.arguments.delete_workspace
                                    ? "; no workspace was deleted, since muster had made none for it"
                                    : "; a workspace stays until --delete-workspace is given";
  context.console.say(name + " is gone" + (removed.workspace ? ", with its workspace" : otherwise));
  co_return 0;
}

Task<StoredEnvironment> environment_from(const Arguments& arguments) {
  if (arguments.file.empty()) {
    StoredEnvironment given = arguments.environment;
    given.name = arguments.subject;
    const Node document = to_node(to_json(given), 0);
    co_return read_environment_file(document, "the flags");
  }
  StoredEnvironment read = read_environment_file(
      parse_document(co_await read_input(arguments.file), input_name(arguments.file)), input_name(arguments.file));
  if (!arguments.subject.empty()) read.name = arguments.subject;
  co_return read;
}

Task<int> show_environments(Context& context, kube::Client& client) {
  std::vector<Row> rows{{"NAME", "IMAGE", "PACKAGES"}};
  JsonArray all;
  for (StoredEnvironment& each : co_await list_environments(client)) {
    all.emplace_back(to_json(each));
    each.conda.insert(each.conda.end(), each.pip.begin(), each.pip.end());
    rows.push_back({each.name, each.image, join(each.conda, " ")});
  }
  if (!context.print_structured(all))
    all.empty() ? context.console.say("no environments") : context.console.print(format_table(rows));
  co_return 0;
}

}  // namespace

Task<int> submit_notebook(Context& context, Node document, std::string file) {
  const Arguments& arguments = context.arguments;
  if (arguments.session.local) throw InputError("a notebook needs a cluster; on this machine, run `jupyter lab`");
  if (arguments.update)
    throw InputError("a notebook cannot be updated; delete it and create it again, and its workspace stays");
  SessionOptions options = arguments.session;
  const std::unique_ptr<kube::Client> client = co_await context.open_client(
      options, document[is_submarine_spec(document) ? "meta" : "metadata"]["namespace"].text);
  Notebook notebook = read_notebook(document, file, arguments.name,
                                    co_await environment_for(client.get(), environment_named_in(document)));
  notebook.namespace_name = options.namespace_name.empty() ? "default" : options.namespace_name;

  NotebookPlace place;
  if (client) place = (co_await context.unless_dry_and_cut_off(look_for_notebooks(*client))).value_or(place);
  if (!arguments.dry_run && arguments.via == "operator" && !place.has_operator)
    throw Error("the cluster does not serve Notebook (kubeflow.org/v1); leave out --via");
  if (!arguments.dry_run && arguments.notebook.route == "traefik" && place.traefik_group.empty())
    throw Error("the cluster does not serve Traefik's IngressRoute; use --route ingress");
  if (!arguments.via.empty() && arguments.via != "auto") place.has_operator = arguments.via == "operator";
  NotebookObjects objects = notebook_objects(notebook, arguments.notebook, place, random_token(48));
  if (arguments.dry_run || !client) {
    std::vector<std::string> documents{to_yaml(objects.root)};
    if (!objects.claim.empty()) documents.insert(documents.begin(), to_yaml(objects.claim));
    for (const JsonObject& object : objects.dependents) documents.push_back(to_yaml(object));
    context.console.print(join(documents, "---\n"));
    co_return 0;
  }
  const std::unique_ptr<ClusterJob> job = co_await create_notebook(*client, std::move(objects), context.notice());
  context.console.say(fmt::format("created the notebook {}, as a {}", notebook.name,
                                  place.has_operator ? "Kubeflow Notebook" : "StatefulSet"));
  if (arguments.command == "submit" && !arguments.follow) co_return 0;
  co_return co_await await_notebook(context, *job, notebook.name, "Running");
}

Task<int> notebook(Context& context) {
  Arguments& arguments = context.arguments;
  arguments.type = "notebook";
  if (arguments.verb == "list") co_return co_await list(context);
  if (arguments.verb == "create" && arguments.file.empty())
    co_return co_await submit_notebook(context, spec_from_flags(arguments), "the flags");
  if (arguments.verb == "create") {
    arguments.name = arguments.subject;
    const std::string file = input_name(arguments.file);
    co_return co_await submit_notebook(context, parse_document(co_await read_input(arguments.file), file), file);
  }
  if (arguments.verb == "get") co_return co_await get(context);
  const std::string name = session_name(arguments.subject);
  kube::Client client(co_await load_config(arguments.session), context.notice(), 30s);
  if (arguments.verb == "delete") co_return co_await remove_notebook(context, client, name);
  if (arguments.verb == "token") {
    context.console.print(printable(co_await notebook_token(client, name)) + "\n");
    co_return 0;
  }
  const std::unique_ptr<ClusterJob> job = co_await set_notebook_running(client, name, arguments.verb == "start");
  co_return co_await await_notebook(context, *job, name, arguments.verb == "start" ? "Running" : "Stopped");
}

Task<int> environment(Context& context) {
  const Arguments& arguments = context.arguments;
  std::optional<StoredEnvironment> given;
  if (arguments.verb == "create") {
    given = co_await environment_from(arguments);
    const JsonObject object = environment_object(*given);
    if (arguments.dry_run) {
      context.console.print(to_yaml(object));
      co_return 0;
    }
  }
  kube::Client client(co_await load_config(arguments.session), context.notice(), 30s);
  if (arguments.verb == "list") co_return co_await show_environments(context, client);
  if (given) co_await store_environment(client, *given, arguments.update);
  if (arguments.verb == "delete") co_await remove_environment(client, arguments.subject);
  if (arguments.verb != "get") co_return 0;
  const Json found = to_json(co_await get_environment(client, arguments.subject));
  if (!context.print_structured(found)) context.console.print(to_yaml(found));
  co_return 0;
}

}  // namespace muster::cli
