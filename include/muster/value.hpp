#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace muster {

/// Something that is known only once a session runs.
struct Reference {
  enum class Kind : std::uint8_t {
    session,    ///< The session's name.
    index,      ///< This replica's number.
    replicas,   ///< How many replicas `target` has.
    host,       ///< One replica's IP address or DNS name.
    hosts,      ///< Every replica's host, joined by commas.
    port,       ///< The number of one replica's port `name`.
    address,    ///< `host:port`.
    addresses,  ///< Every replica's address, joined by commas.
    volume,     ///< The path of this replica's volume `name`.
    workspace,  ///< The path of this replica's scratch folder.
    variable,   ///< The value of the container's variable `name`, which the cluster fills in, as for `stored_env`.
    restarts,   ///< How often this replica or task has been restarted.
    ready,      ///< A role's ready replicas. `name` chooses their `count`, or their `pods` or `ips` as JSON.
    reruns,     ///< How often the whole session has begun anew after a failure.
  };

  Kind kind = Kind::session;
  /// The role or task that is referred to. If empty, it is the one that holds the value.
  std::string target;
  /// Which replica is referred to. The default is replica 0 if `target` is given, and otherwise this replica.
  std::optional<int> replica;
  std::string name;
  /// For `Kind::index`, a number that is added to the replica's index.
  int offset = 0;
};

namespace detail {
struct ValueFields;
}

/// Text in which some parts are references, filled in once the session runs. Literal text is never interpreted.
class Value {
 public:
  Value() = default;
  // NOLINTBEGIN(google-explicit-constructor): plans read best with plain strings in them.
  Value(std::string literal) : literal_(std::move(literal)) {}
  Value(const char* literal) : literal_(literal) {}
  Value(Reference reference) : reference_(std::move(reference)) {}
  // NOLINTEND(google-explicit-constructor)

  static Value join(std::vector<Value> parts, std::string separator = "");
  /// `inner` as a JSON string, quotes included.
  static Value json_string(Value inner);
  static Value base64(Value inner);

  [[nodiscard]] std::string evaluate(const std::function<std::string(const Reference&)>& resolve) const;
  [[nodiscard]] std::vector<Reference> references() const;
  /// Whether this is the empty literal.
  [[nodiscard]] bool empty() const noexcept { return literal_.empty() && !reference_ && parts_.empty(); }

 private:
  friend detail::ValueFields;
  enum class Form : std::uint8_t { plain, joined, json_string, base64 };

  Form form_ = Form::plain;
  std::string literal_;
  std::optional<Reference> reference_;
  std::vector<Value> parts_;
};

}  // namespace muster
