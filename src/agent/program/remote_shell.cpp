// The forms of the agent that stand in for ssh, by asking the coordinator to run a command in another replica.

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "agent/program/modes.hpp"
#include "agent/protocol/messages.hpp"
#include "agent/protocol/wire.hpp"
#include "runtime/socket.hpp"
#include "runtime/worker.hpp"

namespace muster::agent {
namespace {

constexpr const char* default_call_socket = "/muster-run/rsh";
constexpr int status_unreachable = 255;  // As with ssh.
constexpr int unknown_host = -1;

/// Writes a command's output, and leaves out what a new coordinator sends once more.
class RemoteOutput {
 public:
  void take(const CallNews& news) {
    is_resumed_ = is_resumed_ || news.sort == CallNews::Sort::known_host;
    const bool is_out = news.sort == CallNews::Sort::out;
    std::uint64_t& written = written_.of(is_out ? Stream::out : Stream::err);
    std::string_view bytes = news.bytes;
    if (is_resumed_ && news.end > 0) {
      const std::uint64_t wanted = news.end - std::min(news.end, written);
      if (wanted > bytes.size()) std::fputs("ssh: some output was lost with the session's coordinator\n", stderr);
      if (wanted < bytes.size()) bytes.remove_prefix(bytes.size() - wanted);
    }
    written = std::max(written, news.end);
    std::ignore = write_fully(is_out ? STDOUT_FILENO : STDERR_FILENO, bytes);
  }

 private:
  Offsets written_;
  bool is_resumed_ = false;
};

Task<int> make_call(Fd socket, Call call, bool passes_input) {
  AsyncFd stream(std::move(socket));
  Wire wire(stream);
  co_await wire.send(encode(call));
  // No input is read before it is known that the image's own ssh will not need it.
  if (call.for_ssh && decode<CallNews>(co_await wire.receive()).sort == CallNews::Sort::unknown_host)
    co_return unknown_host;
  Worker reader;
  const auto pass_input = [&]() -> Task<> {
    try {
      for (bool more = call.for_mpi || call.for_ssh; more;) {
        std::string bytes;
        if (passes_input) bytes = co_await reader.run([] { return read_some(STDIN_FILENO); });
        more = !bytes.empty();
        co_await wire.send(bytes);
      }
    } catch (const Error&) {
      co_return;  // The command has ended without reading it all, and its status is on its way.
    }
  };
  const auto hear = [&]() -> Task<int> {
    RemoteOutput output;
    while (true) {
      const std::string frame = co_await wire.receive();
      if (frame.size() == 1) co_return Reader(frame).next<std::uint8_t>();
      output.take(decode<CallNews>(frame));
    }
  };
  co_return co_await alongside(hear(), pass_input());
}

int call_coordinator(Call call, bool passes_input) {
  const std::string chosen = environment_value("MUSTER_RSH_SOCKET");
  Fd socket = await_socket(chosen.empty() ? default_call_socket : chosen, 10);
  return Loop().run(make_call(std::move(socket), std::move(call), passes_input));
}

[[noreturn]] void become_own_ssh(std::vector<char*> argv, const std::string& why) {
  const std::string path = environment_value("PATH") + ":";
  for (std::size_t start = 0, end = 0; (end = path.find(':', start)) != std::string::npos; start = end + 1) {
    const std::string folder = path.substr(start, end - start);
    if (!folder.starts_with("/muster-rsh")) ::execv((folder + "/ssh").c_str(), argv.data());
  }
  throw Error(why + ", and the image has no ssh of its own");
}

}  // namespace

int be_remote_shell(Arguments arguments) try {
  Call call;
  auto word = arguments.begin();
  for (; word != arguments.end() && word->starts_with('-'); ++word) {
    call.for_mpi = call.for_mpi || *word == "--mpi";
    const bool has_value = *word == "-i" || *word == "-l" || *word == "-o" || *word == "-p";
    if (has_value && word + 1 != arguments.end()) ++word;
  }
  if (word == arguments.end()) throw Error("give a host and a command");
  call.host = *word;
  while (++word != arguments.end()) call.command.append(call.command.empty() ? "" : " ").append(*word);
  return call_coordinator(std::move(call), true);
} catch (const Error& error) {
  std::fprintf(stderr, "rsh: %s\n", error.what());
  return status_unreachable;
}

int be_ssh(Arguments arguments) try {
  arguments.insert(arguments.begin(), "ssh");
  std::vector<char*> argv;
  for (std::string& word : arguments) argv.push_back(word.data());
  const int count = static_cast<int>(argv.size());
  argv.push_back(nullptr);
  std::string flags;
  const auto read_options = [&] {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): there is only one thread yet.
    for (int flag = 0; (flag = ::getopt(count, argv.data(), "+:B:b:c:D:E:e:F:I:i:J:L:l:m:O:o:P:p:Q:R:S:W:w:")) != -1;)
      flags += static_cast<char>(flag == '?' ? optopt : flag);
  };
  read_options();
  if (optind == count) become_own_ssh(argv, "no host is given");
  const std::string target = argv[optind++];
  read_options();
  if (flags.find_first_of("DGLNOQRVWw") != std::string::npos) become_own_ssh(argv, "muster's ssh only runs commands");

  Call call{.host = target.substr(target.rfind('@') + 1), .for_ssh = true};
  for (int at = optind; at < count; ++at) call.command.append(at == optind ? "" : " ").append(argv[at]);
  if (optind == count) call.command = "exec sh";
  if (flags.find('f') != std::string::npos && ::fork() > 0) return 0;
  const int status = call_coordinator(call, flags.find_first_of("fn") == std::string::npos);
  if (status == unknown_host) become_own_ssh(argv, call.host + " is not one of the job's hosts");
  return status;
} catch (const Error& error) {
  std::fprintf(stderr, "ssh: %s\n", error.what());
  return status_unreachable;
}

}  // namespace muster::agent
