#include <fmt/core.h>

#include "cli/commands/commands.hpp"
#include "cli/run/flags.hpp"
#include "jobs/project/remarks.hpp"
#include "kinds/sources/sweep.hpp"
#include "runtime/worker.hpp"

namespace muster::cli {
namespace {

/// For a job that this muster does not coordinate, or that is only printed.
Task<int> hand_over(Context& context, const RunRequest& request) {
  Script script = request.script;
  script.setup = co_await run_blocking([setup = request.setup] { return read_setup(setup); });
  const SubmitOptions made = request.submit_options();
  const Afterwards afterwards{.follow = !request.flags.detach.detach, .remove = true, .counts_late_failures = true};
  for (int taken = 0;; ++taken) {
    script.name = name_number(request.script.name, taken);
    Submission submission = co_await prepare(script, made, destination_for(context, made.session, made.dry_run));
    co_await check_submission(request.flags, submission, afterwards);
    if (taken == 0 && !made.dry_run) {
      const auto entries = co_await run_blocking(
          [path = script.path, chosen = co_await choose_files(code_of(script))] { return entries_of(path, chosen); });
      for (std::string& remark : co_await remarks_on(script, entries)) submission.notes.push_back(std::move(remark));
    }
    for (const std::string& note : submission.notes) context.console.say(note);
    try {
      co_return co_await carry_out(context, request.flags, std::move(submission), afterwards);
    } catch (const NameTaken&) {
      if (!script.is_project || taken == most_names) throw;
      context.console.say(script.name + " is in use");
    }
  }
}

Task<int> run_script(Context& context, const RunFlags& options) {
  RunRequest request = co_await request_from(context.console, options);
  const JobFlags& flags = request.flags;
  if (flags.session.dry_run && !request.each.empty())
    request.script = with_values(request.script, combinations_of(request.each, request.script).front());
  if (flags.detach.detach || flags.session.dry_run || flags.via != "session")
    co_return co_await hand_over(context, request);
  refuse_keeping(flags.detach, "add --detach");
  check_attached(flags.session);
  if (request.watch) co_return co_await run_on_each_save(context, request);
  co_return co_await (request.each.empty() ? run_once(context, request) : run_sweep(context, request));
}

}  // namespace

void add_run(Command& muster) {
  Command& command =
      muster.add_command("run", "Run a project or a Python script as a distributed job, with no image build",
                         {"muster run --image pytorch/pytorch --workers 4 --keep 15m -- python3 train.py",
                          "muster run --local --each lr=0.1,0.01 --collect model.pt -- python3 train.py --lr {{lr}}",
                          "muster run train.py --framework pytorch --workers 4 --image pytorch/pytorch -- --epochs 3",
                          "muster run project/ --main train.py --framework tensorflow --workers 2 --ps 1 --local"});
  RunFlags& options = command.runs(run_script);
  command.passes_on_status = true;
  add_run_flags(command, options,
                "A Python file, or a folder. Without it, the command after -- runs in a copy of the current folder as "
                "git sees it");
  add_job_flags(command, options.request.flags);
}

}  // namespace muster::cli
