// States that the test cluster cannot produce. test_diagnosis.py has those that it can.
#include "kube/diagnosis.hpp"

#include "runtime/text.hpp"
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
