#include "server/scratch.hpp"

#include <cstdlib>
#include <filesystem>

#include "runtime/file.hpp"
#include "runtime/worker.hpp"

namespace muster::server {

Task<> with_scratch_folder(std::function<Task<>(std::string folder)> work) {
  const std::string folder = co_await shield(run_blocking([] {
    std::string path = std::filesystem::temp_directory_path() / "muster-serve-XXXXXX";
    if (::mkdtemp(path.data()) == nullptr) throw_errno("cannot make " + path);
    return path;
  }));
  co_await finally(work(folder), run_blocking([folder] { remove_tree(folder); }), std::chrono::minutes(1));
}

}  // namespace muster::server
