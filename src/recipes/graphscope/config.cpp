// The coordinator's configuration in GraphScope 0.29. Keys that are allowed but not read are the client's or the
// coordinator's own, and they honour them.
#include <fmt/format.h>

#include <set>

#include "plan/cursor.hpp"
#include "plan/names.hpp"
#include "plan/quantity.hpp"
#include "recipes/graphscope/checks.hpp"
#include "runtime/text.hpp"

namespace muster::graphscope {
namespace {

int number(const Cursor& at, int fallback, int lowest, int highest) {
  const int value = at ? at.integer() : fallback;
  if (value < lowest || value > highest) at.fail(fmt::format("{} is not between {} and {}", value, lowest, highest));
  return value;
}

std::string one_of(const Cursor& at, const std::vector<std::string>& choices) {
  return choices.at(at ? at.choice(choices) : 0);
}

/// The text of a value that the client has wrapped in base64; `null` if it is absent.
std::string unwrapped_json(const Cursor& at) {
  if (!at) return "null";
  const std::optional<std::string> text = base64_decode(at.text());
  if (!text || !parse_json(*text)) at.fail("expected base64 of JSON");
  return *text;
}

Labels unwrapped_map(const Cursor& at) { return Field(parse_json(unwrapped_json(at)).value_or(nullptr)).text_map(); }

Labels amounts(const Cursor& at) {
  at.allow({"cpu", "memory"});
  Labels found;
  for (const Cursor& entry : at.entries()) {
    if (!entry) continue;
    if (const std::string problem = quantity_problem(entry.key(), entry.text()); !problem.empty()) entry.fail(problem);
    found[entry.key()] = entry.text();
  }
  return found;
}

Resources resources(const Cursor& at, const char* cpu, const char* memory) {
  if (!at) return {{{"cpu", cpu}, {"memory", memory}}};
  at.allow({"requests", "limits"});
  return {amounts(at["requests"]), amounts(at["limits"])};
}

/// By short name: gae, gae-java, gie, gle.
std::set<std::string> enabled_engines(const Cursor& engine) {
  const Labels short_names{{"analytical", "gae"}, {"analytical-java", "gae-java"}, {"interactive", "gie"},
                           {"learning", "gle"},   {"graphlearn", "gle"},           {"graphlearn-torch", "glt"}};
  const std::vector<std::string> known{"gae", "gae-java", "gie", "gle", "glt"};
  const Cursor list = engine["enabled_engines"];
  std::set<std::string> enabled;
  for (const std::string& item : split(list.text_or("gae,gie"), ',')) {
    const std::string name(trim(item));
    const std::string word = short_names.contains(name) ? short_names.at(name) : name;
    if (!word.empty() && std::count(known.begin(), known.end(), word) == 0)
      list.fail(fmt::format("unknown engine \"{}\"; {}", word, suggest(word, known)));
    enabled.insert(word);
  }
  for (const std::string& word : known) {
    if (engine["enable_" + replace_all(word, "-", "_")].flag()) enabled.insert(word);
  }
  if (enabled.contains("glt")) list.fail("graphlearn-torch (glt) is not supported");
  if (!enabled.contains("gae") && !enabled.contains("gae-java"))
    list.fail("gae or gae-java is needed, since it loads the graphs");
  return enabled;
}

void read_parts(const Cursor& launcher, bool hosts_mode, Settings& settings) {
  const Cursor image = launcher["image"];
  const Cursor engine = launcher["engine"];
  image.allow({"registry", "repository", "tag", "pull_secrets", "pull_policy"});
  engine.allow({"enabled_engines", "node_selector", "enable_gae", "enable_gae_java", "enable_gie", "enable_gle",
                "enable_glt", "preemptive", "gae_resource", "gie_executor_resource", "gie_frontend_resource",
                "gle_resource", "glt_resource"});
  settings.pull_policy = one_of(image["pull_policy"], {"IfNotPresent", "Always", "Never"});
  settings.pull_secrets = image["pull_secrets"].texts();
  std::erase(settings.pull_secrets, "");
  settings.node_selector = unwrapped_map(engine["node_selector"]);

  // A null registry means none, and an absent one the default.
  const std::string registry =
      image["registry"].key().empty() ? "registry.cn-hongkong.aliyuncs.com" : image["registry"].text_or("");
  const auto image_of = [&](std::string_view name) {
    return fmt::format("{}{}{}/{}:{}", registry, registry.empty() ? "" : "/", image["repository"].text_or("graphscope"),
                       name, image["tag"].text_or("0.29.0"));
  };
  const auto add = [&](const char* part, std::string_view name, const char* key, const char* cpu, const char* memory) {
    Resources needs = resources(engine[key], cpu, memory);
    if (!engine["preemptive"] || engine["preemptive"].flag()) needs.requests.clear();
    settings.parts[part] = {image_of(name), needs};
  };
  const std::set<std::string> enabled = hosts_mode ? std::set<std::string>{"gie", "gle"} : enabled_engines(engine);
  add("engine", enabled.contains("gae-java") ? "analytical-java" : "analytical", "gae_resource", "1", "4Gi");
  if (enabled.contains("gle")) add("graphlearn", "graphlearn", "gle_resource", "0.2", "1Gi");
  if (enabled.contains("gie")) {
    add("executor", "interactive-executor", "gie_executor_resource", "1", "2Gi");
    add("frontend", "interactive-frontend", "gie_frontend_resource", "0.5", "1Gi");
  }

  const Cursor dataset = launcher["dataset"];
  dataset.allow({"enable", "proxy"});
  if (!dataset["enable"].flag()) return;
  if (settings.local) dataset["enable"].fail("the dataset container needs Kubernetes");
  const Labels needs{{"cpu", "200m"}, {"memory", "64Mi"}};
  settings.parts["dataset"] = {image_of("dataset"), {needs, needs}};
  settings.dataset_path = "/dataset";
  settings.dataset_env = unwrapped_map(dataset["proxy"]);
}

void read_kubernetes(const Cursor& launcher, bool hosts_mode, Settings& settings) {
  launcher.allow({"namespace", "delete_namespace", "config_file", "deployment_mode", "service_type", "volumes",
                  "waiting_for_delete", "image", "engine", "dataset", "mars"});
  launcher["mars"].allow({"enable", "worker_resource", "scheduler_resource"});
  if (launcher["mars"]["enable"].flag())
    launcher["mars"]["enable"].fail("GraphScope 0.29 has no Mars containers; only the 0.13 flags have");
  if (one_of(launcher["deployment_mode"], {"eager", "lazy"}) == "lazy")
    launcher["deployment_mode"].fail("lazy is not supported; use eager");
  settings.namespace_name = launcher["namespace"].text_or("");
  settings.kubeconfig = launcher["config_file"].text_or("");
  settings.service_type = one_of(launcher["service_type"], {"NodePort", "LoadBalancer", "ClusterIP"});
  settings.delete_namespace = launcher["delete_namespace"].flag();
  settings.wait_for_deletion = launcher["waiting_for_delete"].flag();
  read_parts(launcher, hosts_mode, settings);
  read_volumes("kubernetes_launcher.volumes", unwrapped_json(launcher["volumes"]), settings);
}

void read_storage(const Cursor& vineyard, const Cursor& etcd, Settings& settings) {
  vineyard.allow({"socket", "rpc_port", "deployment_name", "image", "resource"});
  etcd.allow({"endpoint", "listening_client_port", "listening_peer_port", "replicas"});
  settings.vineyard_socket = vineyard["socket"].text_or("");
  settings.shared_vineyard = vineyard["deployment_name"].text_or("");
  settings.vineyard_port = number(vineyard["rpc_port"], 9600, 1, 65535);
  if (!settings.local && !settings.vineyard_socket.empty())
    vineyard["socket"].fail("pods cannot use a socket on this machine");
  if (settings.local && !settings.shared_vineyard.empty())
    vineyard["deployment_name"].fail("this needs Kubernetes; use vineyard.socket");
  const std::string image = vineyard["image"].text_or("vineyardcloudnative/vineyardd:latest");
  settings.parts["vineyard"] = {image, resources(vineyard["resource"], "0.2", "256Mi")};

  settings.etcd_urls = etcd_urls_of("hosts_launcher.etcd.endpoint", etcd["endpoint"].text_or(""));
  settings.etcd_members = number(etcd["replicas"], 1, 1, 99);
  settings.etcd_client_port = number(etcd["listening_client_port"], 2379, 1, 65535);
  settings.etcd_peer_port = number(etcd["listening_peer_port"], 2380, 1, 65535);
  // One vineyardd keeps its own metadata. The vineyard image has etcd in it.
  const bool needs_etcd =
      settings.local ? settings.vineyard_socket.empty() && settings.etcd_members > 1 : settings.shared_vineyard.empty();
  if (needs_etcd && settings.etcd_urls.empty()) settings.parts["etcd"] = {image};
}

}  // namespace

Settings from_config(std::string_view text, const std::string& file, bool local) {
  constexpr int ten_years = 315'360'000;
  const Node document = parse_document(text, file);
  Labels origins;
  const Cursor root(document, file, origins);
  const Cursor session = root["session"];
  const Cursor coordinator = root["coordinator"];
  const Cursor hosts = root["hosts_launcher"];
  root.allow({"solution", "launcher_type", "show_log", "log_level", "session", "coordinator", "vineyard",
              "hosts_launcher", "kubernetes_launcher", "operator_launcher"});
  session.allow({"num_workers", "default_local_num_workers", "reconnect", "instance_id", "timeout_seconds",
                 "dangling_timeout_seconds", "retry_time_seconds", "execution_mode"});
  coordinator.allow({"endpoint", "service_port", "http_port", "monitor", "monitor_port", "deployment_name",
                     "node_selector", "resource", "operator_mode"});
  hosts.allow({"hosts", "etcd", "dataset_download_retries"});
  one_of(root["solution"], {"GraphScope One"});
  const std::string type = one_of(root["launcher_type"], {"k8s", "hosts", "operator"});
  if (type == "operator")
    root["launcher_type"].fail("with operator, something else starts the engines; use k8s or hosts");
  if (coordinator["operator_mode"].flag())
    coordinator["operator_mode"].fail("with this, something else starts the engines");
  require_this_machine("hosts_launcher.hosts", hosts["hosts"].texts());

  Settings settings{.local = local || type == "hosts",
                    .id = checked_id("session.instance_id", session["instance_id"].text_or("")),
                    .workers = number(session["num_workers"], 2, 1, 10000),
                    .verbosity = verbosity_of("log_level", root["log_level"].text_or("info"), Era::v0_29),
                    .timeout = std::chrono::seconds(number(session["timeout_seconds"], 600, 0, ten_years))};
  if (const int seconds = number(session["dangling_timeout_seconds"], 600, -ten_years, ten_years); seconds > 0)
    settings.dangling_timeout = std::chrono::seconds(seconds);
  settings.coordinator_service = settings.coordinator_deployment = coordinator["deployment_name"].text_or("");
  read_kubernetes(root["kubernetes_launcher"], type == "hosts", settings);
  read_storage(root["vineyard"], hosts["etcd"], settings);
  return settings;
}

}  // namespace muster::graphscope
