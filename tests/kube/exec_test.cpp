#include "kube/report_filter.hpp"

#include "kube/exec.hpp"
#include "support/support.hpp"

namespace muster::kube {

TEST_CASE("the script's reports are taken out of stderr wherever it is cut") {
  const std::string bytes = "\036tokstarted\nown \036to text\036tok3\n\036t";
  for (std::size_t cut = 0; cut <= bytes.size(); ++cut) {
    ReportFilter filter("tok");
    std::string own = filter.feed(bytes.substr(0, cut));
    own += filter.feed(bytes.substr(cut));
    CHECK(own + filter.finish() == "own \036to text\036t");
    CHECK(filter.started);
    CHECK(filter.ending == "3");
  }
}

TEST_CASE("only a status of Success is success") {
  CHECK(exit_from_status(R"({"status":"Success"})").ok());
  CHECK(exit_from_status(R"({"details":{"causes":[{"reason":"ExitCode","message":"3"}]}})").status == 3);
  for (const char* status : {"", "{}", R"({"status":"Succ)", R"({"status":"Failure","message":"x"})"}) {
    CHECK(exit_from_status(status).kind == Exit::Kind::unknown);
  }
}

}  // namespace muster::kube
