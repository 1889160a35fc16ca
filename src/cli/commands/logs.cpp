#include "cli/commands/logs.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cli/commands/commands.hpp"
#include "cli/terminal/moments.hpp"
#include "cli/terminal/progress.hpp"
#include "jobs/detached/layout.hpp"
#include "jobs/inspect/dashboard.hpp"
#include "status/report.hpp"

namespace muster::cli {
namespace {
using namespace std::chrono_literals;

std::string chief_in(const JobStatus& job) {
  if (job.chief.empty()) throw NotFound(job.name + " has no chief");
  return job.chief;
}

Task<std::string> link_to_chief(Context& context, Place place, JobStatus job) {
  if (place.local) throw InputError("there is no dashboard with --local");
  const std::string chief = chief_in(job);
  const std::string pod = job.chief_pod.value_or("");
  const std::vector<MemberStatus>& members = job.all_members();
  const auto found = std::find_if(members.begin(), members.end(), [&](const MemberStatus& each) {
    return pod.empty() ? each.member.name == chief : each.pod == pod;
  });
  if (found == members.end() || found->pod.empty() || job.record) throw NotFound("its chief has no pod now");
  const std::unique_ptr<kube::Client> client = co_await open_client(context, place);
  co_return co_await dashboard_link(*client, {client->namespace_name(), found->pod, found->container});
}

/// Tells of a detached session's events as its own muster would, had it been attached.
class Narrator {
 public:
  /// One that is `silent` only notes how the session ends.
  Narrator(Console& console, std::string name, std::string format, bool silent)
      : console_(console), name_(std::move(name)), format_(std::move(format)), is_silent_(silent) {}

  void hear(const Json& printed) {
    const std::optional<Event> event = event_from(printed);
    if (!event) return;
    const WallTime time = parse_time(Field(printed)["time"].text()).value_or(WallTime());
    if (!is_silent_) {
      if (!progress_) progress_.emplace(console_, name_, time);
      progress_->show(*event, time);
      print_structured(console_, format_, printed);
    }
    if (event->type == Event::Type::ending) told = event->outcome;
    if (event->type == Event::Type::end) status = event->outcome.status;
    has_begun.set();
  }

  Task<> tick() {
    co_await has_begun.wait();
    if (progress_) co_await progress_->tick();
  }

  Latch has_begun;
  std::optional<Outcome> told;
  std::optional<int> status;

 private:
  Console& console_;
  std::string name_;
  std::string format_;
  bool is_silent_;
  std::optional<Progress> progress_;
};

/// `logs -f` exits with the status of a job or a detached session. Any other session has a muster of its own for that.
Task<int> status_after_following(Context& context, Jobs& jobs, JobStatus first, std::optional<JobStatus> last,
                                 const Narrator& narrator) {
  if (narrator.status) co_return *narrator.status;
  const auto is_coordinator = [](const MemberStatus& each) { return each.member.unit == detached::role; };
  const bool is_detached = first.record || first.results || narrator.has_begun.is_set() ||
                           std::any_of(first.all_members().begin(), first.all_members().end(), is_coordinator);
  if (!first.is_job() && !is_detached) co_return 0;
  try {
    if (!last) last = co_await jobs.get(first.name);
  } catch (const NotFound&) {
    last.reset();
  }
  // The record of an earlier run says nothing about this one.
  if (last && last->outcome &&
      (last->phase == Phase::idle || last->ended >= first.started || last->object.uid == first.object.uid)) {
    const bool was_told = narrator.told && narrator.told->reason == last->outcome->reason;
    if (is_detached && last->outcome->status != 0 && !was_told)
      context.console.say("error: " + describe(*last->outcome));
    co_return last->outcome->status;
  }
  context.console.say("it is gone, and has left no outcome");
  co_return status_muster_failed;
}

}  // namespace

Task<int> show_logs(Context& context, const LogsOptions& options) {
  const std::string name = session_name(options.name);
  LogView view = options.view;
  LogQuery query{.follow = options.follow, .filter = view.filter()};
  if (options.tail >= 0) query.tail = options.tail;
  if (options.since > 0s) query.since = std::chrono::system_clock::now() - options.since;
  const std::unique_ptr<Jobs> jobs = co_await open_jobs(context, options.place);
  const JobStatus first =
      options.link || options.chief || options.follow || options.events ? co_await jobs->get(name) : JobStatus();
  if (options.link) {
    context.console.print(printable(co_await link_to_chief(context, options.place, first)) + "\n");
    co_return 0;
  }
  if (options.chief) {
    view.only = {chief_in(first)};
    query.filter = view.filter();
  }
  std::optional<JobStatus> last;
  Narrator narrator(context.console, name, view.format, options.events);
  if (options.follow) {
    query.on_event = [&](const Json& event) { narrator.hear(event); };
    query.progress = [&](const JobStatus& job) {
      if (!job.reason.empty() && (!last || last->reason != job.reason))
        context.console.say(fmt::format("{} is {}: {}", name, phase_name(job.phase), job.reason));
      last = job;
    };
  }
  const auto print = [&, style = view.style(context.console)](const LogLines& lines) {
    context.console.print(lines, style);
    return context.console.room();
  };
  LinesWithMoments with_moments(context.console, *jobs, first, view.style(context.console));
  co_await alongside(options.events ? with_moments.show(std::move(query)) : jobs->logs(name, std::move(query), print),
                     narrator.tick());
  context.console.show_status({});
  co_return options.follow ? co_await status_after_following(context, *jobs, first, last, narrator) : 0;
}

void add_logs(Command& muster) {
  Command& command = muster.add_command(
      "logs", "Print a job's lines, also after it has ended",
      {"muster logs demo -f --role worker", "muster logs demo --chief --tail 20 --grep 'error|warning'"});
  LogsOptions& options = command.runs(show_logs);
  command.add("name", options.name, "The job or session").required();
  command.add("-f,--follow", options.follow, "Go on until it ends");
  command.add("--tail", options.tail, "Only this many last lines of each source");
  command.add("--since", options.since, "Only lines newer than this");
  command.add("--chief", options.chief, "Only the chief's: the master, launcher, driver or first worker");
  command.add("--events", options.events, "Also print its states, restarts and Kubernetes' events, in order of time");
  command.add("--link", options.link, "Print the address of the chief's log in the Kubernetes dashboard");
  add_type_flag(command, options.place);
  add_log_view_flags(command, options.view);
  add_place_flags(command, options.place);
  add_exec_via_flag(command, options.place);
}

}  // namespace muster::cli
