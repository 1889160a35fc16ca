#include "agent/protocol/link.hpp"

#include <random>

#include "agent/protocol/handshake.hpp"
#include "agent/support.hpp"

namespace muster::agent {
namespace {

std::string message_number(int number) {
  std::minstd_rand dice(number + 1);
  std::string bytes(dice() % 7 == 0 ? dice() % 300'000 : dice() % 50, 'x');
  for (std::size_t at = 0; at < bytes.size(); at += 1 + number % 9) bytes[at] = static_cast<char>(dice());
  return bytes;
}

Task<> carry_through_cuts(Link& client, Link& agent, std::minstd_rand& dice, int& cuts) {
  for (;; ++cuts) {
    SocketPair pair;
    Brittle brittle(pair.near, dice() % 400'000);
    Wire near(brittle);
    Wire far(pair.far);
    const std::uint64_t client_has = client.received();
    const std::uint64_t agent_has = agent.received();
    const auto both = [&]() -> Task<> {
      const std::string problem =
          co_await failure_of(race(client.carry(near, agent_has), agent.carry(far, client_has)));
      CHECK(problem.find("protocol") == std::string::npos);
    };
    co_await race(both(), brittle.broken.wait());
  }
}

Task<> as_plain_agent(Wire& wire, std::string public_key, std::string identity) {
  co_await admit(wire, [&] { return std::map<std::string, std::string>{{public_key, identity}}; });
  const std::string first = co_await wire.receive();
  CHECK(first == "hello");
}

}  // namespace

TEST_CASE("each message arrives once and in order, however often the connection is cut") {
  for (int seed = 1; seed <= 5; ++seed) {
    CAPTURE(seed);
    run_real([&]() -> Task<> {
      Link client(Link::Side::client);
      Link agent(Link::Side::agent);
      constexpr int count = 60;
      const auto echo = [](std::unique_ptr<Channel> channel) -> Task<> {
        for (int number = 0; number < count; ++number)
          co_await channel->send(Kind::bytes, co_await channel->expect(Kind::bytes));
      };
      const auto talk = [&]() -> Task<> {
        const std::unique_ptr<Channel> channel = client.open(small_window);
        co_await with_scope([&](Scope& scope) -> Task<> {
          scope.spawn([&]() -> Task<> {
            for (int number = 0; number < count; ++number) co_await channel->send(Kind::bytes, message_number(number));
          });
          for (int number = 0; number < count; ++number)
            REQUIRE(co_await channel->expect(Kind::bytes) == message_number(number));
        });
      };
      const auto all = [&](Scope& scope) -> Task<> {
        for (int channel = 0; channel < 3; ++channel) scope.spawn(talk());
        for (int channel = 0; channel < 3; ++channel) scope.spawn(echo(co_await agent.accept()));
      };
      std::minstd_rand dice(seed);
      int cuts = 0;
      co_await alongside(with_scope(all), carry_through_cuts(client, agent, dice, cuts));
      CHECK(cuts >= 3);
    });
  }
}

TEST_CASE("a channel that nobody reads holds up no other, and takes only its window") {
  run_real([]() -> Task<> {
    Link client(Link::Side::client);
    Link agent(Link::Side::agent);
    SocketPair pair;
    Wire near(pair.near);
    Wire far(pair.far);
    const auto work = [&]() -> Task<> {
      const std::unique_ptr<Channel> stuck = client.open(small_window);
      const std::unique_ptr<Channel> lively = client.open(small_window);
      const std::unique_ptr<Channel> unread = co_await agent.accept();
      const std::unique_ptr<Channel> answered = co_await agent.accept();
      std::size_t sent = 0;
      const auto flood = [&]() -> Task<> {
        for (;; sent += 1000) co_await stuck->send(Kind::bytes, std::string(1000, 'x'));
      };
      const auto chat = [&]() -> Task<> {
        for (int round = 0; round < 50; ++round) {
          co_await lively->send(Kind::bytes, "word");
          CHECK(co_await answered->expect(Kind::bytes) == "word");
        }
        stuck->urge(Urge::kill);
        co_await unread->until_urged(Urge::stop);
      };
      co_await alongside(chat(), flood());
      CHECK(sent > small_window / 2);
      CHECK(sent <= small_window);
    };
    co_await alongside(work(), race(client.carry(near, 0), agent.carry(far, 0)));
  });
}

TEST_CASE("a frame that is too large, or damaged, is refused") {
  run_real([]() -> Task<> {
    for (const auto& [bytes, problem] : {std::pair<std::string, std::string>("\xff\xff\xff\x7f", "too large"),
                                         {encode(std::uint32_t{5}) + std::string(21, 'x'), "checksum differs"}}) {
      SocketPair pair;
      Wire wire(pair.far);
      co_await pair.near.write(bytes);
      CHECK((co_await failure_of(wire.receive())).find(problem) != std::string::npos);
    }
  });
}

TEST_CASE("a sealed wire needs the secret key and the agent's identity, and hides what it carries") {
  const std::string secret = new_secret_key();
  const std::string known = public_key_of(secret);
  const auto outcome = [&](std::string key, std::string identity) {
    std::string problem;
    run_real([&]() -> Task<> {
      SocketPair pair;
      Wire near(pair.near);
      Wire far(pair.far);
      const auto call = [&]() -> Task<> {
        co_await introduce(near, key, identity);
        co_await near.send("hello");
        co_await forever();
      };
      problem = co_await failure_of(alongside(as_plain_agent(far, known, "pod/main"), call()));
      if (!problem.empty()) co_return;
      co_await near.send("a secret word");
      CHECK((co_await pair.far.read()).find("secret") == std::string_view::npos);
    });
    return problem;
  };
  CHECK(outcome(secret, "pod/main").empty());
  CHECK(outcome(new_secret_key(), "pod/main") == "the caller's key is unknown");
  CHECK(outcome(known, "pod/main") == "the caller's key is unknown");
  CHECK(outcome(secret, "another/main") == "a frame is forged or damaged");
}

TEST_CASE("a message from another version is read as far as both know it") {
  const std::string bytes = encode(Address{"10.0.0.1", 80});
  CHECK(decode<Address>(bytes + "a later field").port == 80);
  CHECK(decode<Address>(bytes.substr(0, bytes.size() - 4)).host == "10.0.0.1");
  CHECK_THROWS_AS(decode<Address>(bytes.substr(0, 6)), Error);
  // Agents that run now have to understand this for as long as they live.
  using namespace std::string_literals;
  CHECK(encode(Hello{1, 2, "i", "l", true, 3, "k"}) ==
        "\1\0\0\0\2\0\0\0\0\0\0\0\1\0\0\0i\1\0\0\0l\1\3\0\0\0\0\0\0\0\1\0\0\0k"s);
}

}  // namespace muster::agent
