#include "kube/object.hpp"

#include <algorithm>

namespace muster::kube {
namespace {

std::string value_of(const Labels& entries, const std::string& key) {
  const auto found = entries.find(key);
  return found == entries.end() ? "" : found->second;
}

}  // namespace

std::string Meta::label(const std::string& key) const { return value_of(labels, key); }

std::string Meta::annotation(const std::string& key) const { return value_of(annotations, key); }

bool Meta::is_owned_by(const std::string& owner_uid) const {
  return std::any_of(owners.begin(), owners.end(), [&](const Owner& owner) { return owner.uid == owner_uid; });
}

Meta meta_of(Field object) {
  const Field metadata = object["metadata"];
  Meta meta{.name = metadata["name"].text(),
            .namespace_name = metadata["namespace"].text(),
            .uid = metadata["uid"].text(),
            .resource_version = metadata["resourceVersion"].text(),
            .labels = metadata["labels"].text_map(),
            .annotations = metadata["annotations"].text_map(),
            .created = parse_time(metadata["creationTimestamp"].text()),
            .deleting = metadata["deletionTimestamp"].exists(),
            .finalizers = metadata["finalizers"].texts()};
  for (const Field owner : metadata["ownerReferences"].items())
    meta.owners.push_back({owner["kind"].text(), owner["uid"].text()});
  return meta;
}

Conditions::Conditions(Field object) {
  for (const Field each : object["status"]["conditions"].items()) {
    all_.push_back({each["type"].text(), each["status"].text(), each["reason"].text(), each["message"].text(),
                    parse_time(each["lastTransitionTime"].text())});
  }
}

const Condition& Conditions::operator[](std::string_view type) const {
  static const Condition absent;
  const auto found = std::find_if(all_.begin(), all_.end(), [&](const Condition& each) { return each.type == type; });
  return found == all_.end() ? absent : *found;
}

ObjectEvent read_event(Field event) {
  const Meta meta = meta_of(event);
  ObjectEvent read{.name = event["involvedObject"]["name"].text(),
                   .uid = event["involvedObject"]["uid"].text(),
                   .type = event["type"].text(),
                   .reason = event["reason"].text(),
                   .message = event["message"].text(),
                   .count = event["series"]["count"].integer(event["count"].integer(1)),
                   .time = meta.created.value_or(WallTime()),
                   .version = parse_integer(meta.resource_version).value_or(0)};
  for (const Field later : {event["eventTime"], event["lastTimestamp"], event["series"]["lastObservedTime"]})
    read.time = parse_time(later.text()).value_or(read.time);
  return read;
}

}  // namespace muster::kube
