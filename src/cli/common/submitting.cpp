#include "cli/common/submitting.hpp"

#include <fmt/core.h>

#include "cli/terminal/progress.hpp"
#include "jobs/notebooks/notebooks.hpp"
#include "jobs/submit/follow.hpp"

namespace muster::cli {
namespace {
using namespace std::chrono_literals;

/// A dry run shows the detached coordinator only if --detach asks for one.
bool is_detached(const JobFlags& flags, const Afterwards& afterwards) {
  return flags.detach.detach || (!afterwards.follow && !flags.session.dry_run);
}

Task<int> run_as_session(Context& context, JobFlags flags, Destination destination, Order order,
                         Afterwards afterwards) {
  if (is_detached(flags, afterwards))
    co_return co_await run_detached(context, flags.session, flags.detach, std::move(order), afterwards.follow);
  std::optional<RecordingDriver> driver;
  if (destination.client) driver.emplace(*destination.client, order.record, context.notice());
  co_return co_await run_attached(context, flags.session, std::move(order.plan), order.options,
                                  driver ? &*driver : nullptr, first_succession(order.options, order.record));
}

Task<int> follow(Context& context, SessionFlags flags, Submission submission, ClusterJob& job, Afterwards afterwards) {
  Progress progress(context.console, submission.name);
  const auto on_event = [&](const Event& event) {
    progress.show(event);
    print_structured(context.console, flags.view.format, to_json(event));
  };
  const auto on_lines = [&, filter = flags.view.filter(), style = flags.view.style(context.console)](LogLines lines) {
    std::string storage;
    lines.text = filter.apply(lines, storage);
    if (!lines.text.empty()) context.console.print(lines, style);
    return context.console.room();
  };
  const Outcome outcome =
      co_await alongside(follow_job(*submission.destination.client, job, std::get<OperatorJob>(submission.what).record,
                                    flags.given.timeout, {on_event, on_lines}),
                         progress.tick());
  const bool has_lost_work = code_named(outcome.code) == Code::finished_with_failures;
  co_return afterwards.counts_late_failures&& has_lost_work ? 1 : outcome.status;
}

Task<int> run_through_operator(Context& context, SessionFlags flags, Submission submission, Afterwards afterwards) {
  // A pattern that is not valid is refused before the job is made.
  std::ignore = flags.view.filter();
  const OperatorJob& made = std::get<OperatorJob>(submission.what);
  const std::unique_ptr<ClusterJob> job = co_await submit(submission, {}, context.notice());
  context.console.say(
      fmt::format("{} the {} {}", made.update ? "updated" : "created", made.kind->name, submission.name));
  if (!afterwards.follow) {
    co_await warn_without_operator(*job, context.notice());
    print_submitted(context.console, flags.view, submission.name, submission.destination.namespace_name);
    co_return 0;
  }
  const auto leave = [&]() -> Task<> {
    if (afterwards.remove) co_return co_await job->remove();
    context.console.say(fmt::format("`muster delete {} -n {}` removes the job", submission.name,
                                    submission.destination.namespace_name));
  };
  co_return (
      co_await finally(run_until(follow(context, flags, submission, *job, afterwards), await_hang_up(flags.lifeline)),
                       leave(), 5min))
      .value_or(128 + SIGHUP);
}

void add_own_flags(Command& command, JobFlags& flags) {
  command.topic("The job");
  command.add("--name", flags.name, "The job's name");
  command
      .add("--via", flags.via,
           "What runs it" + (flags.via.empty() ? "" : ", " + flags.via + " unless given") +
               ". With auto, the operator does if the cluster has one")
      .one_of({"auto", "operator", "session"});
  add_queue_flag(command, flags.queue);
  add_timeout_flag(command, flags.session.given.timeout);
  add_recovery_flags(command, flags.recovery);
  add_dry_run_flag(command, flags.session.dry_run);
  command.add("--stand-in", flags.stand_ins, "With --local, a folder in place of a volume").form("VOLUME=FOLDER");
}

}  // namespace

SubmitOptions JobFlags::options() const {
  SubmitOptions options{.session = session.options(),
                        .name = name,
                        .via = via_named(via),
                        .dry_run = session.dry_run,
                        .record_ttl = detach.record_ttl,
                        .in_place = recovery.in_place,
                        .stall = recovery.stall,
                        .queue = queue};
  for (const std::string& entry : stand_ins) {
    if (!contains(entry, "=")) throw InputError("--stand-in takes VOLUME=FOLDER, not \"" + entry + "\"");
    options.stand_ins[entry.substr(0, entry.find('='))] = entry.substr(entry.find('=') + 1);
  }
  return options;
}

Via via_named(const std::string& word) {
  if (word == "operator") return Via::its_operator;
  return word == "auto" ? Via::automatic : Via::session;
}

void add_job_flags(Command& command, JobFlags& flags) {
  add_own_flags(command, flags);
  add_session_flags(command, flags.session);
  add_forward_flag(command, flags.session);
  add_detach_flags(command, flags.detach);
}

void add_job_settings(Command& command, JobFlags& flags) {
  add_own_flags(command, flags);
  add_session_settings(command, flags.session);
  add_forward_flag(command, flags.session);
  add_detach_flags(command, flags.detach);
}

void add_notebook_flags(Command& command, NotebookOptions& options) {
  command.topic("Notebooks");
  command.add("--python", options.python, "The image's Python, which has Jupyter; python3 unless given");
  command.add("--storage", options.storage,
              "The workspace's size, or none for one that goes with the pod; 5Gi unless given");
  command.add("--storage-class", options.storage_class, "The workspace's class");
  command.add("--claim", options.claim, "An existing claim as the workspace");
  command.add("--route", options.route, "Traefik's if it is served, and else an Ingress, unless given")
      .one_of({"auto", "traefik", "ingress", "none"});
  command.add("--host", options.host, "Route only requests for this host");
  command.add("--entry-point", options.entry_point, "Traefik's entry point; web unless given");
  command.add("--ingress-class", options.ingress_class, "The Ingress's class");
}

Task<> check_submission(JobFlags flags, Submission submission, Afterwards afterwards) {
  const Order* order = std::get_if<Order>(&submission.what);
  if (order == nullptr && flags.session.forward)
    throw InputError("--forward needs a session; use --via session, or `muster forward` once the job runs");
  if (order == nullptr) co_return refuse_keeping(flags.detach, "use --via session");
  if (!is_detached(flags, afterwards)) co_return refuse_keeping(flags.detach, "add --detach");
  co_await check_detaching(flags.session, flags.detach, *order);
}

Task<int> carry_out(Context& context, JobFlags flags, Submission submission, Afterwards afterwards) {
  if (auto* order = std::get_if<Order>(&submission.what))
    co_return co_await run_as_session(context, flags, submission.destination, std::move(*order), afterwards);
  if (flags.session.dry_run) {
    context.console.print(describe_objects(submission));
    co_return 0;
  }
  const auto* notebook = std::get_if<NotebookObjects>(&submission.what);
  if (notebook == nullptr) co_return co_await run_through_operator(context, flags.session, submission, afterwards);
  const std::unique_ptr<ClusterJob> job = co_await submit(submission, {}, context.notice());
  context.console.say(fmt::format("created the notebook {}, as a {}", submission.name,
                                  notebook->root.at("kind") == "Notebook" ? "Kubeflow Notebook" : "StatefulSet"));
  if (afterwards.follow)
    co_await await_notebook_and_tell(context, *job, Phase::running, flags.session.given.timeout,
                                     flags.session.view.format);
  co_return 0;
}

Task<> await_notebook_and_tell(Context& context, ClusterJob& job, Phase phase, Duration timeout, std::string format) {
  const JobStatus status = co_await await_notebook(job, phase, timeout, context.notice());
  context.console.say(phase == Phase::running
                          ? fmt::format("{0} is at {1}; `muster notebook token {0}` prints its token", status.name,
                                        status.url.value_or(""))
                          : status.name + " has stopped");
  print_structured(context.console, format, to_json(status));
}

}  // namespace muster::cli
