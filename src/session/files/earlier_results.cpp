#include "session/files/earlier_results.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <array>
#include <filesystem>
#include <mutex>
#include <set>

#include "agent/protocol/checksum.hpp"
#include "runtime/trace.hpp"
#include "runtime/worker.hpp"
#include "store/runs.hpp"

namespace muster {
namespace {
namespace fs = std::filesystem;

std::int64_t nanoseconds(timespec time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

std::string clock_text(time_t time, const char* form) {
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), form, ::localtime_r(&time, &parts))};
}

/// When each run began to collect into one folder of results, with that run's name.
using Ledger = std::map<std::int64_t, std::string>;

}  // namespace

/// It is used on helper threads.
struct EarlierResults::Mover {
  std::string ledgers;
  std::string own_name;
  std::mutex lock;
  std::set<std::string> own_files;
  std::map<std::string, Ledger> earlier;
  std::set<std::string> made_folders;

  /// Reads a folder's ledger, and adds this run to it.
  Ledger sign(const fs::path& folder) const {
    const std::string file = ledgers + "/" + hex_encode(agent::Checksum::of(fs::absolute(folder).string()));
    Ledger ledger;
    try {
      make_private_folder(ledgers);
      const Fd appending = open_file(file, O_WRONLY | O_CREAT | O_APPEND);
      for (const std::string& line : split(read_file(file), '\n')) {
        if (const auto time = parse_integer(line.substr(0, line.find(' '))))
          ledger[*time] = line.substr(line.find(' ') + 1);
      }
      // Files get their times from this clock.
      timespec time{};
      ::clock_gettime(CLOCK_REALTIME_COARSE, &time);
      std::ignore = write_fully(appending.get(), fmt::format("{} {}\n", nanoseconds(time), own_name));
    } catch (const Error& error) {
      trace(fmt::format("earlier results go by their times: {}", error.what()));
    }
    return ledger;
  }

  /// Gives the folder that the item has moved to, if it was in the way.
  std::optional<fs::path> move(const fs::path& folder, const fs::path& path, bool is_folder) {
    const auto [ledger, is_new] = earlier.try_emplace(folder);
    if (is_new) ledger->second = sign(folder);
    struct stat status{};
    const bool is_own = !own_files.insert(path).second;
    if (is_own || ::lstat(path.c_str(), &status) != 0 || (is_folder && fs::is_directory(path))) return std::nullopt;
    const auto later = ledger->second.upper_bound(nanoseconds(status.st_ctim));
    const std::string run =
        later == ledger->second.begin() ? clock_text(status.st_ctime, "earlier-%Y%m%d-%H%M") : std::prev(later)->second;
    const fs::path below = path.lexically_relative(folder);
    fs::path home = folder / run;
    for (int number = 2; fs::exists(fs::symlink_status(home / below)); ++number)
      home = folder / fmt::format("{}-{}", run, number);
    fs::create_directories((home / below).parent_path());
    fs::rename(path, home / below);
    return home;
  }

  /// Gives the folders that have got their first file.
  std::vector<std::string> make_room(const std::vector<std::string>& folders, const std::vector<Taken>& all) {
    const std::scoped_lock held(lock);
    std::vector<std::string> made;
    for (const Taken& taken : all) {
      const fs::path path = fs::path(taken.path).lexically_normal();
      for (const std::string& each : folders) {
        const fs::path folder = (fs::path(each) / "").lexically_normal().parent_path();
        const fs::path below = path.lexically_relative(folder);
        if (below.empty() || below == "." || *below.begin() == "..") continue;
        try {
          const std::optional<fs::path> home = move(folder.empty() ? "." : folder, path, taken.is_folder);
          if (home && made_folders.insert(*home).second) made.push_back(*home);
        } catch (const fs::filesystem_error& error) {
          throw Error(fmt::format("an earlier run's {} cannot be moved out of the way: {}", taken.path,
                                  error.code().message()));
        }
        break;
      }
    }
    return made;
  }
};

EarlierResults::EarlierResults(const std::string& state_folder, const std::string& session,
                               std::function<void(const std::string&)> notice)
    : mover_(std::make_shared<Mover>()), notice_(std::move(notice)) {
  mover_->ledgers = result_ledgers_folder(state_folder);
  mover_->own_name = fmt::format("{}-{}-{}", session, clock_text(::time(nullptr), "%Y%m%d-%H%M%S"), random_token(4));
}

MakeRoom EarlierResults::below(std::vector<std::string> folders) {
  return [this, folders = std::move(folders)](std::vector<Taken> all) -> Task<> {
    for (const std::string& folder : co_await run_blocking(
             [mover = mover_, folders, all = std::move(all)] { return mover->make_room(folders, all); }))
      notice_("an earlier run's results were in the way, and have moved to " + folder);
  };
}

}  // namespace muster
