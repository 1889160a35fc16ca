// muster graphscope: the entrypoint, and requests to one that runs.

#include <fmt/format.h>

#include <filesystem>

#include "cli/commands/commands.hpp"
#include "cli/common/sessions.hpp"
#include "control/client.hpp"
#include "drivers/graphscope/driver.hpp"
#include "drivers/graphscope/installation.hpp"
#include "plan/names.hpp"
#include "recipes/graphscope/layout.hpp"
#include "runtime/worker.hpp"
#include "store/saved_log.hpp"

namespace muster::cli {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using namespace graphscope;

struct LaunchOptions {
  /// The coordinator's own arguments.
  std::vector<std::string> words;
  std::string home;
  std::optional<std::string> python;
  std::optional<int> engine_port;
  bool no_zetcd = false;
  SessionFlags session;
};

struct RequestOptions {
  std::string verb;
  std::string instance;
  std::vector<std::string> operands;
  std::vector<std::string> params;
  bool cypher = false;
  bool dangling = false;
};

Task<Settings> read_settings(std::vector<std::string> words, bool local) {
  Labels flags = read_flags(words);
  if (!flags.contains("config") && !flags.contains("config-file")) co_return from_flags(std::move(flags), local);
  for (const auto& [name, value] : flags) {
    if (name != "config" && name != "config-file")
      throw InputError("--" + name + " cannot be used with --config or --config-file");
  }
  if (flags.contains("config")) {
    const std::optional<std::string> text = base64_decode(flags.at("config"));
    if (!text) throw InputError("--config takes base64 of JSON");
    co_return from_config(*text, "--config", local);
  }
  co_return from_config(co_await read_input(flags.at("config-file")), flags.at("config-file"), local);
}

/// Where the user has not said otherwise, GraphScope's settings choose the place and the limits.
SessionOptions options_for(SessionOptions options, const Settings& settings) {
  options.local = settings.local;
  options.timeout = settings.timeout;
  options.preferred_ports = preferred_ports(settings);
  if (options.namespace_name.empty()) options.namespace_name = settings.namespace_name;
  // The client passes on the path of its own kubeconfig, which a pod does not have.
  if (std::error_code absent; options.kubeconfig.empty() && fs::exists(settings.kubeconfig, absent))
    options.kubeconfig = settings.kubeconfig;
  options.owner_deployment = settings.coordinator_deployment;
  if (options.identity.empty() && !options.owner_deployment.empty())
    options.identity = "deployment/" + options.owner_deployment;
  return options;
}

/// GraphScope's coordinator, behind the Python package's adapter.
TaskSpec stock_coordinator(const Stack& stack, const SessionOptions& options, const std::string& python,
                           const std::vector<std::string>& words) {
  std::vector<std::string> place{"--namespace=" + options.namespace_name, "--context=" + options.context,
                                 "--kubeconfig=" + options.kubeconfig};
  std::erase_if(place, [](const std::string& flag) { return flag.ends_with('='); });
  if (options.local) place = {"--local"};
  TaskSpec task{.name = coordinator_task,
                .command = {python, "-m", "muster.graphscope"},
                .env = {{"GRAPHSCOPE_HOME", stack.installation.home},
                        {"GRAPHSCOPE_RUNTIME", stack.installation.workspace_root},
                        {"MUSTER_BINARY", fs::read_symlink("/proc/self/exe").string()},
                        {"MUSTER_EXEC_VIA", options.exec_via_kubectl ? "kubectl" : "websocket"},
                        {"MUSTER_PLACE", to_json_text(json_array(place))}},
                // This is long enough to answer the client that has asked for the stop.
                .stop = {.grace = 2s}};
  task.command.insert(task.command.end(), words.begin(), words.end());
  return task;
}

/// Takes a leading `PYTHON -m gscoordinator` off `words`, and returns that Python; empty if there is none.
std::string take_coordinator(std::vector<std::string>& words) {
  if (words.size() < 3 || words[1] != "-m" || words[2] != "gscoordinator") return "";
  std::string python = words[0];
  words.erase(words.begin(), words.begin() + 3);
  return python;
}

Task<int> launch(Context& context, const LaunchOptions& given) {
  std::vector<std::string> words = given.words;
  const std::string coordinator_python = take_coordinator(words);
  Stack stack{co_await read_settings(words, given.session.place.local)};
  Settings& settings = stack.settings;
  if (!coordinator_python.empty() && settings.era == Era::v0_13)
    throw InputError("the adapter for gscoordinator needs GraphScope 0.29, with --config or --config-file");
  const std::string own_python = coordinator_python.empty() ? given.python.value_or("python3") : coordinator_python;
  stack.installation = co_await find_installation(given.home, own_python);
  stack.installation.python = given.python.value_or(settings.local ? own_python : "python3");
  if (given.no_zetcd) stack.installation.zetcd.clear();
  settings.engine_port = given.engine_port.value_or(settings.engine_port);
  for (const std::string& warning : settings.warnings) context.console.say(warning);

  SessionOptions options = options_for(given.session.options(), settings);
  std::optional<Surroundings> surroundings;
  if (!settings.local && !given.session.dry_run) {
    kube::Config config = co_await read_kubeconfig(cluster_of(options));
    settings.namespace_name = options.namespace_name = config.namespace_name;
    co_await surroundings.emplace(std::move(config), context.notice()).check_shared_vineyard(settings);
  } else {
    settings.namespace_name = options.namespace_name.empty() ? "default" : options.namespace_name;
  }
  Plan plan = plan_of(stack);
  if (!coordinator_python.empty()) plan.tasks.push_back(stock_coordinator(stack, options, coordinator_python, words));

  GraphScopeDriver driver(stack, surroundings ? &*surroundings : nullptr, options.node_address, context.notice());
  co_await driver.prepare();
  const int status = co_await run_attached(context, given.session, std::move(plan), options, &driver);
  const bool clean = co_await driver.finish();
  if (driver.is_final() && !context.signalled && !given.session.lifeline && !settings.coordinator_deployment.empty() &&
      !environment_value("KUBERNETES_SERVICE_HOST").empty()) {
    context.console.say(
        "waiting to be deleted, since the Deployment would start everything again if this process ended");
    co_await forever();
  }
  co_return status == 0 && !clean ? status_muster_failed : status;
}

/// The GraphScope sessions that run or ran from this machine, oldest first.
Task<std::vector<SavedRun>> find_instances(std::string id) {
  std::vector<SavedRun> runs = co_await run_blocking([] { return find_runs(default_state_folder()); });
  std::erase_if(runs, [&](const SavedRun& run) {
    const std::string name = Field(run.record)["name"].text();
    return id.empty() ? !name.starts_with("gs-") : name != "gs-" + id;
  });
  co_return runs;
}

struct Call {
  std::string method;
  std::string route;
  JsonObject body;
};

Task<Call> call_for(const RequestOptions& given) {
  const std::string& verb = given.verb;
  const std::vector<std::string>& operands = given.operands;
  if (verb == "info" || verb == "engine") co_return Call{"GET", verb == "info" ? "" : "/engine"};
  if (verb == "heartbeat") co_return Call{"POST", "/heartbeat"};
  if (verb == "stop" || verb == "prestop") co_return Call{"POST", "/stop", {{"dangling", given.dangling}}};
  if (verb == "workspace") co_return Call{"POST", "/workspace", {{"session", operands.at(0)}}};
  if (verb == "distribute") co_return Call{"POST", "/files", {{"path", fs::absolute(operands.at(0)).string()}}};

  const std::string route =
      fmt::format("/{}/{}", verb.substr(verb.find('-') + 1), http::percent_encode(operands.at(0)));
  if (verb.starts_with("close-")) co_return Call{"DELETE", route};
  if (verb == "open-learning") {
    const std::string handle = co_await read_input(operands.at(1));
    const std::string config = co_await read_input(operands.at(2));
    co_return Call{"PUT", route, {{"handle", base64_encode(handle)}, {"config", base64_encode(config)}}};
  }
  JsonObject params;
  for (const std::string& param : given.params) {
    if (!contains(param, "=")) throw InputError("--param takes KEY=VALUE, not \"" + param + "\"");
    params[param.substr(0, param.find('='))] = param.substr(param.find('=') + 1);
  }
  co_return Call{
      "PUT", route, {{"schema", fs::absolute(operands.at(1)).string()}, {"params", params}, {"cypher", given.cypher}}};
}

Task<int> ask(Context& context, const RequestOptions& given) {
  const Call call = co_await call_for(given);
  const std::vector<SavedRun> runs = co_await find_instances(given.instance);
  std::vector<RunFolder> running;
  for (const SavedRun& run : runs) {
    if (run.live) running.push_back(run.folder);
  }
  if (running.empty() && given.verb == "prestop") co_return 0;
  if (running.empty() && given.verb == "engine" && !runs.empty()) {
    context.console.print(to_json_text(describe_engine(job_status_from(runs.back().record))) + "\n");
    co_return 0;
  }
  if (running.empty()) throw NotFound("no such GraphScope instance runs from this machine");
  if (running.size() > 1)
    throw InputError("several GraphScope instances run from this machine; choose one with --instance_id");
  const Json answer = co_await control::call(running[0].socket(), call.method, "/v1/graphscope" + call.route, call.body,
                                             Duration::max());
  if (call.route == "/stop") co_await await_end(running[0]);
  if (answer != JsonObject()) context.console.print(to_json_text(answer) + "\n");
  co_return 0;
}

void add_requests(Command& graphscope) {
  const auto add = [&](const std::string& verb, const char* summary, const char* operands = "", int count = 0) {
    Command& command = graphscope.add_command(verb, summary);
    RequestOptions& options = command.runs(ask);
    options.verb = verb;
    command.add("--instance_id", options.instance, "The instance, if several run from this machine");
    if (count > 0) command.add("operands", options.operands, operands).required().count(count);
    if (verb == "stop") command.add("--dangling", options.dangling, "Remove the coordinator too");
    if (verb != "open-gremlin") return;
    command.add("--param", options.params, "KEY=VALUE for the engine");
    command.add("--cypher", options.cypher, "Serve Cypher too");
  };
  graphscope.topic("Requests to an instance that runs");
  add("info", "Wait until it is ready, and print its endpoints, hosts and engine config");
  add("engine", "Print the analytical engine's state and exit status");
  add("heartbeat", "Start the dangling timeout anew");
  add("workspace", "Make a session's workspace", "The session's id", 1);
  add("distribute", "Copy a file to the same path in every engine pod", "The file", 1);
  add("open-gremlin", "Start a Gremlin instance", "The graph's object id, and its schema file", 2);
  add("close-gremlin", "End a Gremlin instance", "The graph's object id", 1);
  add("open-learning", "Start a learning instance",
      "The graph's object id, and JSON files with the handle and the config", 3);
  add("close-learning", "End a learning instance", "The graph's object id", 1);
  add("stop", "End it, and wait until it is gone");
  add("prestop", "The same for a preStop hook, where it is no error if nothing runs");
}

}  // namespace

void add_graphscope(Command& muster) {
  Command& command = muster.add_command(
      "graphscope", "Run GraphScope's engines, from its coordinator's own arguments",
      {"muster graphscope python3 -m gscoordinator --config-file config.yaml    # 0.29, with its coordinator",
       "muster graphscope --instance_id demo --num_workers 2 --cluster_type hosts    # the flags of 0.13",
       "muster graphscope info"});
  LaunchOptions& options = command.runs(launch);
  command.passes_on_status = true;
  command.foreign_words = &options.words;
  command.add("--graphscope-home", options.home, "GRAPHSCOPE_HOME, here and in the pods");
  command.add("--python", options.python, "The Python that has GraphScope's packages, where the engines run");
  command.add("--engine-port", options.engine_port, "The analytical engine's port in its pod; 7200 unless given")
      .between(1, 65535);
  command.add("--no-zetcd", options.no_zetcd, "Do not run zetcd, which only Gremlin in 0.13 needs");
  add_dry_run_flag(command, options.session.dry_run);
  add_session_flags(command, options.session);
  add_requests(command);
}

}  // namespace muster::cli
