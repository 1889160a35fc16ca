#include "status/history.hpp"

#include "status/report.hpp"
#include "support/support.hpp"

namespace muster {
namespace {
using namespace std::chrono_literals;

constexpr WallTime start{1000s};

std::string gist_of(const std::vector<Moment>& moments) {
  std::string text;
  for (const Moment& each : moments) text += Field(to_json(each).at("kind")).text() + " " + each.text + "\n";
  return text;
}

}  // namespace

TEST_CASE("an operator's job tells of its time in a queue") {
  const JobStatus job{.via = "operator", .started = start, .began = start + 90s, .queue = "team"};
  CHECK(gist_of(History().moments(job, {})) == "state submitted\nqueue left the queue team after 1m30s\n");
}

TEST_CASE("what Kubernetes tells in whole seconds comes after its cause, and a repeated state comes once") {
  History history;
  const auto hear = [&](std::chrono::milliseconds after, Member::State state, const char* detail, const char* code) {
    JsonObject event =
        to_json(Event{Event::Type::member, {.name = "w-0", .state = state, .detail = detail, .code = code}});
    event["time"] = format_time(start + after);
    history.hear(event);
  };
  hear(100ms, Member::State::starting, "second in line", "queued");
  hear(200ms, Member::State::starting, "first in line", "queued");
  hear(5400ms, Member::State::restarting, "exited with status 3", "exited");
  CHECK(gist_of(history.moments({.started = start}, {{start + 5s, "Normal", "w-0", "Killing", "w"}})) ==
        "state submitted\nqueue starting: second in line\nrestart restarting: exited with status 3\nkubernetes "
        "Killing: w\n");
}

}  // namespace muster
