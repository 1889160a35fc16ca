#include "recipes/graphscope/instances.hpp"
#include "support/support.hpp"

namespace muster::graphscope {

TEST_CASE("the port pool ends at 8999, and takes ports back") {
  PortPool pool;
  CHECK(pool.take(998).back() == 8997);
  CHECK_THROWS_AS(pool.take(4), Error);
  pool.give_back({8003, 8500});
  CHECK(pool.take(4) == std::vector{8003, 8500, 8998, 8999});
}

}  // namespace muster::graphscope
