#include "cli/parser/command.hpp"

#include <CLI/CLI.hpp>

#include "runtime/text.hpp"

namespace muster::cli {

Flag Flag::required() { return Flag(option_->required()); }
Flag Flag::count(int words) { return Flag(option_->expected(words)); }
Flag Flag::one_of(const std::vector<std::string>& choices) {
  return Flag(option_->check(CLI::IsMember(choices).description(""))->type_name(join(choices, "|")));
}
Flag Flag::between(int lowest, int highest) {
  return Flag(option_->check(CLI::Range(lowest, highest).description("")));
}
Flag Flag::form(const std::string& text) { return Flag(option_->type_name(text)); }
Flag Flag::comma_separated() { return Flag(option_->delimiter(',')); }
Flag Flag::excludes(const std::string& other) { return Flag(option_->excludes(other)); }
Flag Flag::needs(const std::string& other) { return Flag(option_->needs(other)); }

Command& Command::add_command(const std::string& name, const std::string& summary,
                              const std::vector<std::string>& examples) {
  CLI::App& own = *app_.add_subcommand(name, summary);
  own.footer(examples.empty() ? "" : "Examples:\n  " + join(examples, "\n  "));
  if (summary.empty() || !topic_.empty()) own.group(summary.empty() ? "" : topic_);
  return commands_.emplace_back(own, verbose_);
}

Flag Command::in_topic(CLI::Option* option) { return Flag(topic_.empty() ? option : option->group(topic_)); }

Flag Command::add(const std::string& name, std::string& target, const std::string& help) {
  return in_topic(app_.add_option(name, target, help));
}

Flag Command::add(const std::string& name, std::optional<std::string>& target, const std::string& help) {
  return in_topic(app_.add_option(name, target, help));
}

Flag Command::add(const std::string& name, std::vector<std::string>& target, const std::string& help) {
  return in_topic(app_.add_option(name, target, help)->allow_extra_args(!name.starts_with('-')));
}

Flag Command::add(const std::string& name, bool& target, const std::string& help) {
  return in_topic(app_.add_flag(name, target, help));
}

Flag Command::add(const std::string& name, int& target, const std::string& help) {
  return in_topic(app_.add_option(name, target, help));
}

Flag Command::add(const std::string& name, std::optional<int>& target, const std::string& help) {
  return in_topic(app_.add_option(name, target, help));
}

Flag Command::add(const std::string& name, std::int64_t& target, const std::string& help) {
  return in_topic(app_.add_option(name, target, help));
}

Flag Command::add(const std::string& name, Duration& target, const std::string& help) {
  return add_duration(name, [&target](Duration value) { target = value; }, help);
}

Flag Command::add(const std::string& name, std::optional<Duration>& target, const std::string& help) {
  return add_duration(name, [&target](Duration value) { target = value; }, help);
}

Flag Command::add_duration(const std::string& name, std::function<void(Duration)> take, const std::string& help) {
  const auto read = [take = std::move(take), name](const std::string& text) {
    const auto value = parse_duration(text);
    if (!value) throw CLI::ValidationError(name, "\"" + text + "\" is not a duration, such as 90s, 10m or 2h");
    take(*value);
  };
  return in_topic(app_.add_option_function<std::string>(name, read, help)).form("DURATION");
}

std::vector<std::string> Command::long_flags() const {
  std::vector<std::string> names;
  for (const CLI::Option* option : app_.get_options())
    names.insert(names.end(), option->get_lnames().begin(), option->get_lnames().end());
  return names;
}

void Command::add_verbose() { add("-v,--verbose", verbose_, "Show each request to the cluster"); }

}  // namespace muster::cli
