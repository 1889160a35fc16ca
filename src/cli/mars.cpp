// muster mars.

#include <fmt/core.h>

#include <filesystem>

#include "cli/attached.hpp"
#include "drivers/mars/cupid_deployer.hpp"
#include "jobs/records.hpp"
#include "recipes/mars/cluster.hpp"
#include "runtime/worker.hpp"

namespace muster::cli {
namespace {
using namespace mars;

Task<Settings> read_mars_settings(const Arguments& arguments) {
  const Words words = read_words(arguments.operands);
  if (!words.encoded.empty() && !arguments.subject.empty())
    throw InputError("give the encoded argument or --config-file, not both");
  if (!arguments.subject.empty()) {
    const std::string file = input_name(arguments.subject);
    const Node document = parse_document(co_await read_input(arguments.subject), file);
    if (document.is_null()) throw InputError(file + " is empty");
    co_return read_settings(document, file, words.keys);
  }
  if (words.encoded.empty()) co_return read_settings({.line = 0}, "the flags", words.keys);
  const std::optional<std::string> text = base64_decode(words.encoded);
  if (!text || !trim(*text).starts_with('{'))
    throw InputError("the argument must be a JSON object in base64; for a file, use --config-file");
  co_return read_settings(parse_document(*text, "the argument"), "the argument", words.keys);
}

/// The deployer's two variables outrank its JSON and whatever kubeconfig lies around, but not the flags.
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
  if (!server || (co_await load_config(options)).server.text() != server->text()) options.kubeconfig = "/dev/null";
  co_return options;
}

Task<int> on_cupid(Context& context, Settings settings, SessionOptions options) {
  if (options.local) throw InputError("there is no Cupid with --local");
  if (settings.name != "mars" || settings.xorbits || context.arguments.detach)
    throw InputError(
        "Cupid's objects have fixed names, run Mars and stay by themselves; leave out name, engine and --detach");
  const bool hyper = environment_value("VM_ENGINE_TYPE") == "hyper";
  if (context.arguments.dry_run) {
    settings.namespace_name = options.namespace_name.empty() ? "default" : options.namespace_name;
    const Cupid cupid{std::move(settings), hyper};
    std::vector<std::string> documents{to_yaml(cupid.role()), to_yaml(cupid.role_binding())};
    for (const std::string& part : cupid.parts()) documents.push_back(to_yaml(cupid.controller(part)));
    context.console.print(join(documents, "---\n"));
    co_return 0;
  }
  kube::Client client(co_await load_config(options), context.notice(), Duration::max());
  settings.namespace_name = client.namespace_name();
  const Labels addresses = co_await deploy(client, {std::move(settings), hyper}, options.timeout, context.notice());
  context.console.say("the cluster is ready");
  for (const auto& [part, address] : addresses) context.console.say(fmt::format("{} is at {}", part, address));
  if (context.arguments.output == "json")
    context.console.print(to_json_text(JsonObject{{"type", "ready"}, {"endpoints", json_object(addresses)}}) + "\n");
  co_return 0;
}

}  // namespace

Task<int> run_mars(Context& context) {
  Settings settings = co_await read_mars_settings(context.arguments);
  const SessionOptions options = co_await options_for(context.arguments.session, settings);
  if (Part& notebook = settings.parts.at("notebook"); notebook.replicas > 0 && notebook.env["JUPYTER_TOKEN"].empty()) {
    context.console.say("the notebook's token is " + (notebook.env["JUPYTER_TOKEN"] = random_token(48)));
  }
  if (context.arguments.cupid) co_return co_await on_cupid(context, std::move(settings), options);

  if (settings.log_conf.empty() && co_await run_blocking([] { return std::filesystem::exists("logging.conf"); }))
    settings.log_conf = "logging.conf";
  // PyODPS always adds its extension, which is for MaxCompute and in no image of today's Mars.
  std::erase(settings.modules, "odps.mars_extension");
  Plan plan = plan_of(std::move(settings), options.local);
  if (context.arguments.detach)
    co_return co_await run_detached(
        context, {std::move(plan), options, "", context.arguments.record_ttl.value_or(usual_record_ttl)});
  co_return co_await run_attached(context, std::move(plan), options);
}

}  // namespace muster::cli
