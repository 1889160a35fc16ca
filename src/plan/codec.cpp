#include "plan/codec.hpp"

#include "plan/stored_names.hpp"

namespace muster {
namespace {

enum class ValueForm : std::uint8_t { plain, joined, json_string, base64 };
BOOST_DESCRIBE_ENUM(ValueForm, plain, joined, json_string, base64)

/// The private fields of a `Value`.
struct ValueParts {
  ValueForm form = ValueForm::plain;
  std::string literal;
  std::optional<Reference> reference;
  std::vector<Value> parts;
};
MUSTER_FIELDS(ValueParts, form, literal, reference, parts)

}  // namespace

struct detail::ValueFields {
  static ValueParts parts_of(const Value& value) {
    return {static_cast<ValueForm>(value.form_), value.literal_, value.reference_, value.parts_};
  }

  static Value made_of(ValueParts parts) {
    Value value(std::move(parts.literal));
    value.form_ = static_cast<Value::Form>(parts.form);
    value.reference_ = std::move(parts.reference);
    value.parts_ = std::move(parts.parts);
    return value;
  }
};

Json fields::Own<Value>::write(const Value& value) { return fields::write(detail::ValueFields::parts_of(value)); }

void fields::Own<Value>::read(Field from, Value& value) {
  ValueParts parts;
  fields::read(from, parts);
  value = detail::ValueFields::made_of(std::move(parts));
}

namespace {

/// In version 1 all text is base64, enums are numbers, and everything else that has parts is an array.
template <class T>
void read_version_1(Field from, T& value) {
  const std::vector<Field> items = from.items();
  if constexpr (std::is_same_v<T, Value>) {
    ValueParts parts;
    read_version_1(from, parts);
    value = detail::ValueFields::made_of(std::move(parts));
  } else if constexpr (std::is_same_v<T, std::string>) {
    value = base64_decode(from.text()).value_or("");
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T> || std::is_same_v<T, std::chrono::nanoseconds>) {
    value = static_cast<T>(from.integer());
  } else if constexpr (fields::Optional<T>) {
    if (!items.empty()) read_version_1(items[0], value.emplace());
  } else if constexpr (fields::Map<T>) {
    for (std::size_t at = 0; at + 1 < items.size(); at += 2)
      read_version_1(items[at + 1], value[base64_decode(items[at].text()).value_or("")]);
  } else if constexpr (fields::List<T>) {
    for (const Field item : items) read_version_1(item, value.emplace_back());
  } else {
    std::size_t taken = 0;
    boost::mp11::mp_for_each<fields::Members<T>>([&](auto field) {
      if (taken < items.size()) read_version_1(items[taken++], value.*field.pointer);
    });
  }
}

}  // namespace

Json encode_plan(const Plan& plan) { return fields::write(plan); }

Plan decode_plan(const Json& encoded) {
  Plan plan;
  encoded.is_array() ? read_version_1(encoded, plan) : fields::read(encoded, plan);
  return plan;
}

}  // namespace muster
