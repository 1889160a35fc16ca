#include "agent/inspect/usage.hpp"

#include "support/support.hpp"

namespace muster::agent {

TEST_CASE("a container's usage is read from a cgroup of version 2") {
  const TemporaryFolder root;
  CHECK_FALSE(sample_container(root.path));
  replace_file(root.path + "/memory.current", "1000\n");
  replace_file(root.path + "/memory.max", "max\n");
  replace_file(root.path + "/memory.stat", "anon 500\nfile 450\nshmem 50\ninactive_anon 7\ninactive_file 300\n");
  replace_file(root.path + "/cpu.stat", "usage_usec 42\nuser_usec 40\n");
  const Sample sample = sample_container(root.path).value_or(Sample{});
  CHECK(std::tie(sample.cpu_microseconds, sample.memory, sample.pinned_memory, sample.memory_limit) ==
        std::tuple(42U, 700U, 550U, 0U));
}

TEST_CASE("what nvidia-smi does not know stays unknown, and its complaints are no GPUs") {
  const std::vector<Gpu> gpus =
      read_gpus("0, 87, 1024, 81559\n1, [N/A], [Insufficient Permissions], 40960\n\nNo devices were found\n");
  REQUIRE(gpus.size() == 2);
  CHECK(std::tie(gpus[0].index, gpus[0].busy_percent, gpus[0].memory) == std::tuple("0", 87, 1 << 30));
  CHECK((gpus[1].busy_percent < 0 && gpus[1].memory < 0 && gpus[1].memory_size > 0));
}

}  // namespace muster::agent
