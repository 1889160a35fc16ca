// The agent's executable, spoken to as a coordinator speaks to it. MUSTER_TEST_AGENT can name another command for it,
// such as that of the other architecture under qemu.

#include <random>

#include "agent/protocol/handshake.hpp"
#include "agent/support.hpp"
#include "process/agent_files.hpp"
#include "process/local_launcher.hpp"
#include "runtime/socket.hpp"
#include "session/files/courier.hpp"
#include "session/files/transfer.hpp"

namespace muster::agent {
namespace {

class Resident {
 public:
  /// `program` is the role's.
  explicit Resident(Texts program = {}) : program_(std::move(program)) {}

  /// Runs the agent until it exits.
  Task<> run() {
    const std::string other = environment_value("MUSTER_TEST_AGENT");
    Texts argv = other.empty() ? Texts{own_agent_path()} : split(other, ' ');
    argv.insert(argv.end(), {"run", "--socket=" + folder.path + "/socket", "--port=" + std::to_string(port),
                             "--key=" + public_key_of(key), "--identity=test", "--lease=60", "--"});
    argv.insert(argv.end(), program_.begin(), program_.end());
    LocalLauncher here({}, folder.path);
    ended = co_await capture(here, {.argv = argv, .stop = {.signal = SIGKILL}});
  }

  Task<Fd> dial() {
    for (;; co_await sleep_for(5ms)) {
      try {
        co_return co_await connect_tcp("127.0.0.1", port);
      } catch (const Error&) {
        continue;
      }
    }
  }

  /// Keeps the client connected. Each connection breaks after at most `budget` bytes.
  Task<> connect(AgentClient& client, std::size_t budget = SIZE_MAX) {
    for (std::minstd_rand dice(1); !client.loss(); ++connections) {
      AsyncFd socket(co_await dial());
      Brittle brittle(socket, budget / 2 + dice() % (budget / 2));
      Wire wire(brittle);
      const auto attend = [&]() -> Task<> {
        co_await introduce(wire, key, "test");
        co_await client.attend(wire);
      };
      co_await run_until(failure_of(attend()), brittle.broken.wait());
    }
  }

  /// Runs `work` with a coordinator's client that is kept connected.
  Task<> with_client(std::function<Task<>(std::shared_ptr<AgentClient>)> work, std::size_t budget = SIZE_MAX) {
    const auto client = std::make_shared<AgentClient>(2, "test");
    client->address = "127.0.0.1";
    co_await alongside(alongside(work(client), connect(*client, budget)), run());
  }

  TemporaryFolder folder;
  std::string key = new_secret_key();
  int port = free_port();
  int connections = 0;
  Captured ended;

 private:
  Texts program_;
};

std::string numbers_to(int last) {
  std::string text;
  for (int number = 1; number <= last; ++number) text += std::to_string(number) + "\n";
  return text;
}

}  // namespace

TEST_CASE("the agent: a command has its variables, folder, stdin, two streams and status") {
  run_real([]() -> Task<> {
    co_await Resident().with_client([](std::shared_ptr<AgentClient> client) -> Task<> {
      Command command = shell_command("echo \"$WORD $PWD $(cat)\"; echo complaint >&2; exit 3");
      command.env = {{"WORD", "a 'word'"}};
      command.workdir = "/usr";
      std::string input = "input";
      const Captured result =
          co_await capture(*client, command, [&]() -> Task<std::string> { co_return std::exchange(input, ""); });
      CHECK(result.out == "a 'word' /usr input\n");
      CHECK(result.err == "complaint\n");
      CHECK(result.exit.status == 3);
      CHECK((co_await capture(*client, {.argv = {"absent"}})).exit.cause.code == Code::program_not_found);
      CHECK((co_await capture(*client, shell_command("kill -USR1 $$"))).exit.status == 128 + SIGUSR1);
    });
  });
}

TEST_CASE("the agent: each line and the status come once through many cuts") {
  run_real([]() -> Task<> {
    Resident agent;
    const auto work = [](std::shared_ptr<AgentClient> client) -> Task<> {
      const Captured result = co_await capture(*client, shell_command("seq 150000; exit 7"));
      CHECK((result.out == numbers_to(150000)));
      CHECK(result.exit.status == 7);
    };
    co_await agent.with_client(work, 300'000);
    CHECK(agent.connections >= 2);
  });
}

TEST_CASE("the agent: a command that is stopped as it starts does not wait out its grace period") {
  run_real([]() -> Task<> {
    co_await Resident().with_client([](std::shared_ptr<AgentClient> client) -> Task<> {
      co_await client->reached();
      for (int delay = 0; delay < 20; ++delay) {
        const Command command{.argv = {"sleep", "3600"}, .stop = {.grace = 1h}};
        CHECK_FALSE(co_await with_timeout(delay * 200us, capture(*client, command)));
      }
    });
  });
}

TEST_CASE("the agent: it holds the role's program, repeats its lines, and exits with its status once dismissed") {
  run_real([]() -> Task<> {
    Resident agent({"sh", "-c", "echo $LATE >started; echo out; echo err >&2; exit 5"});
    AgentClient client(1, "test");
    const auto work = [&]() -> Task<> {
      CHECK((co_await capture(client, {.argv = {"ls", "started"}})).exit.status != 0);
      const auto ignore = [](Origin, std::string_view) -> Task<> { co_return; };
      const std::optional<Ending> ending = co_await client.run_role({.env = {{"LATE", "late"}}}, {.output = ignore});
      CHECK(ending->value == 5);
      CHECK((co_await capture(client, {.argv = {"cat", "started"}})).out == "late\n");
      co_await client.dismiss();
    };
    co_await alongside(agent.run(), alongside(agent.connect(client), work()));
    CHECK(client.is_dismissed());
    CHECK(agent.ended.exit.status == 5);
    CHECK(agent.ended.out == "out\n");
    CHECK(agent.ended.err == "err\n");
  });
}

TEST_CASE("the agent: it obeys only the newest coordinator of its own pod") {
  run_real([]() -> Task<> {
    Resident agent;
    co_await agent.with_client([&](std::shared_ptr<AgentClient> client) -> Task<> {
      const auto try_as = [&](std::int64_t epoch, std::string identity) -> Task<std::string> {
        AgentClient other(epoch, std::move(identity));
        co_return (co_await alongside(capture(other, {.argv = {"true"}}), agent.connect(other))).exit.cause.message;
      };
      co_await client->reached();
      CHECK(co_await try_as(1, "test") == "its agent obeys another coordinator");
      CHECK(co_await try_as(2, "test") == "its agent obeys another coordinator");
      CHECK(co_await try_as(3, "an earlier pod") == "its pod has been replaced");
      CHECK((co_await capture(*client, {.argv = {"true"}})).exit.ok());
      CHECK((co_await try_as(3, "test")).empty());
      CHECK((co_await capture(*client, {.argv = {"true"}})).exit.cause.message ==
            "its agent obeys another coordinator");
    });
  });
}

TEST_CASE("the agent: a kept program outlives its coordinator, and the next one gets all that was not confirmed") {
  /// It saves nothing, and confirms what it is told to.
  struct Marker final : Bookmark {
    Offsets resume(const std::string&, Offsets confirmed, Duration) override { return found = confirmed; }
    Task<Offsets> secure(bool) override {
      secured.set();
      co_return saved;
    }
    Offsets saved;
    Offsets found;
    Latch secured;
  };
  run_real([]() -> Task<> {
    Resident agent;
    Command command =
        shell_command("echo >>starts; printf 'one\\ntw'; until [ -e go ]; do sleep 0.01; done; echo o; exit 7");
    command.name = "w-0#0.0";
    const auto follow = [&](AgentClient& client, Marker& marker, std::string& out) {
      const auto keep = [&out](Origin from, std::string_view bytes) -> Task<> {
        if (from.stream == Stream::out) out += bytes;
        co_return;
      };
      return client.run(command, {.output = keep, .bookmark = &marker});
    };
    const auto succeed = [&](std::int64_t epoch, std::uint64_t confirmed, std::string wanted) -> Task<> {
      AgentClient client(epoch, "test");
      const auto work = [&]() -> Task<> {
        Marker marker;
        marker.saved = {8};
        std::string out;
        co_await capture(client, {.argv = {"touch", "go"}});
        CHECK((co_await follow(client, marker, out)).status == 7);
        CHECK(marker.found.out == confirmed);
        CHECK(out == wanted);
        CHECK((co_await capture(client, {.argv = {"cat", "starts"}})).out == "\n");
      };
      co_await alongside(work(), agent.connect(client));
    };
    co_await agent.with_client([&](std::shared_ptr<AgentClient> first) -> Task<> {
      Marker marker;
      marker.saved = {4};
      std::string out;
      const auto successors = [&]() -> Task<> {
        co_await marker.secured.wait();
        co_await capture(*first, {.argv = {"true"}});
        co_await succeed(3, 4, "two\n");
        co_await succeed(4, 8, "");
      };
      const auto predecessor = [&]() -> Task<> { co_await follow(*first, marker, out); };
      co_await alongside(successors(), predecessor());
    });
  });
}

TEST_CASE("a locked text opens with its key alone") {
  const std::string key = new_secret_key();
  const std::string text = numbers_to(1000);
  std::string locked = agent::lock(text, key);
  CHECK((unlock(locked, key) == text));
  CHECK_FALSE(contains(locked, "999"));
  CHECK_THROWS_AS(unlock(locked, new_secret_key()), Error);
  locked.back() ^= 1;
  CHECK_THROWS_AS(unlock(locked, key), Error);
  CHECK_THROWS_AS(unlock("", key), Error);
}

TEST_CASE("the agent: a stranger, or a bad frame, loses its own connection and nothing more") {
  run_real([]() -> Task<> {
    Resident agent;
    co_await agent.with_client([&](std::shared_ptr<AgentClient> client) -> Task<> {
      co_await client->reached();
      const int connections = agent.connections;
      const std::vector<std::function<Task<>(Wire&)>> attempts{
          [](Wire& wire) { return wire.write_bytes("GET / HTTP/1.1\r\nHost: x\r\n\r\n"); },
          [](Wire& wire) { return introduce(wire, new_secret_key(), "test"); },
          [&](Wire& wire) -> Task<> {
            co_await introduce(wire, agent.key, "test");
            co_await wire.write_bytes("\xff\xff\xff\xff");
          },
          [&](Wire& wire) -> Task<> {
            co_await introduce(wire, agent.key, "test");
            co_await wire.send(encode(Hello{.link = "guest"}));
            co_await wire.receive();
            co_await wire.send(std::string(40, '\x7f'));
          }};
      for (const auto& attempt : attempts) {
        AsyncFd socket(co_await agent.dial());
        Wire wire(socket);
        co_await failure_of(attempt(wire));
        CHECK(co_await failure_of(wire.receive()) == "the connection was closed");
      }
      CHECK((co_await capture(*client, {.argv = {"true"}})).exit.ok());
      CHECK(agent.connections == connections);
    });
  });
}

TEST_CASE("the agent: a client that needs a later version is told so") {
  run_real([]() -> Task<> {
    Resident agent;
    co_await agent.with_client([&](std::shared_ptr<AgentClient>) -> Task<> {
      AsyncFd socket(co_await agent.dial());
      Wire wire(socket);
      co_await introduce(wire, agent.key, "test");
      co_await wire.send(encode(Hello{.needs_version = protocol_version + 1}));
      CHECK(contains(decode<Welcome>(co_await wire.receive()).refusal, "older muster"));
    });
  });
}

TEST_CASE("the agent: files go from one agent to the next, and come from here if the first has changed them") {
  const TemporaryFolder here;
  std::filesystem::create_directory(here.path + "/data");
  const std::string content = numbers_to(100000);
  replace_file(here.path + "/data/numbers", content);
  run_real([&]() -> Task<> {
    Resident first;
    Resident second;
    int reads = 0;
    const Package packed = pack(here.path + "/data");
    auto counted = std::make_shared<Contents>(*packed);
    counted->open = [&](std::size_t number) {
      ++reads;
      return packed->open(number);
    };
    co_await first.with_client([&](std::shared_ptr<AgentClient> one) {
      return second.with_client([&, one](std::shared_ptr<AgentClient> other) -> Task<> {
        Courier courier;
        co_await courier.send(one, counted, "copy");
        co_await courier.send(other, counted, "copy");
        CHECK(reads == 1);
        for (const Resident* agent : {&first, &second}) replace_file(agent->folder.path + "/copy/numbers", "changed");
        co_await courier.send(other, counted, "again");
        CHECK(reads == 2);
        co_await download(*other, ".", {"again"}, here.path + "/back");
      });
    });
  });
  CHECK((read_file(here.path + "/back/numbers") == content));
}

TEST_CASE("each packed agent fits in a ConfigMap") {
  CHECK_FALSE(packed_agent(own_architecture()).empty());
  for (const char* architecture : {"amd64", "arm64"}) CHECK(packed_agent(architecture).size() < std::size_t{1} << 20);
}

}  // namespace muster::agent
