#include "backend/kubernetes/entrypoint.hpp"

#include "support/support.hpp"

namespace muster {

TEST_CASE("a plain role's command is the container's, with no shell") {
  CHECK(entrypoint_of({}, {.argv = {"run", "x"}}, false).argv == Texts{"run", "x"});
}

TEST_CASE("only the containerd releases that drop output make containers linger") {
  for (const char* runtime : {"containerd://1.6.20~ds1", "containerd://1.7.2-k3s1"}) CHECK(drops_last_output(runtime));
  for (const char* runtime :
       {"containerd://1.6.22", "containerd://1.7.27", "containerd://2.0.0", "cri-o://1.6.1", ""}) {
    CHECK_FALSE(drops_last_output(runtime));
  }
}

}  // namespace muster
