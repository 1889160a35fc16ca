#include "jobs/wait.hpp"

namespace muster {

Task<Waited> await_job(ClusterJob& job, JobWait wait) {
  Waited waited;
  Latch over;
  Latch lifted;
  Notifier changed;
  const auto end = [&](Waited::End how) {
    if (!over.is_set()) waited.end = how;
    over.set();
  };
  LogQuery query{.follow = true, .progress = [&](const JobStatus& status) {
                   if (over.is_set()) return;
                   waited.last = status;
                   changed.notify();
                   if (wait.hear) wait.hear(status);
                   if (wait.lifts_limit && wait.lifts_limit(status)) lifted.set();
                   if (wait.until && wait.until(status)) end(Waited::End::reached);
                 }};
  if (!wait.lines) query.filter = {{}, {"*"}, "", ""};
  const auto keep_limit = [&]() -> Task<> {
    const auto until_queued = [&](bool wanted) {
      return changed.until([&waited, wanted] { return (waited.last.phase == Phase::queued) == wanted; });
    };
    // Time in a queue does not count.
    while (wait.limit > Duration() && !lifted.is_set()) {
      if (!co_await with_timeout(wait.limit, race(lifted.wait(), until_queued(true))))
        co_return end(Waited::End::timed_out);
      co_await until_queued(false);
    }
  };
  co_await race(job.logs(std::move(query), wait.lines), alongside(over.wait(), keep_limit()));
  co_return waited;
}

}  // namespace muster
