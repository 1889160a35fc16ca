#include "session/files/package.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <mutex>
#include <unordered_map>

#include "runtime/text.hpp"
#include "session/files/checksums.hpp"

namespace muster {
namespace {
namespace fs = std::filesystem;
using agent::Entry;

bool is_loose(const fs::path& folder, const Entry& link) {
  const fs::path target = link.detail;
  const bool leaves = *(fs::path(link.path).parent_path() / target).lexically_normal().begin() == "..";
  std::error_code absent;
  return target.is_relative() && (leaves || !fs::exists(folder / link.path, absent));
}

using Visit = std::function<void(Entry, const struct stat&)>;

std::string real_path(const std::string& path) {
  std::error_code absent;
  const std::string root = fs::canonical(path, absent);
  if (absent == std::errc::no_such_file_or_directory) throw Error(path + " does not exist");
  if (absent) throw Error("cannot read " + path + ": " + absent.message());
  return root;
}

/// Visits the root, and then each item after its folder. Devices and the like are left out.
void walk(const std::string& root, const Chosen& chosen, const Visit& visit) {
  const auto look_at = [&](const std::string& path) {
    struct stat status{};
    if (::lstat(agent::path_below(root, path).c_str(), &status) != 0) {
      if (errno != ENOENT) throw_errno("cannot read " + agent::path_below(root, path));
      return false;
    }
    Entry entry = agent::entry_for(root, path, status);
    if (entry.type == Entry::Type::other && path == ".") throw Error(root + " is neither a file nor a folder");
    // A folder's time is never delivered, and a single file counts as new where it arrives, as it does after cp.
    if (entry.type == Entry::Type::folder || path == ".") entry.modified = 0;
    if (entry.type != Entry::Type::other) visit(std::move(entry), status);
    return S_ISDIR(status.st_mode);
  };
  if (!chosen) {
    for (const Entry& entry : agent::scan(root)) look_at(entry.path);
    return;
  }
  look_at(".");
  // Whether each item that has been looked at is a folder. What git still has below a link is not followed.
  std::unordered_map<std::string, bool> seen;
  for (const std::string& path : *chosen) {
    for (std::size_t end = path.find('/');; end = path.find('/', end + 1)) {
      const auto [step, is_new] = seen.try_emplace(path.substr(0, end));
      if (is_new) step->second = look_at(step->first);
      if (!step->second || end == std::string::npos) break;
    }
  }
}

/// Gives the checksum of the entry with that number, whose file is at that path.
using Sum = std::function<std::string(std::size_t, const std::string&, const struct stat&)>;

Contents list(const std::string& path, const Chosen& chosen, const Sum& sum) {
  const std::string root = real_path(path);
  Contents contents;
  auto paths = std::make_shared<std::vector<std::string>>();
  walk(root, chosen, [&](Entry entry, const struct stat& status) {
    paths->push_back(agent::path_below(root, entry.path));
    if (entry.type == Entry::Type::file) {
      entry.detail = sum(paths->size() - 1, paths->back(), status);
      contents.changed = std::max(contents.changed, status.st_ctim.tv_sec * 1'000'000'000 + status.st_ctim.tv_nsec);
    }
    if (entry.type == Entry::Type::link && is_loose(path, entry))
      contents.loose_links.push_back(fs::path(path) / entry.path);
    contents.entries.push_back(std::move(entry));
  });
  if (contents.entries.empty()) throw Error(path + " does not exist");
  contents.open = [paths](std::size_t number) { return agent::whole_file(paths->at(number)); };
  contents.checksum = agent::Checksum::of(agent::encode(contents.entries));
  return contents;
}

/// Appends a file to `store`, and gives its checksum and its place there.
std::pair<std::string, agent::Slice> copy_into(const std::shared_ptr<Fd>& store, const agent::Slice& source) {
  agent::Slice slice{store, static_cast<std::uint64_t>(::lseek(store->get(), 0, SEEK_END))};
  std::string checksum = agent::checksum_of(source, [&](std::string_view bytes) {
    if (const int error = write_fully(store->get(), bytes))
      throw Error("cannot keep a copy of the files in $TMPDIR: " + errno_text(error));
    slice.size += bytes.size();
  });
  return {std::move(checksum), std::move(slice)};
}

/// Where a package's files are read from.
struct Copies {
  std::mutex lock;
  /// By the entries' numbers.
  std::map<std::size_t, agent::Slice> slices;
  std::function<agent::Slice(std::size_t)> original;
  /// The numbers and checksums of those that have no copy yet.
  std::vector<std::pair<std::size_t, std::string>> lacking;

  agent::Slice open(std::size_t number) {
    const std::scoped_lock held(lock);
    return slices.contains(number) ? slices.at(number) : original(number);
  }

  /// A file that has changed or gone meanwhile stays without a copy, and only fails a delivery that needs it.
  void copy_the_rest() {
    std::unique_lock held(lock);
    const auto wanted = std::exchange(lacking, {});
    held.unlock();
    std::shared_ptr<Fd> store;
    for (const auto& [number, checksum] : wanted) {
      try {
        if (!store) store = std::make_shared<Fd>(open_scratch_file());
        const auto [found, slice] = copy_into(store, original(number));
        const std::scoped_lock adding(lock);
        if (found == checksum) slices[number] = slice;
      } catch (const Error&) {
        continue;
      }
    }
  }
};

}  // namespace

std::string about_loose_link(const std::string& link) {
  return link + " is a link to something that is not delivered with it, so it may lead nowhere in the replicas";
}

Package pack(const std::string& path, const Chosen& chosen) {
  return std::make_shared<Contents>(list(path, chosen, [](std::size_t, const std::string& file, const struct stat&) {
    return agent::checksum_of(agent::whole_file(file));
  }));
}

std::vector<Entry> entries_of(const std::string& path, const Chosen& chosen) {
  std::vector<Entry> entries;
  walk(real_path(path), chosen, [&](Entry entry, const struct stat&) { entries.push_back(std::move(entry)); });
  return entries;
}

Package pack(Fd file, std::uint32_t mode) {
  const auto size = static_cast<std::uint64_t>(::lseek(file.get(), 0, SEEK_END));
  agent::Slice slice{std::make_shared<Fd>(std::move(file)), 0, size};
  const Entry entry{.path = ".", .mode = mode, .size = size, .detail = agent::checksum_of(slice)};
  return std::make_shared<Contents>(Contents{
      {entry}, [slice = std::move(slice)](std::size_t) { return slice; }, agent::Checksum::of(agent::encode(entry))});
}

struct Depot::Shared {
  std::mutex packing;
  std::shared_ptr<Fd> file;
};

Depot::Depot() : shared_(std::make_shared<Shared>()) {}

Package Depot::keep(const std::string& path, const Chosen& chosen, const std::string& cache) const {
  const std::scoped_lock lock(shared_->packing);
  if (!shared_->file) shared_->file = std::make_shared<Fd>(open_scratch_file());
  const std::shared_ptr<Fd> file = shared_->file;
  const off_t start = ::lseek(file->get(), 0, SEEK_END);
  std::optional<KnownChecksums> known;
  if (!cache.empty()) known.emplace(cache + "/" + hex_encode(agent::Checksum::of(real_path(path))) + ".sums");
  const auto copies = std::make_shared<Copies>();
  const auto sum = [&](std::size_t number, const std::string& source, const struct stat& status) {
    std::string checksum = known ? known->find(status) : "";
    if (checksum.empty()) {
      std::tie(checksum, copies->slices[number]) = copy_into(file, agent::whole_file(source));
    } else {
      copies->lacking.emplace_back(number, checksum);
    }
    if (known) known->note(status, checksum);
    return checksum;
  };
  try {
    auto contents = std::make_unique<Contents>(list(path, chosen, sum));
    if (known) known->save();
    copies->original = std::exchange(contents->open, [copies](std::size_t number) { return copies->open(number); });
    if (!copies->lacking.empty()) contents->copy_the_rest = [copies] { copies->copy_the_rest(); };
    // A file system that cannot punch holes gets the space back when the session ends.
    return {contents.release(),
            [file, start, size = ::lseek(file->get(), 0, SEEK_END) - start](const Contents* unused) {
              delete unused;
              ::fallocate(file->get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, size);
            }};
  } catch (const Error&) {
    std::ignore = ::ftruncate(file->get(), start);
    throw;
  }
}

}  // namespace muster
