#include "agent/inspect/inspect.hpp"

#include "agent/child/child.hpp"
#include "agent/inspect/python.hpp"
#include "agent/inspect/usage.hpp"
#include "runtime/worker.hpp"

namespace muster::agent {
namespace {
using namespace std::chrono_literals;

constexpr Duration measuring_time = 500ms;
/// A driver that is in trouble can keep nvidia-smi waiting for good.
constexpr Duration gpu_patience = 4s;

Task<Sample> take_sample(const Subject& subject) {
  return run_blocking([subject] {
    const std::optional<Sample> whole = subject.is_container ? sample_container() : std::nullopt;
    return whole ? *whole : sample_of(find_processes(subject.guards, subject.is_container));
  });
}

Task<> ask_for_gpus(const Guard::Spawn& spawn, std::vector<Gpu>& gpus) {
  std::string output;
  const auto keep = [&](Stream stream, std::string_view bytes) -> Task<> {
    if (stream == Stream::out && output.size() < (64 << 10)) output += bytes;
    co_return;
  };
  Child child({.argv = gpu_query(), .stop_signal = SIGKILL}, {.output = keep}, spawn);
  co_await with_timeout(gpu_patience, child.run());
  gpus = read_gpus(output);
}

Task<Usage> measure(const Subject& subject) {
  const TimePoint began = now();
  const Sample before = co_await take_sample(subject);
  co_await sleep_for(measuring_time);
  const auto microseconds = static_cast<std::uint64_t>((now() - began) / 1us);
  const Sample after = co_await take_sample(subject);
  const std::uint64_t used = after.cpu_microseconds - std::min(before.cpu_microseconds, after.cpu_microseconds);
  Usage usage{used * 1000 / microseconds, after.memory, after.memory_limit, after.memory};
  // It comes last, so that its own work is not measured.
  co_await ask_for_gpus(subject.spawn, usage.gpus);
  co_return usage;
}

}  // namespace

Task<Inspection> inspect(Subject subject, Inspect wanted) {
  Inspection found;
  if (wanted.wants_usage) found.usage = co_await measure(subject);
  if (!wanted.wants_stacks) co_return found;
  found.processes = co_await run_blocking([subject] {
    std::vector<ProcessView> views;
    for (const Process& process : find_processes(subject.guards, subject.is_container))
      views.push_back(view_of(process, subject.guards));
    read_python_stacks(views);
    return views;
  });
  co_return found;
}

}  // namespace muster::agent
