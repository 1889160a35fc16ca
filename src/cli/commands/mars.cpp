#include <fmt/core.h>

#include <filesystem>

#include "cli/commands/commands.hpp"
#include "cli/common/sessions.hpp"
#include "drivers/mars/cupid_deployer.hpp"
#include "recipes/mars/cluster.hpp"
#include "runtime/worker.hpp"

namespace muster::cli {
namespace {
using namespace mars;

struct Options {
  /// The deployer's own flags, or its encoded argument.
  std::vector<std::string> words;
  std::string config_file;
  bool cupid = false;
  SessionFlags session;
  DetachFlags detach;
};

Task<Settings> read_mars_settings(const Options& flags) {
  const Words words = read_words(flags.words);
  if (!words.encoded.empty() && !flags.config_file.empty())
    throw InputError("give the encoded argument or --config-file, not both");
  if (!flags.config_file.empty()) {
    const std::string file = input_name(flags.config_file);
    const Node document = parse_document(co_await read_input(flags.config_file), file);
    if (document.is_null()) throw InputError(file + " is empty");
    co_return read_settings(document, file, words.keys);
  }
  if (words.encoded.empty()) co_return read_settings({.line = 0}, "the flags", words.keys);
  const std::optional<std::string> text = base64_decode(words.encoded);
  if (!text || !trim(*text).starts_with('{'))
    throw InputError("the argument must be a JSON object in base64; for a file, use --config-file");
  co_return read_settings(parse_document(*text, "the argument"), "the argument", words.keys);
}

/// The deployer's two variables win over its JSON and over any kubeconfig, and the flags win over them.
Task<SessionOptions> options_for(SessionOptions options, Settings& settings) {
  const std::string address = kube::unquoted_variable("KUBE_API_ADDRESS");
  for (const std::string& name : {kube::unquoted_variable("KUBE_NAMESPACE"), settings.namespace_name}) {
    if (options.namespace_name.empty()) options.namespace_name = name;
  }
  if (settings.timeout) options.timeout = std::chrono::seconds(*settings.timeout);
  if (options.local) co_return options;
  for (auto& [name, part] : settings.parts) {
    if (!address.empty()) part.env.emplace("KUBE_API_ADDRESS", address);
    if (!options.namespace_name.empty()) part.env.emplace("KUBE_NAMESPACE", options.namespace_name);
  }
  if (address.empty() || !options.kubeconfig.empty() || !options.context.empty()) co_return options;
  const std::optional<http::Url> server = http::parse_url(address, "http");
  if (!server || (co_await read_kubeconfig(cluster_of(options))).server.text() != server->text())
    options.kubeconfig = "/dev/null";
  co_return options;
}

Task<int> on_cupid(Context& context, const Options& flags, Settings settings, SessionOptions options) {
  if (options.local) throw InputError("there is no Cupid with --local");
  if (settings.name != "mars" || settings.xorbits || flags.detach.detach)
    throw InputError(
        "Cupid's objects have fixed names, run Mars and stay by themselves; leave out name, engine and --detach");
  const bool hyper = environment_value("VM_ENGINE_TYPE") == "hyper";
  if (flags.session.dry_run) {
    settings.namespace_name = options.namespace_name.empty() ? "default" : options.namespace_name;
    const Cupid cupid{std::move(settings), hyper};
    std::vector<std::string> documents{to_yaml(cupid.role()), to_yaml(cupid.role_binding())};
    for (const std::string& part : cupid.parts()) documents.push_back(to_yaml(cupid.controller(part)));
    context.console.print(join(documents, "---\n"));
    co_return 0;
  }
  kube::Client client(co_await read_kubeconfig(cluster_of(options)), context.notice(), Duration::max());
  settings.namespace_name = client.namespace_name();
  const Labels addresses = co_await deploy(client, {std::move(settings), hyper}, options.timeout, context.notice());
  context.console.say("the cluster is ready");
  for (const auto& [part, address] : addresses) context.console.say(fmt::format("{} is at {}", part, address));
  if (flags.session.view.is_json())
    context.console.print(to_json_text(JsonObject{{"type", "ready"}, {"endpoints", json_object(addresses)}}) + "\n");
  co_return 0;
}

Task<int> run_mars(Context& context, const Options& flags) {
  Settings settings = co_await read_mars_settings(flags);
  const SessionOptions options = co_await options_for(flags.session.options(), settings);
  if (Part& notebook = settings.parts.at("notebook"); notebook.replicas > 0 && notebook.env["JUPYTER_TOKEN"].empty()) {
    context.console.say("the notebook's token is " + (notebook.env["JUPYTER_TOKEN"] = random_token(48)));
  }
  if (flags.cupid) co_return co_await on_cupid(context, flags, std::move(settings), options);

  if (settings.log_conf.empty() && co_await run_blocking([] { return std::filesystem::exists("logging.conf"); }))
    settings.log_conf = "logging.conf";
  // PyODPS always adds its extension, which is for MaxCompute and in no image of today's Mars.
  std::erase(settings.modules, "odps.mars_extension");
  Plan plan = plan_of(std::move(settings), options.local);
  if (flags.detach.detach)
    co_return co_await run_detached(
        context, flags.session, flags.detach,
        {std::move(plan), options, {"", flags.detach.record_ttl.value_or(usual_record_ttl)}});
  refuse_keeping(flags.detach, "add --detach");
  co_return co_await run_attached(context, flags.session, std::move(plan), options, nullptr, first_succession(options));
}

}  // namespace

void add_mars(Command& muster) {
  Command& command =
      muster.add_command("mars", "Run a Mars or Xorbits cluster; each key of the deployer's JSON is a flag too",
                         {"muster mars --worker-num 4 --worker-cpu 2 --worker-mem 8G --image marsproject/mars",
                          "muster mars --local --config-file cluster.yaml", "muster mars --cupid BASE64"});
  Options& options = command.runs(run_mars);
  command.passes_on_status = true;
  command.foreign_words = &options.words;
  command.add("--config-file", options.config_file, "The deployer's keys as YAML or JSON, or - for stdin");
  command.add("--cupid", options.cupid, "Create standing objects in Cupid's dialect, wait for them and exit");
  add_dry_run_flag(command, options.session.dry_run);
  add_session_flags(command, options.session);
  add_detach_flags(command, options.detach);
}

}  // namespace muster::cli
