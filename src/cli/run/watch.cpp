// `muster run --watch`.

#include <fmt/core.h>

#include "cli/run/lane.hpp"
#include "jobs/project/watcher.hpp"

namespace muster::cli {
namespace {

bool differ(const Version& a, const Version& b) {
  const auto gist = [](const Version& code) {
    return std::tie(code.mirror->package()->checksum, code.mirror->package()->changed,
                    code.script.setup.requirements_checksum);
  };
  return gist(a) != gist(b);
}

/// A version that cannot be read, as in the middle of a checkout, is only told of.
Task<Version> next_version(Console& console, const RunRequest& request, Watcher& watcher, Version present) {
  for (std::string told;;) {
    co_await watcher.until_saved();
    try {
      Version next = co_await read_code(request);
      co_await watcher.watch(next.script.path, next.mirror->package());
      if (differ(next, present)) co_return next;
    } catch (const InputError& error) {
      if (std::exchange(told, error.what()) != error.what()) console.say("error: " + told);
    }
  }
}

}  // namespace

Task<int> run_on_each_save(Context& context, const RunRequest& request) {
  Console& console = context.console;
  Watcher watcher;
  Version code = co_await read_code(request);
  co_await watcher.watch(code.script.path, code.mirror->package());
  for (const std::string& file : request.setup.files)
    co_await watcher.watch(file, std::make_shared<Contents>(Contents{{{.path = "."}}}));
  co_await tell_about(console, code);
  Lane lane(context, request);
  const auto run_until_saved = [&]() -> Task<> {
    std::optional<Version> next;
    Latch saved;
    const auto watch = [&]() -> Task<> {
      next = co_await next_version(console, request, watcher, code);
      saved.set();
      lane.stop_session("stopped, because a file has been saved");
    };
    const auto run = [&]() -> Task<> {
      co_await lane.run(code);
      if (!next && !lane.is_over()) console.say("waiting for a file to be saved; Ctrl-C ends this");
      co_await race(saved.wait(), lane.until_over());
    };
    co_await alongside(run(), watch());
    if (next) code = std::move(*next);
  };
  const auto work = [&]() -> Task<> {
    while (!lane.is_over()) co_await run_until_saved();
  };
  co_await with_interrupts(context, request.flags.session.lifeline, std::bind_front(&Lane::interrupt, &lane),
                           lane.serve(code, work));
  co_return lane.status();
}

}  // namespace muster::cli
