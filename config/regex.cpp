#include "config/regex.hpp"

#include <re2/re2.h>
#include <re2/set.h>

#include <mutex>
#include <stdexcept>
#include <string>

#include "core/text.hpp"

namespace baton::config {
namespace {

RE2::Options options() {
  RE2::Options options;
  options.set_encoding(RE2::Options::EncodingLatin1);
  options.set_dot_nl(true);
  options.set_log_errors(false);
  return options;
}

/// Newer versions of RE2 take Abseil's string_view, which Debian builds as a type of its own.
re2::StringPiece piece(std::string_view text) {
  return {text.data(), text.size()};
}

}  // namespace

struct Regex::Compiled {
  explicit Compiled(const std::string& text) : regex(text, options()) {}

  const RE2 regex;
  std::once_flag made_in_any_case;
  std::optional<Regex> in_any_case;
};

Regex::Regex(std::string_view text, bool ignore_case)
    : compiled_(std::make_shared<Compiled>((ignore_case ? "(?i)" : "") + std::string(text))) {
  if (compiled_->regex.ok()) return;
  const bool is_perl = compiled_->regex.error_code() == RE2::ErrorBadPerlOp;
  throw std::invalid_argument(
      compiled_->regex.error() +
      (is_perl ? "; RE2 has no lookaround, and a group is named as in (?P<name>...)" : ""));
}

bool Regex::matches(std::string_view text) const {
  return RE2::PartialMatch(piece(text), compiled_->regex);
}

const Regex& Regex::in_any_case() const {
  std::call_once(compiled_->made_in_any_case, [this] {
    try {
      compiled_->in_any_case.emplace(compiled_->regex.pattern(), true);
    } catch (const std::invalid_argument&) {
      compiled_->in_any_case.emplace(compiled_->regex.pattern());  // RE2 finds the other too large.
    }
  });
  return compiled_->in_any_case.value();
}

std::string_view Regex::capture(std::string_view text, std::string_view name) const {
  std::vector<re2::StringPiece> groups(number_of(name).value_or(0) + 1);
  compiled_->regex.Match(piece(text), 0, text.size(), RE2::UNANCHORED, groups.data(),
                         static_cast<int>(groups.size()));
  return {groups.back().data(), groups.back().size()};
}

std::optional<std::size_t> Regex::number_of(std::string_view name) const {
  if (const auto number = parse_number(name)) {
    const auto count = static_cast<std::size_t>(compiled_->regex.NumberOfCapturingGroups());
    return *number <= count ? number : std::nullopt;
  }
  const auto& names = compiled_->regex.NamedCapturingGroups();
  const auto found = names.find(std::string(name));
  if (found == names.end()) return std::nullopt;
  return static_cast<std::size_t>(found->second);
}

struct RegexSet::Automaton {
  RE2::Set set{options(), RE2::UNANCHORED};
};

RegexSet::RegexSet(std::vector<Member> members) : members_(std::move(members)) {
  if (members_.empty()) return;
  auto automaton = std::make_shared<Automaton>();
  for (const Member& member : members_) {
    automaton->set.Add(member.regex->compiled_->regex.pattern(), nullptr);
  }
  if (automaton->set.Compile()) automaton_ = std::move(automaton);
}

void RegexSet::match(std::string_view text, std::vector<std::uint32_t>& ids) const {
  thread_local std::vector<int> scratch;
  RE2::Set::ErrorInfo error{RE2::Set::kNotCompiled};
  if (automaton_ && automaton_->set.Match(piece(text), &scratch, &error)) {
    for (const int place : scratch) ids.push_back(members_[static_cast<std::size_t>(place)].id);
  } else if (error.kind != RE2::Set::kNoError) {
    // A set can run out of memory, and that must not lift a guard. One expression alone cannot.
    for (const Member& member : members_) {
      if (member.regex->matches(text)) ids.push_back(member.id);
    }
  }
}

}  // namespace baton::config
