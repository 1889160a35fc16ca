#include "session/files/package.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <mutex>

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

/// `sum` gives the checksum of the entry with that number, whose file is at that path.
Contents list(const std::string& path, const std::function<std::string(std::size_t, const std::string&)>& sum) {
  std::error_code absent;
  const std::string root = fs::canonical(path, absent);
  if (absent == std::errc::no_such_file_or_directory) throw Error(path + " does not exist");
  if (absent) throw Error("cannot read " + path + ": " + absent.message());
  Contents contents{agent::scan(root)};
  std::vector<Entry>& entries = contents.entries;
  if (entries.front().type == Entry::Type::other) throw Error(path + " is neither a file nor a folder");
  std::erase_if(entries, [](const Entry& entry) { return entry.type == Entry::Type::other; });
  // A single file counts as new where it arrives, as it does after cp.
  entries.front().modified = 0;
  auto paths = std::make_shared<std::vector<std::string>>();
  for (Entry& entry : entries) {
    paths->push_back(agent::path_below(root, entry.path));
    if (entry.type == Entry::Type::file) entry.detail = sum(paths->size() - 1, paths->back());
    if (entry.type == Entry::Type::link && is_loose(path, entry))
      contents.loose_links.push_back(fs::path(path) / entry.path);
  }
  contents.open = [paths](std::size_t number) { return agent::whole_file(paths->at(number)); };
  contents.checksum = agent::Checksum::of(agent::encode(entries));
  return contents;
}

}  // namespace

Package pack(const std::string& path) {
  return std::make_shared<Contents>(
      list(path, [](std::size_t, const std::string& file) { return agent::checksum_of(agent::whole_file(file)); }));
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

Package Depot::keep(const std::string& path) const {
  const std::scoped_lock lock(shared_->packing);
  if (!shared_->file) shared_->file = std::make_shared<Fd>(open_scratch_file());
  const std::shared_ptr<Fd> file = shared_->file;
  const std::uint64_t start = ::lseek(file->get(), 0, SEEK_END);
  std::uint64_t end = start;
  const auto slices = std::make_shared<std::map<std::size_t, agent::Slice>>();
  const auto copy = [&](std::size_t number, const std::string& source) {
    agent::Slice& slice = (*slices)[number] = {file, end};
    return agent::checksum_of(agent::whole_file(source), [&](std::string_view bytes) {
      if (const int error = write_fully(file->get(), bytes))
        throw Error("cannot keep a copy of " + path + " in $TMPDIR: " + errno_text(error));
      slice.size += bytes.size();
      end += bytes.size();
    });
  };
  try {
    auto contents = std::make_unique<Contents>(list(path, copy));
    contents->open = [slices](std::size_t number) { return slices->at(number); };
    // A file system that cannot punch holes gets the space back when the session ends.
    return {contents.release(), [file, start, size = end - start](const Contents* unused) {
              delete unused;
              ::fallocate(file->get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, size);
            }};
  } catch (const Error&) {
    std::ignore = ::ftruncate(file->get(), start);
    throw;
  }
}

}  // namespace muster
