#include "session/files/results.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "plan/paths.hpp"
#include "session/files/fetch.hpp"

namespace muster {
namespace {

bool has_wildcard(const std::string& text) { return text.find_first_of("*?[") != std::string::npos; }

/// `roots` has the workspace first, and then the volumes. Their own paths are never read as patterns.
Wanted wanted_for(std::string remote, const std::vector<std::string>& roots) {
  while (remote.size() > 1 && remote.ends_with('/')) remote.pop_back();
  if (!remote.starts_with('/')) return {roots.front(), remote};
  for (const std::string& root : roots) {
    if (remote.starts_with(root + "/")) return {root, remote.substr(root.size() + 1)};
  }
  return {remote.substr(0, remote.rfind('/') + 1), remote.substr(remote.rfind('/') + 1), false};
}

KeptPath path_of(const Wanted& wanted, const std::string& below, const std::string& workspace) {
  // The first step tells a volume's files from those of the workspace, should all the others be the same.
  return KeptPath::of(wanted.folder == workspace ? below : fmt::format("volumes/{}/{}", wanted.folder, below));
}

/// The name that each match gets in its folder of results. It depends as little as possible on what a replica happens
/// to have, so that all replicas give the same file the same name.
std::vector<std::vector<std::string>> names_for(const std::vector<Wanted>& wanted,
                                                const std::vector<std::vector<Found>>& found,
                                                const std::string& workspace) {
  std::vector<KeptPath> paths;
  for (std::size_t at = 0; at < wanted.size(); ++at) {
    KeptPath& path = paths.emplace_back(path_of(wanted[at], wanted[at].pattern, workspace));
    const bool is_literal = found[at].size() == 1 && found[at].front().path == wanted[at].pattern;
    // What a wildcard has matched is always kept.
    const std::vector<std::string> own = KeptPath::of(wanted[at].pattern).steps;
    if (!is_literal)
      path.kept = std::max<std::size_t>(1, own.end() - std::find_if(own.begin(), own.end(), has_wildcard));
  }
  tell_apart(paths);
  for (std::size_t at = 0; at < wanted.size(); ++at) {
    for (const Found& match : found[at]) {
      const std::size_t kept = paths[at].kept;
      paths.emplace_back(path_of(wanted[at], match.path, workspace)).kept = kept;
    }
  }
  tell_apart(paths);
  std::vector<std::vector<std::string>> names(wanted.size());
  for (std::size_t at = 0, next = wanted.size(); at < wanted.size(); ++at) {
    while (names[at].size() < found[at].size()) names[at].push_back(paths[next++].name());
  }
  return names;
}

}  // namespace

Task<> collect_results(Replica& replica, RoleSpec role, std::string name, Evaluator evaluate, EarlierResults& earlier,
                       TimePoint began, std::function<void(const std::string&)> notice) {
  const auto tell = [&](const std::string& text) { notice(name + ": " + text); };
  std::vector<std::string> roots{evaluate(Reference{Reference::Kind::workspace})};
  for (const Volume& volume : role.volumes)
    roots.push_back(evaluate(Reference{.kind = Reference::Kind::volume, .name = volume.name}));
  std::map<std::string, std::vector<Wanted>> by_folder;
  for (const Transfer& result : role.collect)
    by_folder[result.local].push_back(wanted_for(evaluate(result.remote), roots));

  const std::shared_ptr<AgentClient> keeper = replica.keeper();
  std::exception_ptr failure;
  for (const auto& [folder, wanted] : by_folder) {
    // The same search also gives the real paths of the roots, within which links may lead.
    std::vector<Wanted> search = wanted;
    for (const std::string& root : roots) search.push_back({root, ".", false});
    const std::vector<std::vector<Found>> found = co_await find_in(*keeper, search);
    std::vector<std::string> bounds;
    for (std::size_t at = wanted.size(); at < found.size(); ++at) {
      for (const Found& root : found[at]) bounds.push_back(root.real_path);
    }
    Fetcher fetcher(*keeper, bounds, tell, earlier.below({folder}));
    const std::vector<std::vector<std::string>> names = names_for(wanted, found, roots.front());
    for (std::size_t at = 0; at < wanted.size(); ++at) {
      const std::string asked = wanted[at].folder + "/" + wanted[at].pattern;
      if (found[at].empty())
        tell(has_wildcard(wanted[at].pattern) ? "nothing matches " + asked : asked + " does not exist");
      std::vector<std::pair<Found, std::string>> copies;
      copies.reserve(found[at].size());
      for (std::size_t match = 0; match < found[at].size(); ++match)
        copies.emplace_back(found[at][match], fmt::format("{}/{}/{}", folder, name, names[at][match]));
      try {
        co_await fetcher.fetch(std::move(copies));
        if (replica.status.is_warm && fetcher.age > now() - began)
          tell(asked + " has been collected, but is older than this run, which has not written it");
      } catch (const Error& error) {
        if (failure) tell(error.what());
        if (!failure) failure = std::current_exception();
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace muster
