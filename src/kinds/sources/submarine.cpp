#include "kinds/sources/submarine.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kinds/registry.hpp"
#include "kinds/training/replica_specs.hpp"
#include "plan/command_line.hpp"
#include "plan/names.hpp"
#include "plan/quantity.hpp"
#include "runtime/text.hpp"

namespace muster {
namespace {

/// Submarine restarts without end, so a broken experiment never fails.
constexpr int backoff_limit = 3;

// Arguments: the URL, the folder, then git's options. A plain HTTP server cannot give a shallow clone.
constexpr const char* clone_script = R"sh(url=$1 folder=$2; shift 2
export GIT_TERMINAL_PROMPT=0
rm -rf "$folder"
git clone -q --depth=1 "$@" -- "$url" "$folder" 2>/dev/null || exec git clone -q "$@" -- "$url" "$folder")sh";
// ssh refuses a key that others can read, and the Secret's file may belong to another user.
constexpr const char* ssh_script = R"sh(key=$(mktemp) && cat /etc/git-secret/ssh >"$key" || exit
export GIT_SSH_COMMAND="ssh -i $key -o UserKnownHostsFile=/etc/git-secret/known_hosts"
)sh";

template <class Parse>
auto parsed(const Cursor& at, Parse parse) {
  const std::string text = at.text_or("");
  try {
    return parse(text);
  } catch (const InputError& error) {
    at.fail(error.what());
  }
}

void add_code(const Cursor& code, const ExperimentOptions& options, JsonObject& pod, JsonObject& container) {
  code.allow({"syncMode", "url", "git"});
  std::ignore = code.require("syncMode").choice({"git"});
  code["git"].allow({"url", "branch", "username", "password", "trustCerts"});
  for (const char* key : {"username", "password"}) {
    if (!code["git"][key].text_or("").empty())
      code["git"][key].fail("it would stand in the pod for all to read; use an ssh URL and the Secret git-creds");
  }
  const std::string url = (code["git"] ? code["git"] : code).require("url").text();
  const bool needs_key = !options.local && (url.starts_with("ssh://") || (!contains(url, "://") && contains(url, "@")));
  std::vector<std::string> command{"sh",    "-c", std::string(needs_key ? ssh_script : "") + clone_script,
                                   "clone", url,  "/code/current"};
  if (const std::string branch = code["git"]["branch"].text_or(""); !branch.empty())
    command.push_back("--branch=" + branch);
  if (code["git"]["trustCerts"].flag()) command.emplace_back("--config=http.sslVerify=false");
  for (std::string& word : command) word = escape_dollars(word);

  JsonArray volumes = only(JsonObject{{"name", "code-dir"}, {"emptyDir", JsonObject()}});
  JsonArray mounts = only(json_object({{"name", "code-dir"}, {"mountPath", "/code"}}));
  container["volumeMounts"] = mounts;
  if (needs_key) {
    volumes.emplace_back(JsonObject{{"name", "git-secret"}, {"secret", json_object({{"secretName", "git-creds"}})}});
    mounts.emplace_back(json_object({{"name", "git-secret"}, {"mountPath", "/etc/git-secret"}}));
  }
  pod["volumes"] = volumes;
  pod["initContainers"] = only(JsonObject{{"name", "code-localizer"},
                                          {"image", options.git_image},
                                          {"command", json_array(command)},
                                          {"volumeMounts", mounts},
                                          {"resources", container["resources"]}});
}

/// Submarine's replies repeat the string's amounts in fields of their own, and clients send those back.
Labels resources_of(const Cursor& role) {
  if (role["resources"]) return read_resource_string(role["resources"]);
  std::vector<std::string> amounts;
  for (const auto& [key, amount] : role["resourceMap"].text_map()) amounts.push_back(fmt::format("{}={}", key, amount));
  for (const char* key : {"cpu", "memory", "gpu"}) {
    if (role[key] && !role["resourceMap"]) amounts.push_back(fmt::format("{}={}", key, role[key].text()));
  }
  return parsed(role["name"], [&](const std::string&) { return parse_resource_string(join(amounts, ",")); });
}

JsonObject replica_spec(const Cursor& root, const Cursor& role, const Training& kind,
                        const ExperimentOptions& options) {
  role.allow({"replicas", "resources", "resourceMap", "image", "cmd", "envVars", "name", "cpu", "memory", "gpu"});
  const Cursor meta = root["meta"];
  const StoredEnvironment environment = environment_of(root["environment"], options.stored);
  const std::string image = role["image"].text_or(environment.image);
  if (image.empty() && !options.local) role.fail("this role has no image; give it one, or set environment.image");
  const Cursor command = role["cmd"] ? role["cmd"] : meta["cmd"];
  const std::vector<std::string> words = parsed(command, split_command);
  if (words.empty()) role.fail("this role has no command; give it a cmd, or set meta.cmd");

  Labels env = role["envVars"].text_map();
  env.merge(meta["envVars"].text_map());
  env.emplace("JOB_ID", meta["experimentId"].text_or(options.name));
  if (root["code"]) env.emplace("CODE_PATH", "/code");
  JsonObject container{{"name", kind.container},
                       {"image", image},
                       {"command", json_array(words)},
                       {"env", env_list(env)},
                       {"resources", JsonObject{{"limits", json_object(resources_of(role))}}}};
  JsonObject pod;
  if (root["code"]) add_code(root["code"], options, pod, container);
  pod["containers"] = only(container);
  add_packages(pod, environment);
  return {{"replicas", count_at(role["replicas"], 1)},
          {"restartPolicy", "OnFailure"},
          {"template", pod_template(std::move(pod), "memory in " + role["resources"].path())}};
}

}  // namespace

bool is_submarine_spec(const Node& document) { return document["kind"].is_null() && !document["meta"].is_null(); }

JobManifest from_experiment(const Node& document, const std::string& file, const ExperimentOptions& options) {
  Labels origins;
  const Cursor root(document, file, origins);
  root.allow({"meta", "environment", "spec", "code"});
  const Cursor meta = root["meta"];
  meta.allow({"name", "namespace", "framework", "cmd", "envVars", "experimentId", "tags"});

  const std::string framework = lower_case(meta.require("framework").text());
  if (framework != "tensorflow" && framework != "pytorch")
    meta["framework"].fail("unknown framework; " + suggest(framework, {"TensorFlow", "PyTorch"}));
  const Training& kind = *kind_with_plural(framework == "pytorch" ? "pytorchjobs" : "tfjobs").training;

  ExperimentOptions named = options;
  if (named.name.empty()) named.name = lower_case(meta.require("name").text());
  JsonObject roles;
  for (const Cursor& role : root.require("spec").entries()) {
    const TrainingRole* known = kind.find_role(role.key());
    if (known == nullptr) role.fail("unknown role; " + suggest(role.key(), kind.role_names()));
    if (roles.contains(known->name)) role.fail("this role is given twice");
    if (count_at(role["replicas"], 1) > 0) roles[known->name] = replica_spec(root, role, kind, named);
  }
  const JsonObject manifest{
      {"apiVersion", kind.group_version},
      {"kind", kind.name},
      {"metadata", JsonObject{{"name", named.name},
                              {"namespace", meta["namespace"].text_or("")},
                              {"annotations", json_object({{submarine_spec_annotation,
                                                            to_json_text(without_secrets(to_object(document)))}})}}},
      {"spec", JsonObject{{kind.replicas_key, roles}, {"runPolicy", JsonObject{{"backoffLimit", backoff_limit}}}}}};
  return read_manifest(to_node(manifest, root["spec"].node().line), file);
}

Labels parse_resource_string(std::string_view text) {
  Labels amounts;
  for (const std::string& part : split(text, ',')) {
    if (trim(part).empty()) continue;
    const std::size_t equals = part.find('=');
    if (equals == std::string::npos)
      throw InputError(fmt::format("\"{}\" is not KEY=VALUE, as in cpu=1,memory=2Gi", trim(part)));
    std::string key(trim(part.substr(0, equals)));
    const std::string amount(trim(part.substr(equals + 1)));
    if (key == "gpu") key = "nvidia.com/gpu";
    const std::vector<std::string> known{"cpu", "memory", "ephemeral-storage", "nvidia.com/gpu"};
    if (std::count(known.begin(), known.end(), key) == 0 && !(contains(key, "/") && is_label_key(key))) {
      throw InputError(fmt::format("unknown resource \"{}\"; {}", key, suggest(key, known)));
    }
    if (const std::string problem = quantity_problem(key, amount); !problem.empty())
      throw InputError(fmt::format("{}: {}", key, problem));
    if (!amounts.emplace(key, amount).second) throw InputError(key + " is given twice");
  }
  return amounts;
}

Labels read_resource_string(const Cursor& at) { return parsed(at, parse_resource_string); }

}  // namespace muster
