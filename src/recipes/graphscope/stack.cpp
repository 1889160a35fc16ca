#include "recipes/graphscope/stack.hpp"

#include "runtime/text.hpp"

namespace muster::graphscope {

std::string Stack::vineyard_socket() const {
  if (!settings.local) return "/tmp/vineyard_workspace/vineyard.sock";
  return settings.vineyard_socket.empty() ? workspace() + "/vineyard.sock" : settings.vineyard_socket;
}

std::string Stack::vineyard_service() const {
  if (!settings.shared_vineyard.empty()) return settings.shared_vineyard + "-rpc";
  return settings.era == Era::v0_13 ? "gs-vineyard-service-" + settings.id
                                    : engine_prefix() + "-" + settings.id + "-vineyard-rpc";
}

std::string Stack::vineyard_role() const {
  if (!settings.vineyard_socket.empty() || !settings.shared_vineyard.empty()) return "";
  return settings.local ? "vineyard" : "engine";
}

Labels Stack::labels(const std::string& component) const {
  const std::string prefix = "app.kubernetes.io/";
  Labels found{{prefix + "name", "graphscope"},
               {prefix + "instance", settings.id},
               {prefix + "version", settings.era == Era::v0_13 ? "0.13.0" : "0.29.0"},
               {prefix + (component == "mars" ? "external" : "component"), component}};
  if (settings.era == Era::v0_29 && component != "etcd") found[prefix + "engine_selector"] = engine_prefix();
  return found;
}

Exposure Stack::service(std::string name, const std::string& component, std::vector<std::string> ports,
                        const std::string& type) const {
  const std::string prefix = "service.beta.kubernetes.io/alibaba-cloud-loadbalancer-";
  const Labels health_checks{{prefix + "health-check-type", "tcp"},
                             {prefix + "health-check-connect-timeout", "8"},
                             {prefix + "healthy-threshold", "2"},
                             {prefix + "unhealthy-threshold", "2"},
                             {prefix + "health-check-interval", "1"}};
  return {type.empty() ? settings.service_type : type, std::move(name), std::move(ports), health_checks,
          labels(component)};
}

std::map<std::string, Value> Stack::environment() const {
  std::map<std::string, Value> env{{"GLOG_v", std::to_string(settings.verbosity)},
                                   {"VINEYARD_IPC_SOCKET", vineyard_socket()},
                                   {"WITH_VINEYARD", "ON"},
                                   {"GRAPHSCOPE_HOME", installation.home}};
  if (!installation.mpi_prefix.empty()) env["OPAL_PREFIX"] = installation.mpi_prefix;
  if (settings.local) env["MY_POD_IP"] = "127.0.0.1";
  return env;
}

std::vector<Value> with_search_paths(const std::vector<Value>& words) {
  std::vector<Value> command{
      "sh", "-c",
      R"sh(export PATH="$PATH:$GRAPHSCOPE_HOME/bin" )sh"
      R"sh(LD_LIBRARY_PATH="$GRAPHSCOPE_HOME/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"; exec "$@")sh",
      "sh"};
  command.insert(command.end(), words.begin(), words.end());
  return command;
}

}  // namespace muster::graphscope
