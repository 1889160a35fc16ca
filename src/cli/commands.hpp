#pragma once

#include <functional>
#include <memory>

#include "cli/arguments.hpp"
#include "cli/console.hpp"
#include "jobs/jobs.hpp"

namespace muster::cli {

struct Context {
  Arguments arguments;
  Console console;
  /// Hears that muster should stop: a reason, the exit status, and whether it was asked before.
  /// Unless a command takes this over, the command is cancelled.
  std::function<void(const std::string& reason, int status, bool again)> interrupt;

  bool signalled = false;

  kube::Notice notice();
  [[nodiscard]] LogFilter log_filter() const;
  [[nodiscard]] LogStyle log_style() const;

  /// The jobs in the place that the flags name.
  Task<std::unique_ptr<Jobs>> open_jobs();
  /// For a command that creates something. It settles `options.namespace_name`, where the flag outranks `from_file`.
  /// Null with --local, and in a dry run without a kubeconfig.
  Task<std::unique_ptr<kube::Client>> open_client(SessionOptions& options, std::string from_file);
  /// A dry run asks the cluster only briefly, and goes on without its answer.
  template <class T>
  Task<std::optional<T>> unless_dry_and_cut_off(Task<T> question) const {
    try {
      co_return co_await with_timeout(arguments.dry_run ? std::chrono::seconds(3) : Duration::max(),
                                      std::move(question));
    } catch (const Error&) {
      if (!arguments.dry_run) throw;
    }
    co_return std::nullopt;
  }
  /// Prints `value` if -o asks for JSON or YAML.
  bool print_structured(const Json& value);
};

// Each returns muster's exit status, or throws.
Task<int> up(Context& context);
Task<int> submit(Context& context);
Task<int> run_script(Context& context);
Task<int> list(Context& context);
Task<int> top(Context& context);
Task<int> prune(Context& context);
Task<int> get(Context& context);
Task<int> logs(Context& context);
Task<int> remove(Context& context);
Task<int> doctor(Context& context);
Task<int> gc(Context& context);
Task<int> exec(Context& context);
Task<int> copy(Context& context);
Task<int> forward(Context& context);
Task<int> scale(Context& context);
Task<int> serve(Context& context);
Task<int> coordinate(Context& context);
Task<int> notebook(Context& context);
Task<int> environment(Context& context);
Task<int> run_graphscope(Context& context);
Task<int> run_mars(Context& context);

Task<kube::Config> load_config(const SessionOptions& place);
/// A file that the user has named; `-` is stdin. Throws `InputError`.
Task<std::string> read_input(std::string path);
/// What errors call that file.
std::string input_name(const std::string& path);

/// Throws `InputError` for what cannot be a session's name, so that it never reaches a selector or a path.
std::string session_name(std::string text);

}  // namespace muster::cli
