// The coordinator's flags in GraphScope 0.13.
#include <fmt/format.h>

#include <algorithm>

#include "muster/error.hpp"
#include "plan/names.hpp"
#include "plan/quantity.hpp"
#include "recipes/graphscope/checks.hpp"
#include "runtime/text.hpp"

namespace muster::graphscope {
namespace {

Labels default_flags() {
  const std::string images = "registry.cn-hongkong.aliyuncs.com/graphscope/";
  return {{"cluster_type", "k8s"},
          {"port", "63800"},
          {"log_level", "info"},
          {"num_workers", "4"},
          {"instance_id", ""},
          {"preemptive", "true"},
          {"hosts", "localhost"},
          {"vineyard_socket", ""},
          {"etcd_addrs", ""},
          {"etcd_listening_client_port", "2379"},
          {"etcd_listening_peer_port", "2380"},
          {"k8s_namespace", ""},
          {"k8s_service_type", "NodePort"},
          {"k8s_coordinator_name", ""},
          {"k8s_coordinator_service_name", ""},
          {"k8s_gs_image", images + "graphscope:0.13.0"},
          {"k8s_etcd_image", images + "etcd:v3.4.13"},
          {"k8s_dataset_image", images + "dataset:0.13.0"},
          {"mount_dataset", ""},
          {"k8s_image_pull_policy", "IfNotPresent"},
          {"k8s_image_pull_secrets", "graphscope"},
          {"k8s_etcd_num_pods", "3"},
          {"k8s_etcd_cpu", "1.0"},
          {"k8s_etcd_mem", "256Mi"},
          {"k8s_vineyard_daemonset", ""},
          {"k8s_vineyard_cpu", "1.0"},
          {"k8s_vineyard_mem", "256Mi"},
          {"vineyard_shared_mem", "8Gi"},
          {"k8s_engine_cpu", "1.0"},
          {"k8s_engine_mem", "256Mi"},
          {"k8s_with_mars", "false"},
          {"k8s_mars_worker_cpu", "0.5"},
          {"k8s_mars_worker_mem", "4Gi"},
          {"k8s_mars_scheduler_cpu", "0.5"},
          {"k8s_mars_scheduler_mem", "2Gi"},
          {"k8s_volumes", "{}"},
          {"timeout_seconds", "600"},
          {"dangling_timeout_seconds", "600"},
          {"waiting_for_delete", "false"},
          {"k8s_delete_namespace", "false"}};
}

class Flags {
 public:
  explicit Flags(const Labels& given) : values_(default_flags()) {
    std::vector<std::string> known;
    for (const auto& entry : values_) known.push_back("--" + entry.first);
    for (const auto& [name, value] : given) {
      if (!values_.contains(name))
        throw InputError(fmt::format("unknown flag --{}; {}", name, suggest("--" + name, known)));
      values_[name] = value;
    }
  }

  [[nodiscard]] const std::string& text(const std::string& name) const { return values_.at(name); }

  /// The client spells out Python's None.
  [[nodiscard]] std::string optional(const std::string& name) const {
    return lower_case(text(name)) == "none" ? "" : text(name);
  }

  [[nodiscard]] int number(const std::string& name, int lowest, int highest) const {
    const auto value = parse_integer(text(name));
    if (!value || *value < lowest || *value > highest)
      refuse_setting("--" + name,
                     fmt::format("\"{}\" is not a whole number from {} to {}", text(name), lowest, highest));
    return static_cast<int>(*value);
  }

  [[nodiscard]] bool is_on(const std::string& name) const {
    const std::string word = "," + lower_case(text(name)) + ",";
    if (contains(",,true,t,yes,y,1,", word)) return true;
    if (!contains(",false,f,no,n,0,", word)) refuse_setting("--" + name, "expected true or false");
    return false;
  }

  [[nodiscard]] std::string choice(const std::string& name, const std::vector<std::string>& choices) const {
    if (std::count(choices.begin(), choices.end(), text(name)) == 0)
      refuse_setting("--" + name, suggest(text(name), choices));
    return text(name);
  }

  [[nodiscard]] std::string quantity(const std::string& name, const std::string& resource) const {
    if (const std::string problem = quantity_problem(resource, text(name)); !problem.empty())
      refuse_setting("--" + name, problem);
    return text(name);
  }

  /// Preemptive requests are small, but never above the limits.
  [[nodiscard]] Part part(const std::string& stem, const std::string& image_flag,
                          const std::string& preemptive_memory) const {
    const Labels limits{{"cpu", quantity(stem + "_cpu", "cpu")}, {"memory", quantity(stem + "_mem", "memory")}};
    Labels requests = limits;
    for (const auto& [resource, small] : Labels{{"cpu", "0.2"}, {"memory", preemptive_memory}}) {
      if (is_on("preemptive") && parse_quantity(small) < parse_quantity(limits.at(resource)))
        requests[resource] = small;
    }
    return {text(image_flag), {requests, limits}};
  }

 private:
  Labels values_;
};

void read_parts(const Flags& flags, Settings& settings) {
  settings.parts["engine"] = flags.part("k8s_engine", "k8s_gs_image", "1Gi");
  settings.parts["vineyard"] = flags.part("k8s_vineyard", "k8s_gs_image", "128Mi");
  if (settings.etcd_urls.empty()) settings.parts["etcd"] = flags.part("k8s_etcd", "k8s_etcd_image", "128Mi");
  if (flags.is_on("k8s_with_mars")) {
    settings.parts["mars"] = flags.part("k8s_mars_worker", "k8s_gs_image", "1Gi");
    settings.parts["scheduler"] = flags.part("k8s_mars_scheduler", "k8s_gs_image", "1Gi");
  }
  if (settings.dataset_path.empty()) return;
  if (settings.local || !settings.dataset_path.starts_with('/'))
    refuse_setting("--mount_dataset", "this needs Kubernetes, and an absolute path");
  const Labels needs{{"cpu", "250m"}, {"memory", "64Mi"}};
  settings.parts["dataset"] = {flags.text("k8s_dataset_image"), {needs, needs}};
}

}  // namespace

Labels read_flags(const std::vector<std::string>& words) {
  Labels flags;
  for (std::size_t at = 0; at < words.size(); ++at) {
    const std::string& word = words[at];
    if (!word.starts_with("--")) throw InputError(fmt::format("expected a flag, not \"{}\"", word));
    const std::size_t equals = word.find('=');
    std::string& value = flags[word.substr(2, equals - 2)] = "";
    if (equals != std::string::npos) {
      value = word.substr(equals + 1);
    } else if (at + 1 < words.size() && !words[at + 1].starts_with("--")) {
      value = words[++at];
    }
  }
  return flags;
}

Settings from_flags(Labels given, bool local) {
  constexpr int ten_years = 315'360'000;
  const Flags flags(given);
  const bool hosts_mode = flags.choice("cluster_type", {"k8s", "hosts"}) == "hosts";
  Settings settings{.era = Era::v0_13,
                    .local = local || hosts_mode,
                    .id = checked_id("--instance_id", flags.text("instance_id")),
                    .workers = flags.number("num_workers", 1, 10000),
                    .verbosity = verbosity_of("--log_level", flags.text("log_level"), Era::v0_13),
                    .timeout = std::chrono::seconds(flags.number("timeout_seconds", 0, ten_years)),
                    .namespace_name = flags.optional("k8s_namespace"),
                    .service_type = flags.choice("k8s_service_type", {"NodePort", "LoadBalancer", "ClusterIP"}),
                    .coordinator_deployment = flags.optional("k8s_coordinator_name"),
                    .coordinator_service = flags.optional("k8s_coordinator_service_name"),
                    .delete_namespace = flags.is_on("k8s_delete_namespace"),
                    .wait_for_deletion = flags.is_on("waiting_for_delete"),
                    .pull_policy = flags.choice("k8s_image_pull_policy", {"IfNotPresent", "Always", "Never"}),
                    .dataset_path = flags.optional("mount_dataset"),
                    .etcd_urls = etcd_urls_of("--etcd_addrs", flags.optional("etcd_addrs")),
                    .etcd_members = hosts_mode && !given.contains("k8s_etcd_num_pods")
                                        ? 1
                                        : std::max(1, flags.number("k8s_etcd_num_pods", 0, 99)),
                    .etcd_client_port = flags.number("etcd_listening_client_port", 1, 65535),
                    .etcd_peer_port = flags.number("etcd_listening_peer_port", 1, 65535),
                    .vineyard_socket = flags.optional("vineyard_socket"),
                    .shared_vineyard = flags.optional("k8s_vineyard_daemonset"),
                    .store_size = flags.quantity("vineyard_shared_mem", "memory")};
  if (const int port = flags.number("port", 1, 65535); given.contains("port")) {
    settings.warnings.push_back(
        fmt::format("--port {} is the coordinator's to serve; muster answers on its control socket", port));
  }
  if (const int seconds = flags.number("dangling_timeout_seconds", -ten_years, ten_years); seconds >= 0)
    settings.dangling_timeout = std::chrono::seconds(seconds);
  for (const std::string& secret : split(flags.text("k8s_image_pull_secrets"), ',')) {
    if (!trim(secret).empty()) settings.pull_secrets.emplace_back(trim(secret));
  }
  require_this_machine("--hosts", split(flags.text("hosts"), ','));
  if (!settings.local && !settings.vineyard_socket.empty())
    refuse_setting("--vineyard_socket", "pods cannot use a socket on this machine");
  if (settings.local && !settings.shared_vineyard.empty())
    refuse_setting("--k8s_vineyard_daemonset", "this needs Kubernetes; use --vineyard_socket");
  read_parts(flags, settings);
  read_volumes("--k8s_volumes", flags.text("k8s_volumes"), settings);
  if (!settings.local && settings.shared_vineyard.empty() &&
      parse_quantity(settings.store_size) > parse_quantity(flags.text("k8s_vineyard_mem"))) {
    settings.warnings.push_back(
        fmt::format("--vineyard_shared_mem {} is above --k8s_vineyard_mem {}, so vineyard may run out of memory before "
                    "its store is full",
                    settings.store_size, flags.text("k8s_vineyard_mem")));
  }
  return settings;
}

}  // namespace muster::graphscope
