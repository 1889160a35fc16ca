// The flags of mars, notebook, environment and serve.

#include "cli/flags.hpp"

namespace muster::cli {
namespace {

CLI::App& add_verb(CLI::App& command, Arguments& to, const char* verb, const char* summary, bool needs_name = true) {
  CLI::App& app = *command.add_subcommand(verb, summary)->callback([&to, verb] { to.verb = verb; });
  if (needs_name) app.add_option("name", to.subject, "Its name")->required();
  add_place(app, to, false);
  add_output(app, to, {"json", "yaml", "wide", "name"});
  return app;
}

CLI::App& add_create(CLI::App& command, Arguments& to, const char* summary, const char* file) {
  CLI::App& create = add_verb(command, to, "create", summary, false);
  create.add_option("name", to.subject, "Its name");
  create.add_option("--file", to.file, file);
  create.add_flag("--dry-run", to.dry_run, "Print the manifests, and create nothing");
  return create;
}

void add_waiting(CLI::App& app, Arguments& to) {
  app.add_flag("--no-wait", to.no_wait, "Return at once");
  add_timeout(app, to);
}

}  // namespace

void add_notebook_options(CLI::App& app, Arguments& to) {
  NotebookOptions& options = to.notebook;
  CLI::App& group = *app.add_option_group("Notebooks");
  group.add_option("--python", options.python, "The image's Python, which has Jupyter; python3 unless given");
  group.add_option("--storage", options.storage,
                   "The workspace's size, or none for one that goes with the pod; 5Gi unless given");
  group.add_option("--storage-class", options.storage_class, "The workspace's class");
  group.add_option("--claim", options.claim, "An existing claim as the workspace");
  group.add_option("--route", options.route, "Traefik's if it is served, and else an Ingress, unless given")
      ->check(CLI::IsMember({"auto", "traefik", "ingress", "none"}));
  group.add_option("--host", options.host, "Route only requests for this host");
  group.add_option("--entry-point", options.entry_point, "Traefik's entry point; web unless given");
  group.add_option("--ingress-class", options.ingress_class, "The Ingress's class");
}

void add_notebook_commands(CLI::App& app, Arguments& to) {
  CLI::App& notebook = add_command(app, "notebook", "Create, list, stop, start and delete Jupyter servers",
                                   {"muster notebook create mine --image jupyter/base-notebook --owner data-team",
                                    "muster notebook token mine", "muster notebook list --owner data-team"});
  notebook.require_subcommand(1);
  CLI::App& create = add_create(notebook, to, "Create one with its route, and wait until it runs",
                                "A Notebook manifest or Submarine's spec");
  for (CLI::Option* option : {create.add_option("--image", to.script.image, "An image with Jupyter"),
                              create.add_option("--environment", to.environment.name, "A stored environment"),
                              create.add_option("--owner", to.owner, "Whose it is"),
                              create.add_option("--cpu", to.script.cpu, "Such as 2 or 500m"),
                              create.add_option("--memory", to.script.memory, "Such as 4Gi"),
                              create.add_option("--gpus", to.script.gpus, "How many"),
                              add_repeated(create, "-e,--env", to.script.env, "NAME=VALUE", "A variable")}) {
    option->excludes("--file");
  }
  create.add_option("--via", to.via, "Kubeflow's Notebook if it is served, and else a StatefulSet, unless given")
      ->check(CLI::IsMember({"auto", "operator", "statefulset"}));
  add_notebook_options(create, to);
  add_waiting(create, to);

  CLI::App& list = add_verb(notebook, to, "list", "List them", false);
  list.add_option("--owner", to.owner, "Only this owner's");
  list.add_flag("-A,--all-namespaces", to.all_namespaces, "In all namespaces");
  add_verb(notebook, to, "get", "Show one, and why it does not run");
  add_verb(notebook, to, "token", "Print its token");
  add_waiting(add_verb(notebook, to, "stop", "Remove its pod, and keep the rest"), to);
  add_waiting(add_verb(notebook, to, "start", "Start it again"), to);
  add_verb(notebook, to, "delete", "Remove it with its route")
      .add_flag("--delete-workspace", to.delete_workspace, "Remove its files too");

  CLI::App& environment =
      add_command(app, "environment", "Store names for an image and its packages",
                  {"muster environment create vision --image jupyter/base-notebook --pip torch --pip pillow",
                   "muster environment list"});
  environment.require_subcommand(1);
  CLI::App& store = add_create(environment, to, "Store one", "Submarine's environment spec");
  for (CLI::Option* option :
       {store.add_option("--image", to.environment.image, "The image"),
        store.add_option("--description", to.environment.description, "What it is for"),
        add_repeated(store, "--pip", to.environment.pip, "PACKAGE", "A package for pip"),
        add_repeated(store, "--conda", to.environment.conda, "PACKAGE", "A package for conda"),
        add_repeated(store, "--channel", to.environment.channels, "CHANNEL", "A channel for conda")}) {
    option->excludes("--file");
  }
  store.add_flag("--update", to.update, "Replace one of this name");
  add_verb(environment, to, "list", "List them", false);
  add_verb(environment, to, "get", "Show one");
  add_verb(environment, to, "delete", "Remove one");
}

void add_serve(CLI::App& app, Arguments& to) {
  CLI::App& serve = add_command(app, "serve", "Serve the REST API and the web page",
                                {"muster serve    # prints a link with a token",
                                 "muster serve --users users.yaml --address 0.0.0.0 --tls-cert tls.crt --tls-key "
                                 "tls.key --allow-host muster.example"});
  add_place(serve, to);
  serve.add_option("--address", to.address, "The IP address to listen on; 127.0.0.1 unless given");
  serve.add_option("--port", to.port, "8080 unless given, and 0 for any")->check(CLI::Range(0, 65535));
  serve.add_option("--users", to.file, "The file of users, with their tokens and namespaces");
  add_repeated(serve, "--allow-host", to.operands, "NAME", "A DNS name that it answers to");
  CLI::Option* certificate =
      serve.add_option("--tls-cert", to.certificate, "Serve TLS with this PEM certificate chain");
  certificate->needs(serve.add_option("--tls-key", to.key, "Its key")->needs(certificate));
  serve.add_option("--git-image", to.experiment.git_image, "The image that clones a Submarine spec's code");
  add_coordinator_image(serve, to);
  add_timeout(serve, to);
  add_notebook_options(serve, to);
}

CLI::App& add_mars(CLI::App& app, Arguments& to) {
  CLI::App& mars =
      add_command(app, "mars", "Run a Mars or Xorbits cluster; each key of the deployer's JSON is a flag too",
                  {"muster mars --worker-num 4 --worker-cpu 2 --worker-mem 8G --image marsproject/mars",
                   "muster mars --local --config-file cluster.yaml", "muster mars --cupid BASE64"});
  add_place(mars, to);
  mars.add_option("--config-file", to.subject, "The deployer's keys as YAML or JSON, or - for stdin");
  mars.add_flag("--cupid", to.cupid, "Create standing objects in Cupid's dialect, wait for them and exit");
  add_detach(mars, to);
  add_session_flags(mars, to);
  return mars;
}

}  // namespace muster::cli
