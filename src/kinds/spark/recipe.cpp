// muster, not the driver, starts the executors: so they are supervised and their lines are shown, the driver needs no
// rights in the cluster, and the same works on one machine. The driver gets a standalone master of its own with no
// workers, and takes the executors that report to it.

#include "kinds/spark/recipe.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kinds/common/pod_template.hpp"
#include "kinds/spark/settings.hpp"
#include "kinds/spark/spark_pods.hpp"
#include "plan/names.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {

constexpr const char* find_spark = "PATH=${SPARK_HOME:-/opt/spark}/bin:$PATH\n";
// Hadoop and Ivy need the user to have a name and a home. A cluster may have chosen one that the image does not know.
constexpr const char* name_the_user = R"sh(if ! whoami >/dev/null 2>&1; then
  export HOME=$MUSTER_WORKSPACE NSS_WRAPPER_PASSWD=$MUSTER_WORKSPACE/.passwd NSS_WRAPPER_GROUP=$MUSTER_WORKSPACE/.group
  echo "spark:x:$UID:$(id -g)::$HOME:/bin/false" >"$NSS_WRAPPER_PASSWD"
  echo "spark:x:$(id -g):" >"$NSS_WRAPPER_GROUP"
  if [ -w /etc/passwd ]; then cat "$NSS_WRAPPER_PASSWD" >>/etc/passwd; else
    export LD_PRELOAD="libnss_wrapper.so${LD_PRELOAD:+ $LD_PRELOAD}"; fi
fi
)sh";
constexpr const char* driver_script = R"sh(exec spark-submit "$@")sh";
// The block manager's port opens only once the scheduler takes executors. A replaced executor needs a new id.
// It fetches the application's files into its working folder.
constexpr const char* executor_script =
    R"sh(until (: <>"/dev/tcp/$SPARK_DRIVER_HOST/$SPARK_DRIVER_BLOCKS_PORT") 2>/dev/null; do sleep 0.1; done
export SPARK_EXECUTOR_ID=$((SPARK_RESTARTS * MUSTER_REPLICAS + MUSTER_INDEX + 1))
[ -w . ] || cd "$MUSTER_WORKSPACE"
exec spark-class org.apache.spark.executor.CoarseGrainedExecutorBackend --executor-id "$SPARK_EXECUTOR_ID" \
  --driver-url "$SPARK_DRIVER_URL" --hostname "$SPARK_LOCAL_IP" "$@")sh";

void check_spec(const Cursor& spec) {
  spec.allow({"arguments",
              "batchScheduler",
              "batchSchedulerOptions",
              "deps",
              "driver",
              "driverIngressOptions",
              "driverPodDisruptionBudget",
              "dynamicAllocation",
              "executor",
              "failureRetries",
              "hadoopConf",
              "hadoopConfigMap",
              "image",
              "imagePullPolicy",
              "imagePullSecrets",
              "mainApplicationFile",
              "mainClass",
              "memoryOverheadFactor",
              "mode",
              "monitoring",
              "nodeSelector",
              "proxyUser",
              "pythonVersion",
              "restartPolicy",
              "retryInterval",
              "sparkConf",
              "sparkConfigMap",
              "sparkUIOptions",
              "sparkVersion",
              "suspend",
              "timeToLiveSeconds",
              "type",
              "volumes"});
  refuse_if_given(spec["driverPodDisruptionBudget"], "since it makes no PodDisruptionBudget");
  refuse_if_given(spec["monitoring"], "since it adds no exporter");
  for (const char* key : {"sparkUIOptions", "driverIngressOptions"})
    refuse_if_given(spec[key], "since it makes no Ingress (`muster forward NAME/driver 4040:ui` reaches the UI)");
  refuse_if_given(spec["dynamicAllocation"]["enabled"], "since its size is fixed");
  for (const Cursor& entry : spec["sparkConf"].entries()) {
    const std::string& key = entry.key();
    if (key == "spark.master" || key == "spark.authenticate" || key == "spark.dynamicAllocation.enabled") {
      refuse_if_given(entry, "since muster starts the executors, not Spark's Kubernetes backend");
    }
  }
}

std::vector<std::string> submit_arguments(const JobDraft& draft, const Cursor& spec, const Labels& conf,
                                          const SparkSize& executor) {
  std::vector<std::string> words{"--master",
                                 fmt::format("local-cluster[0,{},{}]", executor.cores, executor.heap_mebibytes),
                                 "--name", draft.job.name};
  for (const auto& [key, flag] : {std::pair{"mainClass", "--class"}, {"proxyUser", "--proxy-user"}}) {
    if (spec[key]) words.insert(words.end(), {flag, spec[key].text()});
  }
  const Labels flags{{"jars", "--jars"},
                     {"files", "--files"},
                     {"pyFiles", "--py-files"},
                     {"archives", "--archives"},
                     {"packages", "--packages"},
                     {"excludePackages", "--exclude-packages"},
                     {"repositories", "--repositories"}};
  for (const Cursor& entry : spec["deps"].entries()) {
    if (!flags.contains(entry.key())) entry.fail("unknown kind of dependency");
    if (!entry.texts().empty()) words.insert(words.end(), {flags.at(entry.key()), join(entry.texts(), ",")});
  }
  for (const auto& [key, value] : conf) words.insert(words.end(), {"--conf", fmt::format("{}={}", key, value)});
  words.push_back(spec.require("mainApplicationFile").text());
  for (const Cursor& word : spec["arguments"].items()) words.push_back(word.text());
  return words;
}

/// A Spark worker would pass these to its executors. Java 8 ignores them.
std::string executor_java_options(const std::string& own) {
  std::string options =
      "-XX:+IgnoreUnrecognizedVMOptions -Dio.netty.tryReflectionSetAccessible=true "
      "--add-opens=java.security.jgss/sun.security.krb5=ALL-UNNAMED";
  for (const char* package : {"java.lang", "java.lang.invoke", "java.lang.reflect", "java.io", "java.net", "java.nio",
                              "java.util", "java.util.concurrent", "java.util.concurrent.atomic", "jdk.internal.ref",
                              "sun.nio.ch", "sun.nio.cs", "sun.security.action", "sun.util.calendar"}) {
    options += fmt::format(" --add-opens=java.base/{}=ALL-UNNAMED", package);
  }
  return options + " " + own;
}

Injection injection_for(const JobDraft& draft, const Cursor& spec, const std::string& side) {
  const std::string& name = draft.job.name;
  const Cursor conf = spec["sparkConf"];
  const std::string driver =
      spec["driver"]["podName"].text_or(conf["spark.kubernetes.driver.pod.name"].text_or(name + "-driver"));
  const auto port = [](const char* which) { return Reference{Reference::Kind::port, "driver", 0, which}; };
  Injection injection{.container = "spark-kubernetes-" + side,
                      .env = {{"SPARK_APPLICATION_ID", name},
                              {"SPARK_DRIVER_HOST", draft.host(driver)},
                              {"SPARK_DRIVER_PORT", port("rpc")},
                              {"SPARK_DRIVER_BLOCKS_PORT", port("blocks")},
                              {"SPARK_DRIVER_UI_PORT", port("ui")}},
                      .pod = {.labels = {{"spark-role", side},
                                         {"spark-app-name", name},
                                         {"spark-app-selector", name},
                                         {"sparkoperator.k8s.io/app-name", name}}}};
  if (const std::string version = spec["sparkVersion"].text_or(""); !version.empty() && is_label_value(version))
    injection.pod.labels["spark-version"] = version;
  if (!conf["spark.local.dir"]) injection.default_env["SPARK_LOCAL_DIRS"] = Reference{Reference::Kind::workspace};
  if (side == "driver") {
    injection.pod.name = driver;
    return injection;
  }
  injection.env["SPARK_DRIVER_URL"] =
      Value::join({"spark://CoarseGrainedScheduler@" + draft.host(driver) + ":", port("rpc")});
  injection.env["SPARK_RESOURCE_PROFILE_ID"] = injection.pod.labels["spark-exec-resourceprofile-id"] = "0";
  injection.pod.replica_labels["spark-exec-id"] = Reference{.kind = Reference::Kind::index, .offset = 1};
  if (const Cursor prefix = conf["spark.kubernetes.executor.podNamePrefix"]) {
    injection.pod.prefix = prefix.text() + "-exec";
    injection.pod.first_number = 1;
  }
  return injection;
}

JsonObject variable_from_pod(const char* name, const char* field) {
  return {{"name", name}, {"valueFrom", JsonObject{{"fieldRef", json_object({{"fieldPath", field}})}}}};
}

RoleSpec spark_role(JobDraft& draft, const Cursor& spec, const std::string& side, const SparkSize& size,
                    const std::vector<std::string>& arguments, const Labels& env) {
  const Injection injection = injection_for(draft, spec, side);
  JsonArray variables = env_list(env);
  for (const char* name : {"SPARK_LOCAL_IP", side == "driver" ? "SPARK_DRIVER_BIND_ADDRESS" : "SPARK_EXECUTOR_POD_IP"})
    variables.emplace_back(variable_from_pod(name, "status.podIP"));
  if (side == "executor") variables.emplace_back(variable_from_pod("SPARK_EXECUTOR_POD_NAME", "metadata.name"));
  const std::string script =
      escape_dollars(std::string(find_spark) + name_the_user + (side == "driver" ? driver_script : executor_script));
  const JsonObject container{{"name", injection.container},
                             {"command", json_array({"bash", "-c", script, "spark"})},
                             {"args", json_array(arguments)},
                             {"env", variables}};
  const Node pod = to_node(spark_template(spec, side, size, container), spec[side].node().line);
  RoleSpec role = role_from_template(draft, side, draft.cursor(pod, "spec." + side), injection);
  role.pod.annotations[memory_setting_annotation] =
      fmt::format("spec.{}.{}", side, spec[side]["memoryLimit"] ? "memoryLimit" : "memoryOverhead");
  return role;
}

Restart read_restart(const Cursor& at) {
  at.allow({"type", "onFailureRetries", "onFailureRetryInterval", "onSubmissionFailureRetries",
            "onSubmissionFailureRetryInterval"});
  const auto when = static_cast<Restart::When>(at["type"] ? at["type"].choice({"Never", "OnFailure", "Always"}) : 0);
  return {.when = when,
          .limit = when == Restart::When::always ? endless_restarts : count_at(at["onFailureRetries"], 0),
          .backoff = std::chrono::seconds(count_at(at["onFailureRetryInterval"], 5))};
}

}  // namespace

void plan_spark(JobDraft& draft, const Cursor& spec) {
  check_spec(spec);
  Labels conf = spec["sparkConf"].text_map();
  std::erase_if(conf, [](const auto& entry) { return entry.first.starts_with(kubernetes_settings); });
  for (const auto& [key, value] : spec["hadoopConf"].text_map()) conf["spark.hadoop." + key] = value;
  const SparkSize driver_size = read_spark_size(spec, "driver", conf);
  const SparkSize executor_size = read_spark_size(spec, "executor", conf);
  // Spark on Kubernetes starts two unless told, and its operator one.
  const int executors =
      count_at(spec["executor"]["instances"], count_at(spec["sparkConf"]["spark.executor.instances"], 1, 1), 1);
  if (spec["driver"]["javaOptions"]) conf["spark.driver.extraJavaOptions"] = spec["driver"]["javaOptions"].text();

  Labels executor_env{{"SPARK_EXECUTOR_CORES", std::to_string(executor_size.cores)},
                      {"SPARK_EXECUTOR_MEMORY", fmt::format("{}m", executor_size.heap_mebibytes)},
                      {"SPARK_EXECUTOR_OPTS", executor_java_options(spec["executor"]["javaOptions"].text_or(
                                                  spec["sparkConf"]["spark.executor.extraJavaOptions"].text_or("")))}};
  if (conf.contains("spark.executor.extraClassPath"))
    executor_env["SPARK_EXECUTOR_CLASSPATH"] = conf.at("spark.executor.extraClassPath");
  for (const auto& [key, value] : conf) {
    if (constexpr std::string_view prefix = "spark.executorEnv."; key.starts_with(prefix))
      executor_env[key.substr(prefix.size())] = value;
  }

  // As on Kubernetes, the first tasks wait a while for most of the executors.
  conf.insert({{"spark.scheduler.minRegisteredResourcesRatio", "0.8"}, {"spark.ui.port", "$(SPARK_DRIVER_UI_PORT)"}});
  conf["spark.cores.max"] = std::to_string(std::int64_t{executors} * executor_size.cores);
  conf["spark.executor.instances"] = std::to_string(executors);
  conf["spark.driver.host"] = "$(SPARK_LOCAL_IP)";
  conf["spark.driver.port"] = "$(SPARK_DRIVER_PORT)";
  conf["spark.driver.blockManager.port"] = "$(SPARK_DRIVER_BLOCKS_PORT)";

  RoleSpec driver =
      spark_role(draft, spec, "driver", driver_size, submit_arguments(draft, spec, conf, executor_size), {});
  driver.ports = {{"rpc", 7078}, {"blocks", 7079}, {"ui", 4040}};
  // Beside the operator's Service for the UI, one has the pod's name, and one the name that it has as a replica.
  driver.expose = {{.name = draft.job.name + "-ui-svc", .ports = {"ui"}},
                   {.type = "Headless", .unready = true},
                   {.type = "Headless", .per_replica = true, .unready = true}};
  driver.restart = read_restart(spec["restartPolicy"]);

  RoleSpec executor =
      spark_role(draft, spec, "executor", executor_size,
                 {"--cores", std::to_string(executor_size.cores), "--app-id", draft.job.name}, executor_env);
  executor.replicas = executors;
  executor.hosts = {"driver"};
  executor.main.env["SPARK_RESTARTS"] = Reference{Reference::Kind::restarts};
  executor.restart = {.when = Restart::When::on_failure};
  if (draft.place.local) executor.main.workdir = Reference{Reference::Kind::workspace};
  const Json of_driver = parse_json(driver.pod.overlay).value_or(nullptr);
  // The executor's own account, which is in its overlay, outranks this.
  executor.pod.service_account = Field(of_driver)["serviceAccountName"].text();

  Plan& plan = draft.result.plan;
  plan.roles = {std::move(driver), std::move(executor)};
  plan.until = "driver";
  plan.suspended = spec["suspend"].flag();
  plan.min_resources = spec["batchSchedulerOptions"]["resources"].text_map();
  if (spec["timeToLiveSeconds"]) draft.result.time_to_live.emplace(count_at(spec["timeToLiveSeconds"], 0));
}

}  // namespace muster
