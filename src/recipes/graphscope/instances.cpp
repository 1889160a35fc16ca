#include "recipes/graphscope/instances.hpp"

#include <fmt/format.h>

#include "muster/error.hpp"
#include "plan/names.hpp"
#include "runtime/text.hpp"

namespace muster::graphscope {
namespace {

using Words = std::vector<Value>;

// giectl leaves its programs in the background, writing to files. Sourced, it leaves them as this shell's children, so
// their lines are shown and the first to end ends the task. Arguments: the logs' names, then giectl's own.
constexpr const char* supervise_script = R"sh(muster_logs=$1 muster_object=$4; shift
supervise() {
  [ "$1" = 0 ] || exit "$1"
  (cd "$GS_LOG/$muster_object" && exec tail -qF -n +1 $muster_logs 2>/dev/null &)
  wait -n
  exit
}
trap 'supervise $?' EXIT
. "$GRAPHSCOPE_HOME/bin/giectl" "$@")sh";

// The handle and the config can be too large for an exec request, so they come in a file.
constexpr const char* learning_script = R"py(import base64, json, runpy, sys
module, file, servers, index = sys.argv[1:]
with open(file) as source:
    given = json.load(source)
handle = dict(json.loads(base64.b64decode(given["handle"])), server=servers)
sys.argv = [module, base64.b64encode(json.dumps(handle).encode()).decode(), given["config"], index]
runpy.run_module(module, run_name="__main__"))py";

/// giectl puts these into sed scripts and shell commands without quotes.
std::string plain(const std::string& what, const std::string& text) {
  const auto fits = [](unsigned char c) {
    return std::isalnum(c) != 0 || contains("._-/,+=", {reinterpret_cast<const char*>(&c), 1});
  };
  if (!std::all_of(text.begin(), text.end(), fits)) {
    throw InputError(fmt::format("giectl cannot take the {} \"{}\"; use only letters, digits and ._-/,+=", what, text));
  }
  return text;
}

std::string encoded_params(const Stack& stack, const Labels& params) {
  const bool old = stack.settings.era == Era::v0_13;
  std::vector<std::string> entries;
  for (const auto& [key, value] : params) {
    if (contains(key + value, "\n")) throw InputError("the parameter " + key + " holds a line break");
    entries.push_back(old ? plain("parameter", key) + ":" + plain("value", value) : (key + "=").append(value));
  }
  return old ? join(entries, ";") : base64_encode(join(entries, "\n"));
}

std::string pod_names(const Stack& stack) {
  std::vector<std::string> names;
  names.reserve(stack.settings.workers);
  for (int index = 0; index < stack.settings.workers; ++index)
    names.push_back(replica_name(stack.engine_prefix(), index));
  return join(names, ",");
}

TaskSpec optional_task(const Stack& stack, std::string name, Words command) {
  return {.name = std::move(name),
          .command = with_search_paths(command),
          .env = stack.environment(),
          .stop = {.grace = std::chrono::seconds(2)},
          .optional = true};
}

TaskSpec supervised_giectl(const Stack& stack, std::string name, const Value& logs, const Words& arguments) {
  Words command{"bash", "-c", supervise_script, "giectl", logs};
  command.insert(command.end(), arguments.begin(), arguments.end());
  TaskSpec task = optional_task(stack, std::move(name), std::move(command));
  // On this machine, one executor reads every worker's part of the graph.
  task.env["THREADS_PER_WORKER"] =
      std::to_string(stack.installation.threads_per_worker * (stack.settings.local ? stack.settings.workers : 1));
  return task;
}

/// 0.13's giectl runs beside the coordinator, and calls kubectl without a namespace. That is put right on its way.
TaskSpec old_giectl(const Stack& stack, std::string name, const std::string& afterwards, const Words& arguments) {
  Words command{
      "bash", "-c",
      R"sh(kubectl() { command kubectl --namespace "$KUBE_NAMESPACE" "$@"; }; export -f kubectl; "$GRAPHSCOPE_HOME/bin/giectl" "$@")sh" +
          afterwards,
      "giectl"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  TaskSpec task = optional_task(stack, std::move(name), std::move(command));
  task.env["KUBE_NAMESPACE"] = stack.settings.namespace_name;
  task.env["GREMLIN_EXPOSE"] = stack.settings.service_type;
  return task;
}

TaskSpec old_gremlin_task(const Stack& stack, const GremlinRequest& request, const std::string& params) {
  if (stack.installation.zetcd.empty())
    throw InputError("Gremlin in GraphScope 0.13 needs zetcd, which is neither on the PATH nor in GRAPHSCOPE_HOME/bin");
  if (!stack.settings.local && stack.settings.service_type == "LoadBalancer")
    throw InputError("--k8s_service_type: 0.13's giectl mostly draws invalid ports for a LoadBalancer; use NodePort");
  if (request.cypher) throw InputError("GraphScope 0.13 has no Cypher");
  const Value zookeeper = Reference{Reference::Kind::port, "zetcd", 0, "zookeeper"};
  const Words arguments = stack.settings.local ? Words{"create_gremlin_instance_on_local",
                                                       request.workspace,
                                                       request.object_id,
                                                       request.schema,
                                                       "1",
                                                       stack.vineyard_socket(),
                                                       zookeeper,
                                                       params}
                                               : Words{"create_gremlin_instance_on_k8s",
                                                       request.workspace,
                                                       request.object_id,
                                                       request.schema,
                                                       pod_names(stack),
                                                       "engine",
                                                       params,
                                                       stack.settings.coordinator_deployment};
  // The task lasts, so that what giectl has left in the background does too, and no longer.
  TaskSpec task = old_giectl(stack, "gremlin-" + request.object_id,
                             fmt::format(" && echo '{}' && exec sleep infinity", giectl_done), arguments);
  task.ready = Probe{.kind = Probe::Kind::log, .text = giectl_done};
  return task;
}

}  // namespace

std::vector<int> PortPool::take(std::size_t count) {
  std::vector<int> ports;
  for (int port = 8000; port <= 8999 && ports.size() < count; ++port) {
    if (!taken_.contains(port)) ports.push_back(port);
  }
  if (ports.size() < count) throw Error("the ports from 8000 to 8999 are all in use; close an instance first");
  taken_.insert(ports.begin(), ports.end());
  return ports;
}

void PortPool::give_back(const std::vector<int>& ports) {
  for (const int port : ports) taken_.erase(port);
}

std::vector<TaskSpec> gremlin_tasks(const Stack& stack, const GremlinRequest& request, const std::vector<int>& ports) {
  const Settings& settings = stack.settings;
  const std::string& id = request.object_id;
  const std::string workspace = plain("workspace", request.workspace);
  const std::string schema = plain("schema's path", request.schema);
  const std::string params = encoded_params(stack, request.params);
  if (settings.era == Era::v0_13) return {old_gremlin_task(stack, request, params)};
  if (!settings.has("frontend")) throw InputError("the interactive engine is not enabled; add gie to enabled_engines");

  const char* no_cypher = request.cypher ? "false" : "true";
  const Ports executor_ports{{"data", ports.at(0)}, {"rpc", ports.at(1)}};
  Ports frontend_ports{{"gremlin", ports.at(2)}, {"cypher", ports.at(3)}};
  if (settings.local) {
    TaskSpec both = supervised_giectl(stack, "gremlin-" + id, "frontend.log executor.0.log",
                                      {"create_gremlin_instance_on_local", workspace, id, schema, "1", own_port("data"),
                                       own_port("rpc"), own_port("gremlin"), own_port("cypher"),
                                       plain("vineyard socket", stack.vineyard_socket()), no_cypher, params});

    both.ports = executor_ports;
    both.ports.merge(frontend_ports);
    both.ready = Probe{.port = "gremlin"};
    return {both};
  }

  const auto executors = [&](const char* port) {
    return Reference{Reference::Kind::addresses, "executor-" + id, {}, port};
  };
  TaskSpec executor = supervised_giectl(stack, "executor-" + id, Value::join({"executor.", own_index(), ".log"}),
                                        {"start_executor", workspace, id, own_index(), std::to_string(settings.workers),
                                         own_port("rpc"), executors("data"), params});
  executor.place = TaskSpec::Place::each;
  executor.role = "engine";
  executor.container = "executor";
  executor.ports = executor_ports;
  executor.ready = Probe{.port = "rpc"};

  TaskSpec frontend = supervised_giectl(stack, "gremlin-" + id, "frontend.log",
                                        {"start_frontend", workspace, id, schema, executors("rpc"), own_port("gremlin"),
                                         own_port("cypher"), no_cypher, params});
  frontend.place = TaskSpec::Place::each;
  frontend.role = "frontend";
  frontend.ports = frontend_ports;
  frontend.ready = Probe{.port = "gremlin"};
  frontend.expose = {stack.service("gremlin-" + id, "frontend", {"gremlin"})};
  if (request.cypher) frontend.expose.push_back(stack.service("cypher-" + id, "frontend", {"cypher"}));
  return {executor, frontend};
}

TaskSpec gremlin_closing_task(const Stack& stack, const GremlinRequest& request) {
  Words arguments{stack.settings.local ? "close_gremlin_instance_on_local" : "close_gremlin_instance_on_k8s",
                  request.workspace, request.object_id};
  if (!stack.settings.local) arguments.insert(arguments.end(), {pod_names(stack), "engine"});
  return old_giectl(stack, "close-gremlin-" + request.object_id, "", arguments);
}

TaskSpec learning_task(const Stack& stack, const std::string& object_id, const std::string& file, int port) {
  const Settings& settings = stack.settings;
  const bool old = settings.era == Era::v0_13;
  if (!old && !settings.has("graphlearn"))
    throw InputError("the learning engine is not enabled; add gle to enabled_engines");
  TaskSpec task = optional_task(stack, "learning-" + object_id,
                                {stack.installation.python, "-c", learning_script,
                                 old ? "gscoordinator.learning" : "gscoordinator.launch_graphlearn",
                                 Value::join({Reference{Reference::Kind::workspace}, "/", file}),
                                 Reference{.kind = Reference::Kind::addresses, .name = "rpc"}, own_index()});
  task.place = TaskSpec::Place::each;
  task.role = "engine";
  task.container = old || settings.local ? "" : "graphlearn";
  task.ports = {{"rpc", port}};
  task.ready = Probe{.port = "rpc"};
  // Clients pick a server by its address, so each pod has a Service of its own.
  task.expose = {stack.service(fmt::format("gs-graphlearn-{}{}-{}", old ? "service-" : "", settings.id, object_id),
                               "engine", {"rpc"})};
  task.expose.back().per_replica = true;
  return task;
}

}  // namespace muster::graphscope
