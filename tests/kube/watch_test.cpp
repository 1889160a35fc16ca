#include "kube/watch.hpp"

#include <fmt/format.h>

#include "kube/scripted_server.hpp"

namespace muster::kube {
namespace {

std::string pod(std::string_view name, std::string_view uid, int version) {
  return fmt::format(R"({{"metadata":{{"name":"{}","uid":"{}","resourceVersion":"{}"}}}})", name, uid, version);
}

std::string listing(const Texts& items, int version, std::string_view next = "") {
  return fmt::format(R"({{"metadata":{{"resourceVersion":"{}","continue":"{}"}},"items":[{}]}})", version, next,
                     join(items, ","));
}

std::string event(std::string_view type, std::string_view object) {
  return fmt::format("{{\"type\":\"{}\",\"object\":{}}}\n", type, object);
}

constexpr const char* expired = R"({"kind":"Status","code":410,"reason":"Expired"})";

/// What a consumer hears until the script is used up.
Task<Texts> watch_through(ScriptedServer& server) {
  Texts heard;
  const WatchHandlers handlers{
      .changed = [&](const Json& object) { heard.push_back("+" + Field(object)["metadata"]["uid"].text()); },
      .removed = [&](const std::string&, const std::string& uid) { heard.push_back("-" + uid); }};
  co_await alongside(race(server.exhausted(), watch(server.client, pods("n"), {}, handlers, 1s)), server.run());
  co_return heard;
}

}  // namespace

TEST_CASE("report 1: a watch that goes silent is resumed from its last version") {
  run_real([]() -> Task<> {
    ScriptedServer server({{listing({}, 9)},
                           {.body = event("ADDED", pod("a", "a", 10)), .hangs = true},
                           {event("ADDED", pod("b", "b", 11)) + event("BOOKMARK", pod("", "", 20))}});
    const Texts heard = co_await watch_through(server);
    CHECK(heard == Texts{"+a", "+b"});
    CHECK(server.targets.at(2).ends_with("resourceVersion=10"));
    CHECK(server.targets.at(3).ends_with("resourceVersion=20"));
  });
}

TEST_CASE("report 2: a 410, as an event or as a status, leads to one new list and a removal") {
  for (const ScriptedServer::Step& gone : {ScriptedServer::Step{event("ERROR", expired)}, {expired, 410}}) {
    run_real([&]() -> Task<> {
      ScriptedServer server(
          {{listing({pod("a", "a", 4), pod("b", "b", 5)}, 5)}, gone, {listing({pod("a", "a", 4)}, 8)}});
      const Texts heard = co_await watch_through(server);
      CHECK(heard == Texts{"+a", "+b", "-b"});
      CHECK(server.targets.at(3).ends_with("resourceVersion=8"));
    });
  }
}

TEST_CASE("report 3: an object added just before a 410 is removed, and before its namesake is added") {
  for (const bool replaced : {false, true}) {
    run_real([&]() -> Task<> {
      ScriptedServer server({{listing({}, 1)},
                             {event("ADDED", pod("x", "old", 2)) + event("ERROR", expired)},
                             {listing(replaced ? Texts{pod("x", "new", 7)} : Texts{}, 8)}});
      const Texts heard = co_await watch_through(server);
      CHECK(heard == (replaced ? Texts{"+old", "-old", "+new"} : Texts{"+old", "-old"}));
    });
  }
}

TEST_CASE("a list whose snapshot expires between pages starts again") {
  run_real([]() -> Task<> {
    ScriptedServer server({{listing({pod("a", "stale", 1)}, 1, "next")},
                           {expired, 410},
                           {listing({pod("a", "a", 2)}, 3, "next")},
                           {listing({pod("b", "b", 3)}, 3)}});
    const Texts heard = co_await watch_through(server);
    CHECK(heard == Texts{"+stale", "-stale", "+a", "+b"});
  });
}

}  // namespace muster::kube
