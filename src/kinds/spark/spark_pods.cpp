#include "kinds/spark/spark_pods.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "kinds/spark/settings.hpp"
#include "plan/quantity.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {

constexpr std::int64_t least_overhead = 384;

/// Reads an amount in the JVM's units, in which both `512m` and a bare 512 mean 512 MiB.
std::int64_t mebibytes(const Cursor& at, const std::string& text) {
  const std::string lower = lower_case(text);
  const std::size_t digits = std::min(lower.find_first_not_of("0123456789"), lower.size());
  const std::string unit = lower.substr(digits);
  const std::size_t power = unit.empty() ? 1 : std::string_view("kmgt").find(unit[0]);
  const auto number = parse_integer(lower.substr(0, digits));
  if (!number || digits > 9 || power == std::string_view::npos || (unit.size() > 1 && unit.substr(1) != "b")) {
    at.fail(fmt::format("\"{}\" is not an amount of memory as Spark writes it, such as 512m or 2g", text));
  }
  return (*number << (10 * power)) >> 10;
}

void append_all(JsonObject& parent, std::string_view key, const Cursor& items) {
  for (const Cursor& item : items.items()) append(parent, key, to_object(item.node()));
}

class SparkPod {
 public:
  SparkPod(const Cursor& spec, const std::string& side, JsonObject container)
      : spec_(spec), own_(spec.require(side)), container_(std::move(container)) {}

  JsonObject build(const SparkSize& size) && {
    check_keys();
    add_resources(size);
    add_variables();
    add_volumes();
    add_placement();
    for (const char* key : {"lifecycle", "ports", "securityContext", "envFrom"}) copy(own_[key], container_, key);
    copy(own_["image"] ? own_["image"] : spec_["image"], container_, "image");
    copy(spec_["imagePullPolicy"], container_, "imagePullPolicy");
    append(pod_, "containers", container_);
    append_all(pod_, "containers", own_["sidecars"]);
    append_all(pod_, "initContainers", own_["initContainers"]);

    Labels annotations = own_["annotations"].text_map();
    if (const Cursor queue = spec_["batchSchedulerOptions"]["queue"]) annotations[volcano_queue] = queue.text();
    Json merged = template_from_settings(spec_["sparkConf"], own_.key(), std::string(container_["name"].as_string()));
    if (own_["template"]) merge_overlay(merged, to_object(own_["template"].node()));
    merge_overlay(merged, JsonObject{{"metadata", JsonObject{{"labels", json_object(own_["labels"].text_map())},
                                                             {"annotations", json_object(annotations)}}},
                                     {"spec", pod_}});
    return merged.as_object();
  }

 private:
  static void copy(const Cursor& from, JsonObject& to, std::string_view key) {
    if (from) to[key] = to_object(from.node());
  }

  void check_keys() const {
    own_.allow({"affinity",
                "annotations",
                "configMaps",
                "coreLimit",
                "coreRequest",
                "cores",
                "deleteOnTermination",
                "dnsConfig",
                "env",
                "envFrom",
                "envSecretKeyRefs",
                "envVars",
                "gpu",
                "hostAliases",
                "hostNetwork",
                "image",
                "initContainers",
                "instances",
                "javaOptions",
                "kubernetesMaster",
                "labels",
                "lifecycle",
                "memory",
                "memoryLimit",
                "memoryOverhead",
                "nodeSelector",
                "podName",
                "podSecurityContext",
                "ports",
                "priorityClassName",
                "schedulerName",
                "secrets",
                "securityContext",
                "serviceAccount",
                "serviceAnnotations",
                "serviceLabels",
                "shareProcessNamespace",
                "sidecars",
                "template",
                "terminationGracePeriodSeconds",
                "tolerations",
                "volumeMounts"});
    for (const char* key : {"kubernetesMaster", "serviceAnnotations", "serviceLabels"})
      refuse_if_given(own_[key], "since muster makes the pods and Services");
  }

  void add_resources(const SparkSize& size) {
    const std::int64_t limit =
        own_["memoryLimit"] ? mebibytes(own_["memoryLimit"], own_["memoryLimit"].text()) : size.pod_mebibytes;
    Labels limits{{"memory", fmt::format("{}Mi", limit)}};
    if (own_["coreLimit"]) limits["cpu"] = own_["coreLimit"].text();
    if (own_["gpu"]) limits[own_["gpu"].require("name").text()] = own_["gpu"].require("quantity").text();
    const Cursor setting = spec_["sparkConf"][fmt::format("{}{}.request.cores", kubernetes_settings, own_.key())];
    const Labels requests{{"cpu", own_["coreRequest"].text_or(setting.text_or(std::to_string(size.cores)))},
                          {"memory", fmt::format("{}Mi", size.pod_mebibytes)}};
    container_["resources"] = JsonObject{{"requests", json_object(requests)}, {"limits", json_object(limits)}};
  }

  void set(const std::string& name, const std::string& value) {
    append(container_, "env", json_object({{"name", name}, {"value", value}}));
  }

  void add_variables() {
    for (const auto& [name, value] : own_["envVars"].text_map()) set(name, value);
    append_all(container_, "env", own_["env"]);
    for (const Cursor& entry : own_["envSecretKeyRefs"].entries()) {
      append(container_, "env",
             JsonObject{{"name", entry.key()},
                        {"valueFrom", JsonObject{{"secretKeyRef", json_object(entry.text_map())}}}});
    }
  }

  void mount(const std::string& object, const std::string& path, bool secret) {
    const std::string name = object + (secret ? "-volume" : "-vol");
    append(pod_, "volumes",
           JsonObject{{"name", name},
                      {secret ? "secret" : "configMap", json_object({{secret ? "secretName" : "name", object}})}});
    append(container_, "volumeMounts", json_object({{"name", name}, {"mountPath", path}}));
  }

  void add_volumes() {
    std::vector<Cursor> users = own_["sidecars"].items();
    for (const Cursor& step : own_["initContainers"].items()) users.push_back(step);
    users.push_back(own_);
    std::set<std::string> mounted;
    for (const Cursor& user : users) {
      for (const Cursor& mount : user["volumeMounts"].items()) mounted.insert(mount.require("name").text());
    }
    for (const Cursor& volume : spec_["volumes"].items()) {
      if (mounted.contains(volume.require("name").text())) append(pod_, "volumes", to_object(volume.node()));
    }
    std::vector<std::string> scratch;
    for (const Cursor& mount : own_["volumeMounts"].items()) {
      if (mount["name"].text().starts_with("spark-local-dir-")) scratch.push_back(mount.require("mountPath").text());
    }
    if (!scratch.empty()) set("SPARK_LOCAL_DIRS", join(scratch, ","));
    append_all(container_, "volumeMounts", own_["volumeMounts"]);
    for (const Cursor& item : own_["configMaps"].items())
      mount(item.require("name").text(), item.require("path").text(), false);
    for (const Cursor& item : own_["secrets"].items()) {
      const std::string path = item.require("path").text();
      mount(item.require("name").text(), path, true);
      if (item["secretType"].text_or("") == "GCPServiceAccount")
        set("GOOGLE_APPLICATION_CREDENTIALS", path + "/key.json");
      if (item["secretType"].text_or("") == "HadoopDelegationToken")
        set("HADOOP_TOKEN_FILE_LOCATION", path + "/hadoop.token");
    }
    for (const auto& [key, variable, path] : {std::array{"sparkConfigMap", "SPARK_CONF_DIR", "/etc/spark/conf"},
                                              {"hadoopConfigMap", "HADOOP_CONF_DIR", "/etc/hadoop/conf"}}) {
      if (!spec_[key]) continue;
      mount(spec_[key].text(), path, false);
      set(variable, path);
    }
  }

  void add_placement() {
    copy(spec_["batchScheduler"], pod_, "schedulerName");
    copy(spec_["batchSchedulerOptions"]["priorityClassName"], pod_, "priorityClassName");
    copy(spec_["nodeSelector"], pod_, "nodeSelector");
    for (const char* key : {"affinity", "dnsConfig", "hostAliases", "hostNetwork", "nodeSelector", "priorityClassName",
                            "schedulerName", "shareProcessNamespace", "terminationGracePeriodSeconds", "tolerations"}) {
      copy(own_[key], pod_, key);
    }
    copy(own_["podSecurityContext"], pod_, "securityContext");
    copy(own_["serviceAccount"], pod_, "serviceAccountName");
    for (const std::string& secret : spec_["imagePullSecrets"].texts())
      append(pod_, "imagePullSecrets", json_object({{"name", secret}}));
  }

  Cursor spec_;
  Cursor own_;
  JsonObject container_;
  JsonObject pod_;
};

}  // namespace

SparkSize read_spark_size(const Cursor& spec, const std::string& side, Labels& conf) {
  const Cursor own = spec.require(side);
  const auto setting = [&](const std::string& key, const std::string& fallback) {
    const std::string name = fmt::format("spark.{}.{}", side, key);
    const Cursor at = own[key] ? own[key] : spec["sparkConf"][name];
    return std::pair(at, conf[name] = at.text_or(fallback));
  };
  SparkSize size{.cores = count_at(setting("cores", "1").first, 1, 1)};
  size.heap_mebibytes = std::apply(mebibytes, setting("memory", "1g"));
  const bool jvm_only = spec.require("type").choice({"Java", "Scala", "Python", "R"}) < 2;
  const Cursor given = spec["sparkConf"];
  const auto factor =
      parse_quantity(given["spark." + side + ".memoryOverheadFactor"].text_or(spec["memoryOverheadFactor"].text_or(
          given["spark.kubernetes.memoryOverheadFactor"].text_or(jvm_only ? "0.1" : "0.4"))));
  if (!factor || *factor > 100) spec["memoryOverheadFactor"].fail("expected a fraction, such as 0.1");
  const std::int64_t usual = std::max<std::int64_t>(least_overhead, std::llround(*factor * size.heap_mebibytes));
  size.pod_mebibytes = size.heap_mebibytes + std::apply(mebibytes, setting("memoryOverhead", std::to_string(usual)));
  const auto add = [&](const Cursor& at) {
    size.pod_mebibytes += at && side == "executor" ? mebibytes(at, at.text()) : 0;
  };
  if (given["spark.memory.offHeap.enabled"].text_or("") == "true") add(given["spark.memory.offHeap.size"]);
  if (!jvm_only) add(given["spark.executor.pyspark.memory"]);
  return size;
}

JsonObject spark_template(const Cursor& spec, const std::string& side, const SparkSize& size, JsonObject container) {
  return SparkPod(spec, side, std::move(container)).build(size);
}

}  // namespace muster
