#pragma once

// What muster and an agent say to each other. docs/agent.md describes the layers below. Pods outlive an upgrade of
// muster, so no number here ever changes its meaning, and fields are added only at the end of a message.

#include <csignal>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "agent/protocol/codec.hpp"
#include "muster/log.hpp"

namespace muster::agent {

/// It rises with each addition to the protocol.
constexpr std::uint32_t protocol_version = 2;

/// The first frame of each connection.
struct Hello {
  /// The oldest version of an agent that this client can work with.
  std::uint32_t needs_version = protocol_version;
  /// The anchor's epoch for a coordinator. It is 0 for a guest, such as `muster cp`, whose link ends with the
  /// connection.
  std::int64_t epoch = 0;
  /// The agent that is meant, since a pod's name and address can pass to another pod. Empty means any.
  std::string identity;
  std::string link;
  bool resumes = false;
  /// How many of the link's packets have arrived so far.
  std::uint64_t received = 0;
  /// From a coordinator: the key to the saved state on its anchor, which the agent keeps for a successor.
  std::string state_key;
};

/// The answer to `Hello`.
struct Welcome {
  std::uint32_t version = protocol_version;
  /// Why the agent turns the client away, if it does.
  std::string refusal;
  std::uint64_t received = 0;
  /// Where other agents can connect to it. It is 0 if nowhere.
  std::int32_t port = 0;
  std::string identity;
  /// The agent's executable.
  std::string path;
  /// It has been asked to run the role's program, perhaps by an earlier coordinator.
  bool has_had_program = false;
};

/// Each channel begins with one request. The comments name its body, and then what follows on the channel. The agent
/// may answer any of them with `failed`.
enum class Kind : std::uint8_t {
  run = 1,   ///< `Program`. The client sends stdin as `bytes` and `end`; the agent `started`, `output` and `ended`.
  program,   ///< `Program`, for the role's own. An empty `argv` stands for the container's. It goes on as `run` does.
  rank,      ///< `Rank`. The agent sends `done` once it listens, and goes on as for `run`.
  connect,   ///< `Address`. The agent sends `done`, and then both send `bytes`.
  listen,    ///< A Unix socket's path. The agent sends `caller` for each connection, also for a predecessor's.
  answer,    ///< The body of a `caller`. Both send `bytes`.
  listens,   ///< `Address`. The agent sends `done` if a program listens on that port.
  find,      ///< `Search`. The agent sends `done` with `Findings`.
  get,       ///< `Get`. The agent sends `done` with `Listing`, and the files' content as `bytes` and `end`.
  put,       ///< `Put`, answered by `done` with `Lacking`. Then `pull`, or `bytes` and `end`, answered by `done`.
  offer,     ///< `Offer`. The agent sends `done`, and keeps it up until the channel is closed.
  take,      ///< `Take`, from an agent that holds an offer's key. The answer is `bytes` and `end`. It may `get` too.
  hosts,     ///< Lines for the pod's hosts file, in place of those that were sent before. The agent sends `done`.
  kill_all,  ///< The agent kills every process that it may signal.
  dismiss,   ///< The agent sends `done` after all else that it has to say, and exits when the channel is closed.
  holder,  ///< The anchor's epoch, or 0. The agent tries to hear from that coordinator, and sends `done` with `Holder`.
  inspect,  ///< `Inspect`. The agent sends `done` with `Inspection`.

  done = 64,
  failed,  ///< Its body is a sentence.
  bytes,
  end,
  started,  ///< `Resumption`.
  output,   ///< Any number of `Piece`s.
  ended,    ///< `Ending`.
  caller,
  pull,         ///< `Source`.
  not_pulled,   ///< Its body is a sentence. The content is still expected, from wherever the client chooses.
  not_reached,  ///< The same as `not_pulled`, where the other agent has not even answered.
  terminating,  ///< The role's container has been told to end, and its program has had the stop signal.
  memory_low,   ///< `Usage`. The role's container is close to its limit.
  slowed,       ///< The program has had to wait, since its output has reached the cap. The body is that cap in 8 bytes.
};

struct Program {
  std::vector<std::string> argv;
  /// It is added to the agent's own.
  std::map<std::string, std::string> env;
  std::string workdir;
  std::int32_t stop_signal = SIGTERM;
  std::int64_t grace_ms = 0;
  bool has_input = false;
  /// It counts as running for as long as any of its descendants does, as a daemon that detaches needs.
  bool awaits_descendants = false;
  /// `MEMBER#RUN`, for a member's program.
  std::string name;
  /// It outlives its coordinator, and its output is kept until the channel's notes, which are `Offsets`, confirm it.
  /// If the agent has had a program of this name, the request follows that one, and starts nothing.
  bool is_kept = false;
  /// If the agent has had none, it answers as if that had been stopped.
  bool is_only_adopted = false;
};

/// How many bytes of each of a program's streams.
struct Offsets {
  std::uint64_t out = 0;
  std::uint64_t err = 0;

  std::uint64_t& of(Stream stream) { return stream == Stream::err ? err : out; }
  bool operator==(const Offsets&) const = default;
};

struct Resumption {
  /// What earlier coordinators have confirmed, and the agent no longer has.
  Offsets confirmed;
  std::int64_t silent_ms = 0;
};

/// What one read has brought of a program's output.
struct Piece {
  Stream stream = Stream::out;
  /// Nanoseconds since 1970, by the agent's clock.
  std::int64_t time = 0;
  /// How many bytes before it were lost, because the disk was full.
  std::uint64_t lost = 0;
  /// How many bytes its stream has had, with these and without the lost ones.
  std::uint64_t end = 0;
  std::string_view bytes;
};

struct Ending {
  enum class How : std::uint8_t {
    unknown,     ///< Its guard was killed.
    exited,      ///< `value` is its status.
    killed,      ///< `value` is the signal.
    not_run,     ///< `value` is an errno.
    bad_folder,  ///< `value` is an errno.
  };
  How how = How::unknown;
  std::int32_t value = 0;
  /// The agent has stopped it without being asked, because its container is ending.
  bool interrupted = false;
  /// The kernel has killed a process of the container for lack of memory.
  bool out_of_memory = false;
  /// A client had asked for its end.
  bool was_stopped = false;
  /// In bytes. For the role's program it is the whole container's.
  std::uint64_t peak_memory = 0;
};

struct Holder {
  bool is_alive = false;
  std::string state_key;
};

struct Inspect {
  bool wants_stacks = false;
  bool wants_usage = false;
};

/// One process, as /proc shows it.
struct ProcessView {
  std::int32_t pid = 0;
  std::int32_t parent = 0;
  /// The member whose program has started it, if that is known.
  std::string member;
  /// Its rank, if its variables give one.
  std::string rank;
  std::string command;
  /// The kernel's letter, such as `S`, and the kernel's function in which it sleeps.
  std::string state;
  std::string sleeps_in;
  /// What Python's faulthandler has written. It is empty for any other process.
  std::string python_stacks;
};

struct Gpu {
  std::string index;
  /// Each of these is negative if the driver does not tell it. Memory is in bytes.
  std::int64_t busy_percent = -1;
  std::int64_t memory = -1;
  std::int64_t memory_size = -1;
};

/// Memory is in bytes, and a limit of 0 means none.
struct Usage {
  std::uint64_t millicores = 0;
  std::uint64_t memory = 0;
  std::uint64_t memory_limit = 0;
  std::uint64_t peak_memory = 0;
  std::vector<Gpu> gpus;
};

struct Inspection {
  /// For how many milliseconds the programs of each member have written nothing.
  std::map<std::string, std::int64_t> silent_ms;
  std::vector<ProcessView> processes;
  Usage usage;
};

/// The agent waits at `socket` for one process that mpirun starts, and has it become `program`.
struct Rank {
  std::string socket;
  Program program;
};

struct Address {
  /// An IP address. Empty means the loopback.
  std::string host;
  std::int32_t port = 0;
};

/// A path or a shell pattern below a folder. Only the pattern is expanded, and only if nothing has that very name.
struct Wanted {
  std::string folder;
  std::string pattern;
  bool expands = true;
};

/// Something that exists in a replica.
struct Found {
  /// As it was asked for, or as a pattern has matched it.
  std::string path;
  /// Where it is once all links are followed. It is empty for a link that leads nowhere.
  std::string real_path;
  bool is_link = false;
};

struct Search {
  std::vector<Wanted> wanted;
};

struct Findings {
  std::vector<std::vector<Found>> found;
};

/// One item of a tree of files. A tree's first entry is its root, and each folder comes before what it holds.
struct Entry {
  enum class Type : std::uint8_t { file, folder, link, other };
  Type type = Type::file;
  /// It is `.` for the root.
  std::string path;
  std::uint32_t mode = 0;
  /// Nanoseconds since 1970. With 0, a copy has the time at which it was made.
  std::int64_t modified = 0;
  std::uint64_t size = 0;
  /// A link's target, or a file's checksum if that is known in advance.
  std::string detail;
};

struct Get {
  std::string root;
  /// If there are any, only these items of the root are wanted.
  std::vector<std::string> only;
};

struct Listing {
  std::vector<Entry> entries;
  /// When it was made, by the same clock as the entries' times.
  std::int64_t time = 0;
};

struct Put {
  std::string target;
  /// If `target` is a folder and this is given, the tree goes into it under this name.
  std::string name_inside;
  std::vector<Entry> entries;
  /// These paths below `target` are removed first, in this order. A folder goes only if it is empty, or if its path
  /// ends in a slash.
  std::vector<std::string> removed;
  /// In this folder below `target`, whatever is not among the entries is removed first too.
  std::string pruned;
};

struct Lacking {
  /// Where the tree goes.
  std::string target;
  /// The numbers of the entries whose content is needed, in rising order.
  std::vector<std::uint32_t> files;
};

/// Lets whoever has the secret half of `key` read the files below `root`.
struct Offer {
  std::string root;
  std::string key;
  /// It outlasts its channel, and its taker need not know the agent's identity.
  bool is_standing = false;
};

struct Source {
  Address address;
  std::string identity;
  std::string secret_key;
};

struct Take {
  std::vector<std::string> paths;
};

/// The first frame from the remote shell to the coordinator. Frames of stdin follow, and an empty one at its end. The
/// one frame that comes back holds the status, as a byte.
struct Call {
  std::string host;
  std::string command;
  /// It is for MPI: the command gets stdin, and may detach.
  bool for_mpi = false;
  /// It is for ssh: the command gets stdin, and frames of `CallNews` come back before the status.
  bool for_ssh = false;
};

/// The first of these from each coordinator says whether the host is one of the session's. If it is not, nothing
/// follows.
struct CallNews {
  enum class Sort : std::uint8_t { known_host, unknown_host, out, err };
  Sort sort = Sort::known_host;
  std::string bytes;
  /// The offset in its stream at which these bytes end. It is 0 for muster's own words.
  std::uint64_t end = 0;
};

}  // namespace muster::agent
