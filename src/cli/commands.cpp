#include "cli/commands.hpp"

#include <fmt/core.h>

#include "jobs/cluster_jobs.hpp"
#include "jobs/local_jobs.hpp"
#include "jobs/status.hpp"
#include "plan/document.hpp"
#include "plan/names.hpp"

namespace muster::cli {

kube::Notice Context::notice() {
  return [this](const std::string& message) { console.say(message); };
}

LogFilter Context::log_filter() const { return {arguments.only, arguments.muted, arguments.match, arguments.exclude}; }

LogStyle Context::log_style() const {
  return {.json = arguments.output == "json",
          .colour = console.wants_colour(arguments.colour),
          .timestamps = arguments.timestamps};
}

Task<std::string> read_input(std::string path) {
  if (path == "-") path = "/dev/stdin";
  try {
    co_return co_await run_blocking([path] { return read_file(path); });
  } catch (const Error& error) {
    throw InputError(error.what());
  }
}

std::string input_name(const std::string& path) { return path == "-" ? "stdin" : path; }

Task<kube::Config> load_config(const SessionOptions& place) {
  return run_blocking([choice = kube::ConfigChoice{place.kubeconfig, place.context, place.namespace_name}] {
    return kube::load_config(choice);
  });
}

Task<std::unique_ptr<Jobs>> Context::open_jobs() {
  const std::string type = job_type(arguments.type);
  if (arguments.session.local) {
    const auto is_local = [type](Field record) {
      return record["backend"].text() == "local" && has_type(record, type);
    };
    co_return std::make_unique<LocalJobs>(default_state_folder(), is_local, notice());
  }
  co_return make_cluster_jobs(
      co_await load_config(arguments.session),
      {default_state_folder(), arguments.all_namespaces, type, arguments.session.exec_via_kubectl}, notice());
}

Task<std::unique_ptr<kube::Client>> Context::open_client(SessionOptions& options, std::string from_file) {
  std::string& chosen = options.namespace_name;
  if (!chosen.empty() && !from_file.empty() && chosen != from_file)
    console.say(fmt::format("using the namespace {}, instead of the file's {}", chosen, from_file));
  if (chosen.empty()) chosen = from_file;
  if (!chosen.empty() && !is_dns_label(chosen)) throw InputError("\"" + chosen + "\" is not a namespace's name");
  std::optional<kube::Config> config =
      options.local ? std::nullopt : co_await unless_dry_and_cut_off(load_config(options));
  if (!config) co_return nullptr;
  chosen = config->namespace_name;
  co_return std::make_unique<kube::Client>(std::move(*config), notice(),
                                           options.timeout > Duration() ? options.timeout : Duration::max());
}

bool Context::print_structured(const Json& value) {
  if (arguments.output != "json" && arguments.output != "yaml") return false;
  console.print(arguments.output == "json" ? to_json_text(value) + "\n" : to_yaml(value));
  return true;
}

std::string session_name(std::string text) {
  if (!is_dns_label(text)) throw InputError("\"" + text + "\" is not a session's name");
  return text;
}

}  // namespace muster::cli
