// submit and run.

#include <fmt/core.h>

#include <filesystem>

#include "cli/attached.hpp"
#include "cli/followed.hpp"
#include "cli/notebooks.hpp"
#include "cli/settings.hpp"
#include "jobs/environments.hpp"
#include "jobs/submission.hpp"
#include "runtime/worker.hpp"

namespace muster::cli {
namespace {
namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr Duration pickup_patience = 5s;
/// What a ConfigMap holds, less a margin.
constexpr std::size_t largest_code = 1'000'000;

class Submission {
 public:
  /// With a script, `manifest` is the script's. `options` and `client` are as `Context::open_client` leaves them.
  Submission(Context& context, SessionOptions options, kube::Client* client, JobManifest manifest,
             std::optional<Script> script)
      : context_(context),
        arguments_(context.arguments),
        options_(std::move(options)),
        client_(client),
        manifest_(std::move(manifest)),
        script_(std::move(script)),
        follow_(arguments_.follow || (script_ && !arguments_.detach)) {}

  Task<int> run() {
    std::string via = arguments_.via.empty() ? (script_ ? "session" : "auto") : arguments_.via;
    if (arguments_.update && (options_.local || via == "session"))
      throw InputError("--update is for an operator's job; a session is replaced with --take-over");
    if (arguments_.update) via = "operator";
    if (options_.local && via == "operator") throw InputError("there is no operator with --local");
    if (!options_.local && !arguments_.stand_ins.empty()) throw InputError("--stand-in needs --local");

    if (options_.local) co_return co_await as_session();
    if (via == "auto") via = co_await choose_way();
    co_return co_await (via == "operator" ? through_operator() : as_session());
  }

 private:
  [[nodiscard]] const StandingKind& kind() const { return standing_kind_of(*manifest_.kind); }

  Task<std::string> choose_way() {
    const std::string served = fmt::format("{} ({})", manifest_.kind->name, manifest_.kind->group_version);
    std::optional<bool> serves;
    if (client_ != nullptr) serves = co_await context_.unless_dry_and_cut_off(client_->serves(kind().in("")));
    if (serves == true) {
      context_.console.say(
          fmt::format("the cluster serves {}, so {} goes through its operator", served, manifest_.name));
      co_return "operator";
    }
    context_.console.say(fmt::format("{} {}, so {} runs as a session",
                                     serves ? "the cluster does not serve" : "no cluster can be asked about", served,
                                     manifest_.name));
    co_return "session";
  }

  [[nodiscard]] std::string spec() const {
    return to_yaml(without_secrets(object_for(manifest_.document, manifest_.name, options_.namespace_name)));
  }
  [[nodiscard]] Duration record_ttl(std::optional<Duration> wanted) const {
    return arguments_.record_ttl.value_or(wanted.value_or(usual_record_ttl));
  }
  [[nodiscard]] Recorder recorder(std::optional<Duration> wanted) const {
    return {spec(), record_ttl(wanted), context_.notice()};
  }

  Task<int> as_session() {
    JobPlace place{options_.local, options_.namespace_name.empty() ? "default" : options_.namespace_name};
    for (const std::string& entry : arguments_.stand_ins) {
      if (!contains(entry, "=")) throw InputError("--stand-in takes VOLUME=FOLDER, not \"" + entry + "\"");
      place.stand_ins[entry.substr(0, entry.find('='))] = entry.substr(entry.find('=') + 1);
    }
    JobPlan made = script_ ? plan_script(*script_, place) : plan_job(manifest_, place);
    const bool detached = arguments_.detach || (!follow_ && (!arguments_.dry_run || context_.console.muted));
    if (detached && !arguments_.detach && options_.local)
      throw InputError("a local session ends with muster, so it needs --follow");
    if (detached && !arguments_.detach && (co_await coordinator_image(arguments_)).image.empty()) {
      throw InputError(fmt::format("a session needs --follow, or else an image for a detached coordinator: {}",
                                   how_to_name_an_image));
    }
    for (const std::string& note : made.notes) context_.console.say(note);
    if (made.timeout) options_.timeout = *made.timeout;
    if (detached)
      co_return co_await run_detached(context_,
                                      {std::move(made.plan), options_, spec(), record_ttl(made.time_to_live)});
    std::optional<RecordingDriver> driver;
    if (client_ != nullptr) driver.emplace(*client_, recorder(made.time_to_live));
    co_return co_await run_attached(context_, std::move(made.plan), options_, driver ? &*driver : nullptr);
  }

  Task<JsonObject> code_map(Script script) const {
    const Package package = co_await run_blocking([path = script.path] { return pack(path); });
    if (package.size > largest_code) {
      throw InputError(fmt::format(
          "{} is {} bytes, but an operator's job gets its code from a ConfigMap, which holds 1 MB; use --via session",
          script.path, package.size));
    }
    const std::string code = co_await run_blocking([package] { return read_at(package.file->get(), 0, package.size); });
    co_return JsonObject{{"apiVersion", "v1"},
                         {"kind", "ConfigMap"},
                         {"metadata", json_object({{"name", code_map_name(script.name)}})},
                         {"binaryData", json_object({{"code", base64_encode(code)}})}};
  }

  Task<int> through_operator() {
    const std::string& name = manifest_.name;
    const JsonObject object =
        object_for((script_ ? script_for_operator(*script_) : manifest_).document, name, options_.namespace_name);
    std::vector<std::pair<kube::Collection, JsonObject>> dependents;
    if (script_)
      dependents.emplace_back(kube::Collection{"v1", "configmaps", options_.namespace_name},
                              co_await code_map(*script_));
    if (arguments_.dry_run || client_ == nullptr) {
      context_.console.print(to_yaml(object));
      for (const auto& dependent : dependents) context_.console.print("---\n" + to_yaml(dependent.second));
      co_return 0;
    }
    std::ignore = context_.log_filter();
    kube::Client& client = *client_;
    const kube::Collection collection = kind().in(options_.namespace_name);
    if (!co_await client.serves(collection)) {
      throw Error(fmt::format("the cluster does not serve {} ({}); install its operator, or use --via session",
                              manifest_.kind->name, manifest_.kind->group_version));
    }
    const Json stored = co_await (arguments_.update ? update_object(client, collection, object)
                                                    : create_together(client, collection, object, dependents));
    context_.console.say(
        fmt::format("{} the {} {}", arguments_.update ? "updated" : "created", manifest_.kind->name, name));
    if (!follow_) {
      co_await warn_without_operator(client, stored);
      if (arguments_.output == "json")
        context_.console.print(
            to_json_text(json_object({{"type", "submitted"}, {"name", name}, {"namespace", options_.namespace_name}})) +
            "\n");
      co_return 0;
    }
    const std::unique_ptr<ClusterJob> job = standing_job(client, kind(), stored);
    const auto leave = [&]() -> Task<> {
      if (script_) co_return co_await job->remove();
      context_.console.say(fmt::format("`muster delete {}` removes the job", name));
    };
    Task<int> follow =
        alongside(follow_job(context_, client, *job, name, recorder({})), warn_without_operator(client, stored));
    co_return (co_await finally(run_until(std::move(follow), await_hang_up(arguments_.lifeline)), leave(), 5min))
        .value_or(128 + SIGHUP);
  }

  Task<> warn_without_operator(kube::Client& client, Json stored) {
    try {
      if (co_await with_timeout(pickup_patience, await_operator(client, kind(), std::move(stored)))) co_return;
      context_.console.say(
          fmt::format("no operator has picked {} up after {}: the cluster has the kind, but its operator may not run, "
                      "or not watch this namespace. `--via session` needs none",
                      manifest_.name, format_duration(pickup_patience)));
    } catch (const kube::ApiError& error) {
      context_.console.say(fmt::format("cannot see whether an operator picks it up: {}", error.what()));
    }
  }

  Context& context_;
  const Arguments& arguments_;
  SessionOptions options_;
  kube::Client* client_;
  JobManifest manifest_;
  std::optional<Script> script_;
  bool follow_;
};

/// It blocks.
Script find_script(const Arguments& arguments) {
  std::error_code absent;
  Script script{.path = fs::absolute(arguments.subject),
                .is_folder = fs::is_directory(arguments.subject, absent),
                .arguments = arguments.operands,
                .options = arguments.script};
  script.name = arguments.name.empty() ? name_for_script(script.path) : arguments.name;
  std::string& main = script.options.main;
  if (!script.is_folder && !main.empty()) throw InputError("--main is for a folder");
  if (main.empty()) main = "main.py";
  if (const fs::path inside = fs::path(main).lexically_normal(); inside.is_absolute() || *inside.begin() == "..")
    throw InputError("--main names a file within the folder");
  const fs::path file = script.is_folder ? fs::path(arguments.subject) / main : fs::path(arguments.subject);
  if (!fs::is_regular_file(file, absent))
    throw InputError(file.string() + " does not exist" +
                     (script.is_folder ? "; name the file to run with --main" : ""));
  if (script.options.image.empty() && !arguments.session.local)
    throw InputError("name an image that has Python and the framework with --image, or use --local");
  return script;
}

Task<int> submit_one(Context& context, Node document, std::string file) {
  const Arguments& arguments = context.arguments;
  if (is_notebook(document)) co_return co_await submit_notebook(context, std::move(document), file);
  const bool from_submarine = is_submarine_spec(document);
  std::optional<JobManifest> manifest;
  if (!from_submarine) manifest = read_manifest(document, file, arguments.name);
  SessionOptions place = arguments.session;
  const std::unique_ptr<kube::Client> client =
      co_await context.open_client(place, manifest ? manifest->namespace_name : document["meta"]["namespace"].text);
  ExperimentOptions options = arguments.experiment;
  options.stored = co_await environment_for(client.get(), environment_named_in(document));
  options.name = arguments.name;
  options.local = arguments.session.local;
  Submission submission(context, place, client.get(), manifest ? *manifest : from_experiment(document, file, options),
                        std::nullopt);
  co_return co_await submission.run();
}

/// A silent dry run of each, so that a mistake in the last one is found before the first is made.
Task<> rehearse(Context& context, std::vector<Node> documents, std::string file) {
  const auto try_all = [&]() -> Task<> {
    context.console.muted = context.arguments.dry_run = true;
    for (const Node& document : documents) co_await submit_one(context, document, file);
  };
  const auto restore = [&]() -> Task<> {
    context.console.muted = context.arguments.dry_run = false;
    co_return;
  };
  co_await finally(try_all(), restore(), 1s);
}

}  // namespace

Task<int> submit(Context& context) {
  const Arguments& arguments = context.arguments;
  const std::string file = input_name(arguments.subject);
  const std::vector<Node> documents = parse_documents(co_await read_input(arguments.subject), file);
  if (documents.empty()) throw InputError(file + " is empty");
  if (documents.size() > 1 && (arguments.follow || !arguments.name.empty()))
    throw InputError(fmt::format("{} has {} documents, but --follow and --name are for one", file, documents.size()));
  if (documents.size() > 1 && !arguments.dry_run) co_await rehearse(context, documents, file);
  for (const Node& document : documents) {
    if (arguments.dry_run && &document != documents.data()) context.console.print("---\n");
    if (const int status = co_await submit_one(context, document, file); status != 0) co_return status;
  }
  co_return 0;
}

Task<int> run_script(Context& context) {
  const Script script = co_await run_blocking([arguments = context.arguments] { return find_script(arguments); });
  JobManifest manifest = script_manifest(script);
  SessionOptions place = context.arguments.session;
  const std::unique_ptr<kube::Client> client = co_await context.open_client(place, "");
  Submission submission(context, place, client.get(), std::move(manifest), script);
  co_return co_await submission.run();
}

}  // namespace muster::cli
