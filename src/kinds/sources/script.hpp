#pragma once

// Turns the script of `muster run` into a manifest of its framework's kind, which then runs as any other does.

#include <optional>
#include <string>
#include <vector>

#include "kinds/common/job_plan.hpp"

namespace muster {

/// The flags of `muster run` that only a cluster heeds, as typed.
struct PodFlags {
  /// Each of these three is `KEY=VALUE`.
  std::vector<std::string> labels;
  std::vector<std::string> annotations;
  std::vector<std::string> node_selector;
  /// `KEY[=VALUE][:EFFECT[:SECONDS]]`.
  std::vector<std::string> tolerations;
  /// `NAME` for variables, or `NAME:/PATH` for files.
  std::vector<std::string> secrets;
  std::vector<std::string> pull_secrets;
  std::string service_account;
  std::string priority_class;
  std::string together;
  std::string spread;
};

/// The flags of `muster run`, as typed.
struct ScriptOptions {
  std::string framework = "pytorch";
  int workers = 1;
  std::optional<int> masters;
  int servers = 0;
  int processes = 1;
  int restarts = 0;
  std::string image;
  std::string pull_policy;
  std::string python = "python3";
  std::string cpu;
  std::string memory;
  std::string gpus;
  std::string shared_memory;
  /// `ROLE:cpu=1,memory=2Gi`.
  std::vector<std::string> role_resources;
  /// `NAME=VALUE`.
  std::vector<std::string> env;
  /// `SOURCE:PATH[:ro]`.
  std::vector<std::string> volumes;
  std::vector<std::string> collect;
  /// The file to run, within the folder.
  std::string main;
  std::string results = "results";
  std::optional<std::chrono::nanoseconds> finish_within;
  PodFlags pods;
};

/// What is done in each replica before the program starts.
struct ScriptSetup {
  /// The lines of a requirements file, which name its `inputs` as they lie in a replica.
  std::vector<std::string> requirements;
  std::vector<Transfer> inputs;
  /// A shell script.
  std::string commands;
  /// Each of the two is done again only when its checksum has changed.
  std::string requirements_checksum;
  std::string commands_checksum;

  [[nodiscard]] bool empty() const { return requirements.empty() && commands.empty(); }
};

/// The folder in each workspace that gets the code.
constexpr const char* code_folder = "code";

struct Script {
  std::string name;
  /// A file or folder on this machine.
  std::string path;
  bool is_folder = false;
  std::vector<std::string> arguments;
  ScriptOptions options;
  /// `arguments` is then the whole command, and the folder is delivered as git sees it.
  bool is_project = false;
  /// As in `Transfer`.
  std::vector<std::string> left_out;
  ScriptSetup setup;
};

/// The file or folder, and its place below a workspace.
Transfer code_of(const Script& script);
std::string place_of_code(const Script& script);

/// Makes a job's name from a file's name, such as `train-net` from `Train_Net.py`.
std::string name_for_script(const std::string& path);

// The next four throw `InputError`.

/// The plan of a session, which delivers the code.
JobPlan plan_script(const Script& script, const JobPlace& place);
/// The manifest for an operator. Its pods unpack the code from the ConfigMap `code_map_name`, where it is the key
/// `code`.
JobManifest script_for_operator(const Script& script);
/// The manifest without the code.
JobManifest script_manifest(const Script& script);
/// A manifest that needs no other file, for the command in `arguments`. With `python_text`, that script is run instead,
/// and gets the arguments.
JobManifest self_contained_manifest(Script script, const std::string& python_text);
std::string code_map_name(const std::string& job);

}  // namespace muster
