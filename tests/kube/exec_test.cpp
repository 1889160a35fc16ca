#include "kube/exec.hpp"

#include "support/support.hpp"

namespace muster::kube {

TEST_CASE("a node's failure is told without the command that its URL repeats") {
  const Exit exit = exit_from_status(
      R"({"message":"error sending request: Post \"https://10.0.0.2:10250/exec/a/b/c?command=secret&input=1\": tls: internal error"})");
  CHECK(exit.cause.message ==
        R"(error sending request: Post "https://10.0.0.2:10250/exec/a/b/c": tls: internal error)");
}

TEST_CASE("only a status of Success is success") {
  CHECK(exit_from_status(R"({"status":"Success"})").ok());
  CHECK(exit_from_status(R"({"details":{"causes":[{"reason":"ExitCode","message":"3"}]}})").status == 3);
  for (const char* status : {"", "{}", R"({"status":"Succ)", R"({"status":"Failure","message":"x"})"}) {
    CHECK(exit_from_status(status).kind == Exit::Kind::unknown);
  }
}

}  // namespace muster::kube
