#include <fmt/core.h>

#include "cli/commands/commands.hpp"
#include "cli/common/submitting.hpp"
#include "kinds/registry.hpp"

namespace muster::cli {
namespace {

struct Options {
  std::string file;
  bool follow = false;
  bool update = false;
  std::optional<Duration> finish_within;
  std::string git_image = SubmitOptions().git_image;
  NotebookOptions notebook;
  JobFlags job{.via = "auto"};
};

SubmitOptions submit_options(const Options& options) {
  SubmitOptions made = options.job.options();
  made.git_image = options.git_image;
  made.notebook = options.notebook;
  made.update = options.update;
  made.finish_within = options.finish_within;
  if (made.update && (made.session.local || made.via == Via::session))
    throw InputError("--update is for an operator's job; a session is replaced with --take-over");
  if (made.update) made.via = Via::its_operator;
  return made;
}

void refuse_session_file(const Node& document, const std::string& path, bool local) {
  if (!is_session_file(document)) return;
  if (document["roles"].is_null() && document["tasks"].is_null())
    std::ignore = read_manifest(document, input_name(path));
  throw InputError(fmt::format("{} is a session file, not a manifest; run it with {}", input_name(path),
                               advised_command("up " + path, local)));
}

Task<int> submit_file(Context& context, const Options& options) {
  const bool local = options.job.session.place.local;
  refuse_script(options.file, local);
  const std::string file = input_name(options.file);
  JobFile sorted = sort_documents(parse_documents(co_await read_input(options.file), file), file);
  for (const Node& document : sorted.jobs) refuse_session_file(document, options.file, local);
  const SubmitOptions made = submit_options(options);
  const Afterwards afterwards{.follow = options.follow};
  // All are prepared first, so that a mistake in the last one is found before the first is made.
  std::vector<Submission> submissions =
      co_await prepare_all(std::move(sorted), file, made, destination_for(context, made.session, made.dry_run));
  if (submissions.size() > 1 && (options.follow || !options.job.name.empty()))
    throw InputError(fmt::format("{} has {} jobs, but --follow and --name are for one", file, submissions.size()));
  for (const Submission& submission : submissions) {
    for (const std::string& note : submission.notes) context.console.say(note);
    co_await check_submission(options.job, submission, afterwards);
  }
  for (Submission& submission : submissions) {
    if (made.dry_run && &submission != submissions.data()) context.console.print("---\n");
    if (const int status = co_await carry_out(context, options.job, std::move(submission), afterwards); status != 0)
      co_return status;
  }
  co_return 0;
}

}  // namespace

void add_submit(Command& muster) {
  Command& command = muster.add_command("submit", "Run a manifest, such as a PyTorchJob, or one of Submarine's specs",
                                        {"muster submit job.yaml -f", "muster submit job.yaml -f --local",
                                         "muster submit job.yaml --via session --dry-run"});
  Options& options = command.runs(submit_file);
  command.passes_on_status = true;
  command.add("file", options.file, "The manifest or spec, or - for stdin. The kinds are " + join(kind_names(), ", "))
      .required();
  command.add("-f,--follow", options.follow, "Show its lines, and exit with its outcome");
  command.add("--update", options.update, "Patch the operator's job of this name, instead of creating one");
  command.add("--finish-within", options.finish_within,
              "How long the other ranks get to end once the chief has succeeded");
  add_job_flags(command, options.job);
  add_notebook_flags(command, options.notebook);
  command.topic("Submarine's specs");
  command.add("--git-image", options.git_image, "The image that clones a Submarine spec's code");
}

}  // namespace muster::cli
