#include "cli/flags.hpp"

#include "runtime/text.hpp"

namespace muster::cli {

void add_duration(CLI::App& app, const std::string& flag, Duration& target, const std::string& help) {
  add_duration(app, flag, [&target](Duration value) { target = value; }, help);
}

void add_duration(CLI::App& app, const std::string& flag, std::function<void(Duration)> take, const std::string& help) {
  const auto read = [take = std::move(take), flag](const std::string& text) {
    const auto value = parse_duration(text);
    if (!value) throw CLI::ValidationError(flag, "\"" + text + "\" is not a duration, such as 90s, 10m or 2h");
    take(*value);
  };
  app.add_option_function<std::string>(flag, read, help)->type_name("DURATION");
}

void add_timeout(CLI::App& app, Arguments& to) {
  add_duration(app, "--timeout", to.session.timeout, "How long start-up may take; 10m unless given, 0 for no limit");
}

CLI::Option* add_repeated(CLI::App& app, const std::string& flag, std::vector<std::string>& target,
                          const std::string& form, const std::string& help) {
  return app.add_option(flag, target, help)->type_name(form)->allow_extra_args(false);
}

void add_output(CLI::App& app, Arguments& to, const std::vector<std::string>& formats) {
  app.add_option("-o,--output", to.output, "Output format")->check(CLI::IsMember(formats));
}

void add_place(CLI::App& app, Arguments& to, bool may_be_local) {
  if (may_be_local) app.add_flag("--local", to.session.local, "Use this machine instead of a cluster");
  app.add_option("-n,--namespace", to.session.namespace_name, "The namespace");
  app.add_option("--context", to.session.context, "The kubeconfig's context");
  app.add_option("--kubeconfig", to.session.kubeconfig, "The kubeconfig file");
  app.add_flag("-v,--verbose", to.verbose, "Show each request to the cluster");
}

void add_exec_via(CLI::App& app, Arguments& to) {
  const auto choose = [&to](const std::string& way) { to.session.exec_via_kubectl = way == "kubectl"; };
  app.add_option_function<std::string>("--exec-via", choose,
                                       "How to run commands in pods; kubectl gets past gateways that refuse WebSockets")
      ->check(CLI::IsMember({"websocket", "kubectl"}));
}

void add_log_view(CLI::App& app, Arguments& to) {
  add_output(app, to, {"text", "json"});
  app.add_option("--only,--role", to.only, "Show only these roles, tasks, replicas or globs")
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_option("--mute", to.muted, "Hide these roles, tasks, replicas or globs")
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_option("--grep", to.match, "Show only lines that match this extended regular expression");
  app.add_option("--exclude", to.exclude, "Hide lines that match this extended regular expression");
  app.add_flag("--timestamps", to.timestamps, "Put the time before each line");
  app.add_option("--color", to.colour, "Colour the prefixes")->check(CLI::IsMember({"auto", "always", "never"}));
}

CLI::App& add_command(CLI::App& app, const std::string& name, const std::string& summary,
                      const std::vector<std::string>& examples) {
  return *app.add_subcommand(name, summary)->footer("Examples:\n  " + join(examples, "\n  "));
}

void add_coordinator_image(CLI::App& app, Arguments& to) {
  app.add_option("--coordinator-image", to.coordinator.image,
                 "An image whose entrypoint is muster, for detached coordinators");
  add_repeated(app, "--coordinator-pull-secret", to.coordinator.pull_secrets, "NAME", "A Secret for pulling it");
}

void add_detach(CLI::App& app, Arguments& to) {
  app.add_flag("-d,--detach", to.detach, "Run the coordinator in a pod, so that this machine can go");
  add_coordinator_image(app, to);
  add_duration(
      app, "--record-ttl", [&to](Duration value) { to.record_ttl = value; },
      "How long the cluster keeps the finished job's record; 7d unless given, 0 for none");
}

void add_session_flags(CLI::App& app, Arguments& to) {
  add_duration(app, "--lease", to.session.lease,
               "How long the cluster keeps the session once muster is silent; 10m unless given");
  add_duration(app, "--keep-on-failure", to.session.keep_on_failure, "Hold a failed session for this long");
  app.add_flag("--dry-run", to.dry_run, "Print the manifests, and create nothing");
  app.add_flag("--take-over", to.session.take_over, "Replace a session of the same name in the cluster");
  app.add_option("--identity", to.session.identity, "Replace a session of the same name if it has this identity too");
  app.add_flag_callback("--no-save", [&to] { to.session.save_logs = false; }, "Do not save the logs");
  app.add_option("--node-address", to.session.node_address,
                 "The host in NodePort endpoints, instead of a node's own address");
  app.add_option("--lifeline", to.lifeline, "Stop when the pipe with this descriptor is closed")
      ->type_name("FD")
      ->check(CLI::NonNegativeNumber);
  add_exec_via(app, to);
  add_log_view(app, to);
}

}  // namespace muster::cli
