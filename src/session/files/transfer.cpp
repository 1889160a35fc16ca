#include "session/files/transfer.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "runtime/text.hpp"
#include "runtime/worker.hpp"

namespace muster {
namespace {

constexpr std::size_t piece = std::size_t{256} << 10;

// `head` bounds the input, because exec protocol v4 cannot signal its end. openssl, where there is one, sums large
// files several times faster.
constexpr std::string_view upload_script = R"sh(target=$1 inside=$2 size=$3 sum=$4 mode=$5 token=$6
[ -z "$inside" ] || [ ! -d "$target" ] || target=$target/$inside
if [ "$mode" = folder ] && [ -d "$target" ]; then draft=$target; else draft=$(dirname "$target"); fi
draft=$draft/.muster-$token
trap 'rm -rf "$draft"' EXIT
trap 'exit 1' HUP INT TERM PIPE
place() {
  if [ ! -d "$2" ]; then mv -f "$1" "$2"; return; fi
  [ -d "$1" ] && [ ! -h "$1" ] || { echo "$2 is a folder" >&2; return 1; }
  for f in "$1"/* "$1"/.[!.]* "$1"/..?*; do
    if [ -e "$f" ] || [ -h "$f" ]; then place "$f" "$2/${f##*/}" || return; fi
  done
}
checksum() { [ "$size" -gt 4000000 ] && openssl dgst -sha256 -r <"$1" 2>/dev/null || sha256sum <"$1"; }
mkdir -p "$draft" && head -c "$size" >"$draft/data" && got=$(checksum "$draft/data") || exit
[ "${got%% *}" = "$sum" ] || { echo "the checksum differs: the transfer was cut, or the file changed" >&2; exit 1; }
if [ "$mode" = folder ]; then
  mkdir "$draft/tree" && tar -xof "$draft/data" -C "$draft/tree" && place "$draft/tree" "$target"
else
  chmod "$mode" "$draft/data" && place "$draft/data" "$target"
fi
)sh";

// GNU tar would read backslashes in a name as escapes. The flag against that is in a variable, since other tars refuse
// it.
constexpr std::string_view download_script = R"sh(cd "$1" && shift || exit
export TAR_OPTIONS=--no-unquote
{ { tar -cf - "$@" && echo "tar is done" >&2; } | tee /dev/fd/4 | sha256sum >&2; } 4>&1
)sh";

/// A download from which nothing has come for this long is given up.
constexpr Duration silence_limit = std::chrono::minutes(5);

/// Keeps programs from taking the path for an option.
std::string as_operand(const std::string& path) { return path.starts_with('/') ? path : "./" + path; }

std::filesystem::path without_last_slash(std::string path) {
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  return path;
}

}  // namespace

std::string last_step(std::string path) { return without_last_slash(std::move(path)).filename(); }

Task<> upload(Launcher& launcher, Package package, std::string remote, std::string name_inside) {
  if (remote.ends_with('/') && !name_inside.empty()) remote += std::exchange(name_inside, {});
  Worker reader;
  std::size_t sent = 0;
  const auto next_piece = [&]() -> Task<std::string> {
    const std::size_t size = std::min(piece, package.size - sent);
    std::string bytes = co_await reader.run(
        [file = package.file, from = package.offset + sent, size] { return read_at(file->get(), from, size); });
    if (bytes.size() != size) throw Error("the file for " + remote + " became shorter while it was sent");
    sent += size;
    co_return bytes;
  };
  Command command =
      shell_command(upload_script, {as_operand(remote), name_inside, std::to_string(package.size), package.sha256,
                                    package.is_folder ? "folder" : fmt::format("{:o}", package.mode), random_token(8)});
  // The replica's own working folder may be what is being delivered.
  if (remote.starts_with('/')) command.workdir = "/";
  const Captured result = co_await capture(launcher, command, next_piece);
  if (!result.exit.ok())
    throw CausedError(result.exit.cause, fmt::format("the copy to {} {}", remote, result.complaint()));
}

Task<Unpacked> download(Launcher& launcher, std::string folder, std::vector<std::string> names, std::string local) {
  const std::string root = names.size() == 1 ? names.front() : ".";
  const std::string remote = names.size() == 1 ? (std::filesystem::path(folder) / root).string() : folder;
  if (root.empty()) throw InputError("name the file or folder to copy, instead of " + remote);
  std::vector<std::string> arguments{as_operand(folder)};
  for (const std::string& name : names) arguments.push_back("./" + name);
  TimePoint heard = now();
  Worker writer;
  const auto file = std::make_shared<Fd>(co_await writer.run(open_scratch_file));
  Captured result;
  std::string unwritten;
  const auto write_out = [&]() -> Task<> {
    const int error =
        co_await writer.run([file, bytes = std::exchange(unwritten, {})] { return write_fully(file->get(), bytes); });
    if (error) throw Error("cannot keep the download in $TMPDIR: " + errno_text(error));
  };
  const auto receive = [&](Stream stream, std::string_view bytes) -> Task<> {
    heard = now();
    if (stream == Stream::err) {
      result.err += bytes;
      result.err.erase(0, result.err.size() - std::min<std::size_t>(result.err.size(), 4096));
    } else if (unwritten.append(bytes).size() >= piece) {
      co_await write_out();
    }
  };
  const auto fall_silent = [&]() -> Task<Exit> {
    while (now() < heard + silence_limit) co_await sleep_until(heard + silence_limit);
    co_return Exit::outcome_unknown("nothing has come for " + format_duration(silence_limit));
  };
  result.exit =
      co_await race(launcher.run(shell_command(download_script, arguments), {.output = receive}), fall_silent());
  if (!result.exit.ok()) throw Error(fmt::format("the copy from {} {}", remote, result.complaint()));
  if (!contains(result.err, "tar is done"))
    throw Error(fmt::format("the copy from {} failed: {}", remote, trim(result.err)));
  co_await write_out();
  if (!contains(result.err, co_await writer.run([file] { return sha256_of(file->get()); }))) {
    throw Error("the copy from " + remote + " did not arrive whole: its checksum differs");
  }
  // Shielded, so that a signal cannot leave half of the unpacking behind.
  co_return co_await shield(writer.run([file, root, local] { return unpack(file->get(), root, local); }));
}

}  // namespace muster
