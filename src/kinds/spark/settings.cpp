#include "kinds/spark/settings.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace muster {
namespace {

/// They say how spark-submit or the driver talk to the API server, which neither does in a session.
bool only_concerns_submission(std::string_view key) {
  constexpr std::array beginnings{"allocation.",
                                  "appKillPodDeletionGracePeriod",
                                  "authenticate.",
                                  "configMap.maxSize",
                                  "context",
                                  "driver.connectionTimeout",
                                  "driver.master",
                                  "driver.ownPersistentVolumeClaim",
                                  "driver.requestTimeout",
                                  "driver.reusePersistentVolumeClaim",
                                  "driver.service.deleteOnTermination",
                                  "executor.apiPollingInterval",
                                  "executor.checkAllContainers",
                                  "executor.deleteOnTermination",
                                  "executor.enableApi",
                                  "executor.enablePollingWithResourceVersion",
                                  "executor.eventProcessingInterval",
                                  "executor.missingPodDetectDelta",
                                  "file.upload.path",
                                  "namespace",
                                  "pyspark.pythonVersion",
                                  "report.interval",
                                  "resource.type",
                                  "submission.",
                                  "trust.certificates"};
  return std::any_of(beginnings.begin(), beginnings.end(), [&](const char* each) { return key.starts_with(each); });
}

/// The pod's size and name are worked out elsewhere.
bool is_read_elsewhere(std::string_view key) {
  return key == "memoryOverheadFactor" || key == "driver.pod.name" || key == "executor.podNamePrefix" ||
         key == "driver.request.cores" || key == "executor.request.cores";
}

/// Takes `beginning` off `key` if it is there.
bool take(std::string_view& key, std::string_view beginning) {
  if (!key.starts_with(beginning)) return false;
  key.remove_prefix(beginning.size());
  return true;
}

class SettingsReader {
 public:
  explicit SettingsReader(std::string container) : container_(std::move(container)) { to_container({}); }

  /// Each of these two returns false for a key that it does not know.
  bool read_shared(std::string_view key, const Cursor& at) {
    const std::string value = at.text_or("");
    if (take(key, "node.selector.")) return to_pod({{"nodeSelector", JsonObject{{key, value}}}});
    if (key == "scheduler.name") return to_pod({{"schedulerName", value}});
    if (key == "container.image") return to_container({{"image", value}});
    if (key == "container.image.pullPolicy") return to_container({{"imagePullPolicy", value}});
    if (key != "container.image.pullSecrets") return false;
    for (const std::string& secret : split(value, ','))
      to_pod({{"imagePullSecrets", only(JsonObject{{"name", trim(secret)}})}});
    return true;
  }

  bool read_own(std::string_view key, const Cursor& at) {
    const std::string value = at.text_or("");
    if (take(key, "label.")) return merge({{"metadata", JsonObject{{"labels", JsonObject{{key, value}}}}}});
    if (take(key, "annotation.")) return merge({{"metadata", JsonObject{{"annotations", JsonObject{{key, value}}}}}});
    if (take(key, "env.")) return to_container({{"env", only(JsonObject{{"name", key}, {"value", value}})}});
    if (key == "serviceAccountName") return to_pod({{"serviceAccountName", value}});
    if (key == "limit.cores") return to_container({{"resources", JsonObject{{"limits", JsonObject{{"cpu", value}}}}}});
    if (take(key, "secrets.")) {
      const std::string name = fmt::format("{}-volume", key);
      to_pod({{"volumes", only(JsonObject{{"name", name}, {"secret", JsonObject{{"secretName", key}}}})}});
      return to_container({{"volumeMounts", only(JsonObject{{"name", name}, {"mountPath", value}})}});
    }
    if (take(key, "secretKeyRef.")) {
      const std::vector<std::string> parts = split(value, ':');
      if (parts.size() != 2) at.fail("expected SECRET:KEY");
      const JsonObject from{{"secretKeyRef", json_object({{"name", parts[0]}, {"key", parts[1]}})}};
      return to_container({{"env", only(JsonObject{{"name", key}, {"valueFrom", from}})}});
    }
    return take(key, "volumes.") ? read_volume(split(key, '.'), at) : read_shared(key, at);
  }

  Json result() && {
    std::vector<std::string> scratch;
    for (auto& [name, volume] : volumes_) {
      if (!volume.mount.contains("mountPath")) volume.at.fail("this volume needs a mount.path too");
      if (name.starts_with("spark-local-dir-")) scratch.emplace_back(volume.mount["mountPath"].as_string());
      volume.mount["name"] = name;
      to_container({{"volumeMounts", only(volume.mount)}});
      JsonObject source = source_of(volume);
      source["name"] = name;
      to_pod({{"volumes", only(source)}});
    }
    if (!scratch.empty()) to_container({{"env", env_list({{"SPARK_LOCAL_DIRS", join(scratch, ",")}})}});
    return std::move(made_);
  }

 private:
  struct NamedVolume {
    Cursor at;
    std::string type;
    JsonObject mount;
    Labels options;
  };

  /// The steps are `TYPE.NAME.mount.KEY` or `TYPE.NAME.options.KEY`.
  bool read_volume(const std::vector<std::string>& steps, const Cursor& at) {
    constexpr std::array types{"emptyDir", "hostPath", "nfs", "persistentVolumeClaim"};
    if (steps.size() != 4 || std::count(types.begin(), types.end(), steps[0]) == 0) return false;
    NamedVolume& volume = volumes_.try_emplace(steps[1], NamedVolume{at, steps[0]}).first->second;
    if (steps[2] == "options") {
      volume.options[steps[3]] = at.text();
    } else {
      volume.mount[steps[3] == "path" ? "mountPath" : steps[3]] =
          steps[3] == "readOnly" ? Json(at.flag()) : Json(at.text());
    }
    return steps[2] == "options" || steps[2] == "mount";
  }

  static JsonObject source_of(NamedVolume& volume) {
    Labels& options = volume.options;
    if (volume.type != "persistentVolumeClaim") {
      options.erase("readOnly");
      return {{volume.type, json_object(options)}};
    }
    if (options["claimName"].empty()) volume.at.object("this volume needs an options.claimName too");
    if (options["claimName"] != "OnDemand") return {{volume.type, JsonObject{{"claimName", options["claimName"]}}}};
    JsonObject claim{{"accessModes", json_array({"ReadWriteOnce"})},
                     {"resources", JsonObject{{"requests", JsonObject{{"storage", options["sizeLimit"]}}}}}};
    if (options.contains("storageClass")) claim["storageClassName"] = options["storageClass"];
    return {{"ephemeral", JsonObject{{"volumeClaimTemplate", JsonObject{{"spec", claim}}}}}};
  }

  // These three return true.
  bool merge(const JsonObject& part) {
    merge_overlay(made_, part);
    return true;
  }
  bool to_pod(const JsonObject& fields) { return merge({{"spec", fields}}); }
  bool to_container(JsonObject fields) {
    fields["name"] = container_;
    return to_pod({{"containers", only(std::move(fields))}});
  }

  std::string container_;
  Json made_ = JsonObject();
  std::map<std::string, NamedVolume> volumes_;
};

/// Gives the few keys that name their side in another way the form of the rest.
std::string in_usual_form(std::string_view key) {
  if (take(key, "driverEnv.")) return fmt::format("driver.env.{}", key);
  if (key.ends_with(".serviceAccountName")) take(key, "authenticate.");
  return std::string(key);
}

}  // namespace

Json template_from_settings(const Cursor& conf, const std::string& side, const std::string& container) {
  SettingsReader reader(container);
  // A side's own settings come second, and so outrank those for both.
  for (const bool own : {false, true}) {
    for (const Cursor& entry : conf.entries()) {
      if (!entry.key().starts_with(kubernetes_settings)) continue;
      const std::string usual = in_usual_form(entry.key().substr(kubernetes_settings.size()));
      std::string_view key = usual;
      if (only_concerns_submission(key) || is_read_elsewhere(key) || key == "serviceAccountName") continue;
      const bool has_side = key.starts_with("driver.") || key.starts_with("executor.");
      if (has_side != own || (own && !take(key, side + "."))) continue;
      if (!(own ? reader.read_own(key, entry) : reader.read_shared(key, entry)))
        refuse_if_given(entry, "since muster makes the pods, and not Spark's Kubernetes backend");
    }
  }
  return std::move(reader).result();
}

}  // namespace muster
