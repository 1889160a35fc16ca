// States that the test cluster cannot produce. test_diagnosis.py has those that it can.
#include "kube/diagnosis.hpp"

#include "runtime/text.hpp"
#include "session/members/mpi.hpp"
#include "support/support.hpp"

namespace muster::kube {
namespace {

PodState diagnose_status(const std::string& status) {
  const Json pod =
      parse_json(R"({"spec":{"nodeName":"n","containers":[{"name":"c","image":"i"}]},"status":)" + status + "}")
          .value();
  return diagnose(read_pod(pod), "c");
}

PodState diagnose_waiting(const std::string& reason, const std::string& message) {
  return diagnose_status(R"({"containerStatuses":[{"name":"c","state":{"waiting":{"reason":")" + reason +
                         R"(","message":")" + message + R"("}}}]})");
}

}  // namespace

TEST_CASE("a busy registry is waited for, and a refusal is not") {
  const PodState busy = diagnose_waiting("ErrImagePull", "429 Too Many Requests");
  CHECK_FALSE(busy.exit);
  CHECK(contains(sentence(busy.waiting), "Too Many Requests"));
  CHECK(diagnose_waiting("ErrImagePull", "401 Unauthorized").exit.value().kind == Exit::Kind::unavailable);
  CHECK(contains(diagnose_waiting("ErrImageNeverPull", "not present").exit.value().hint(), "pull policy"));
}

TEST_CASE("only an answer about the image itself ends a pull at once") {
  for (const char* final : {"docker.io/a/b:1: not found", "pull access denied", "lookup a.example: no such host"})
    CHECK(diagnose_waiting("ErrImagePull", final).exit);
  const PodState down = diagnose_waiting("ErrImagePull", "dial tcp 10.0.0.9:443: connect: connection refused");
  CHECK_FALSE(down.exit);
  CHECK(down.looming.value().cause.code == Code::image_pull_failed);
  CHECK_FALSE(diagnose_waiting("ErrImagePull", "lookup a.example: i/o timeout").exit);
}

TEST_CASE("runc's and crun's words for a missing program are both known") {
  CHECK(says_program_is_missing(R"(exec: "sh": executable file not found in $PATH)"));
  CHECK(says_program_is_missing("executable file `sh` not found in $PATH: No such file or directory"));
  CHECK_FALSE(says_program_is_missing(R"(exec: "/sh": permission denied)"));
}

TEST_CASE("mpirun is given a host's name in place of an IPv6 address") {
  CHECK(MpiHost{.address = "fd00::7", .name = "demo-w-0"}.as_named() == "demo-w-0");
  CHECK(MpiHost{.address = "10.0.0.7", .name = "demo-w-0"}.as_named() == "10.0.0.7");
}

TEST_CASE("a sidecar's crash loop ends the start, even if the kubelet only ever shows its exits") {
  const auto after = [](int restarts) {
    const Json pod = parse_json(R"({"spec":{"nodeName":"n","initContainers":[{"name":"s","restartPolicy":"Always"}]},
      "status":{"containerStatuses":[{"name":"c","state":{"waiting":{"reason":"PodInitializing"}}}],
        "initContainerStatuses":[{"name":"s","state":{"terminated":{"exitCode":9,"containerID":"x"}},
          "restartCount":)" + std::to_string(restarts) +
                                "}]}}")
                         .value();
    return diagnose(read_pod(pod), "c");
  };
  CHECK_FALSE(after(0).exit);
  CHECK(after(1).exit.value().status == 9);
}

TEST_CASE("eviction for the node's sake is a disruption, and for the pod's own use is not") {
  const auto evicted = [](const std::string& message) {
    return diagnose_status(R"({"phase":"Failed","reason":"Evicted","message":")" + message + "\"}").exit.value().kind;
  };
  CHECK(evicted("The node was low on resource: memory.") == Exit::Kind::disrupted);
  CHECK(evicted("Usage of EmptyDir volume exceeds the limit") == Exit::Kind::killed);
}

}  // namespace muster::kube
