#pragma once

// What all of Kubernetes' objects have in common, read once into structs. No I/O.

#include <optional>
#include <string>
#include <vector>

#include "muster/plan.hpp"
#include "runtime/json.hpp"
#include "runtime/text.hpp"

namespace muster::kube {

struct Owner {
  std::string kind;
  std::string uid;
};

/// An object's `metadata`. All of it is empty for an object that does not exist.
struct Meta {
  std::string name;
  std::string namespace_name;
  std::string uid;
  std::string resource_version;
  Labels labels;
  Labels annotations;
  std::vector<Owner> owners;
  std::optional<WallTime> created;
  /// Someone has asked for its deletion.
  bool deleting = false;
  std::vector<std::string> finalizers;

  /// These two give empty text for a key that is not there.
  [[nodiscard]] std::string label(const std::string& key) const;
  [[nodiscard]] std::string annotation(const std::string& key) const;
  [[nodiscard]] bool is_owned_by(const std::string& owner_uid) const;
};

Meta meta_of(Field object);

/// One entry of an object's `status.conditions`.
struct Condition {
  std::string type;
  /// `True`, `False` or `Unknown`, and empty for a condition that the object does not have.
  std::string status;
  std::string reason;
  std::string message;
  std::optional<WallTime> since;

  [[nodiscard]] bool holds() const { return status == "True"; }
};

class Conditions {
 public:
  Conditions() = default;
  explicit Conditions(Field object);

  const Condition& operator[](std::string_view type) const;
  [[nodiscard]] bool empty() const noexcept { return all_.empty(); }

 private:
  std::vector<Condition> all_;
};

/// Something that the cluster has noted about an object.
struct ObjectEvent {
  /// The object that it is about.
  std::string name;
  std::string uid;
  /// `Normal` or `Warning`.
  std::string type;
  std::string reason;
  std::string message;
  std::int64_t count = 1;
  /// When it last happened.
  WallTime time;
  /// Orders events of the same second.
  std::int64_t version = 0;
};

ObjectEvent read_event(Field event);

}  // namespace muster::kube
