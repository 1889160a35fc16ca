#include "kinds/sources/environment.hpp"

#include <fmt/core.h>

#include "kinds/common/manifest.hpp"
#include "plan/names.hpp"

namespace muster {
namespace {

// $0 names the packages that a new Python needs, or is a dash. The arguments are conda's, then --, then pip's.
constexpr const char* install_script = R"sh(set -e
if [ "$1" != -- ]; then
  conda=$(command -v micromamba || command -v mamba || command -v conda) || { echo "the image has no conda" >&2; exit 127; }
  (
    for word; do shift; [ -n "$past" ] || [ "$word" = -- ] && past=1 || set -- "$@" "$word"; done
    rm -rf /environment/conda
    "$conda" create -y -p /environment/conda "$@"
    [ "$0" = - ] || [ ! -e /environment/conda/bin/python3 ] || exec "$conda" install -y -p /environment/conda "$@" "$0"
  )
  PATH=/environment/conda/bin:$PATH
fi
while [ "$1" != -- ]; do shift; done
[ $# = 1 ] || exec python3 -m pip install -q --no-cache-dir --disable-pip-version-check --upgrade --target /environment/pip "$@")sh";
constexpr const char* use_script = R"sh(export PATH="/environment/pip/bin:/environment/conda/bin:$PATH"
export PYTHONPATH="/environment/pip${PYTHONPATH:+:$PYTHONPATH}"
exec "$@")sh";

std::vector<std::string> packages_at(const Cursor& at) {
  for (const Cursor& item : at.one_or_more()) {
    if (item.text().empty() || item.text().starts_with('-')) item.fail("this is not the name of a package or channel");
  }
  return at.texts();
}

JsonArray escaped(std::vector<std::string> words) {
  for (std::string& word : words) word = escape_dollars(word);
  return json_array(words);
}

}  // namespace

StoredEnvironment read_environment(const Cursor& at) {
  at.allow({"name", "image", "dockerImage", "description", "kernelSpec"});
  const Cursor kernel = at["kernelSpec"];
  kernel.allow({"name", "channels", "dependencies", "condaDependencies", "pipDependencies"});
  StoredEnvironment read{at["name"].text_or(""),
                         at["dockerImage"].text_or(""),
                         at["description"].text_or(""),
                         kernel["name"].text_or(""),
                         packages_at(kernel["channels"]),
                         packages_at(kernel["condaDependencies"]),
                         packages_at(kernel["pipDependencies"])};
  if (!at["image"].text_or("").empty()) read.image = at["image"].text();
  for (const std::string& package : packages_at(kernel["dependencies"])) read.conda.push_back(package);
  return read;
}

StoredEnvironment read_environment_file(const Node& document, const std::string& file) {
  Labels origins;
  return read_environment(Cursor(document, file, origins));
}

StoredEnvironment environment_of(const Cursor& at, const std::optional<StoredEnvironment>& stored) {
  const StoredEnvironment own = read_environment(at);
  StoredEnvironment merged = stored.value_or(StoredEnvironment());
  if (!own.image.empty()) merged.image = own.image;
  for (const auto list : {&StoredEnvironment::channels, &StoredEnvironment::conda, &StoredEnvironment::pip})
    (merged.*list).insert((merged.*list).end(), (own.*list).begin(), (own.*list).end());
  return merged;
}

JsonObject to_json(const StoredEnvironment& environment) {
  const JsonObject kernel{{"name", environment.kernel},
                          {"channels", json_array(environment.channels)},
                          {"condaDependencies", json_array(environment.conda)},
                          {"pipDependencies", json_array(environment.pip)}};
  return {{"name", environment.name},
          {"dockerImage", environment.image},
          {"description", environment.description},
          {"kernelSpec", kernel}};
}

void check_storable(const StoredEnvironment& environment) {
  if (!is_dns_label(environment.name))
    throw InputError(fmt::format(
        "\"{}\" is not an environment's name: use up to 63 lower-case letters, digits and dashes", environment.name));
  if (environment.image.empty()) throw InputError("an environment needs an image");
}

std::string environment_named_in(const Node& spec) {
  const Node& environment = spec["environment"];
  return environment["dockerImage"].text.empty() ? environment["name"].text : "";
}

void add_packages(JsonObject& pod, const StoredEnvironment& environment, const std::string& for_python) {
  if (environment.conda.empty() && environment.pip.empty()) return;
  std::vector<std::string> install{"sh", "-c", install_script, for_python.empty() ? "-" : for_python};
  for (const std::string& channel : environment.conda.empty() ? environment.conda : environment.channels)
    install.push_back("--channel=" + channel);
  install.insert(install.end(), environment.conda.begin(), environment.conda.end());
  install.emplace_back("--");
  install.insert(install.end(), environment.pip.begin(), environment.pip.end());

  JsonObject& main = pod["containers"].as_array().at(0).as_object();
  const JsonObject mount = json_object({{"name", "environment"}, {"mountPath", "/environment"}});
  JsonObject step{{"name", "install-packages"}, {"command", escaped(install)}, {"volumeMounts", only(mount)}};
  for (const char* key : {"image", "imagePullPolicy", "env", "resources"}) {
    if (main.contains(key)) step[key] = main[key];
  }
  const JsonArray before = escaped({"sh", "-c", use_script, "environment"});
  JsonArray& command = main["command"].as_array();
  command.insert(command.begin(), before.begin(), before.end());
  append(main, "volumeMounts", mount);
  append(pod, "initContainers", step);
  append(pod, "volumes", JsonObject{{"name", "environment"}, {"emptyDir", JsonObject()}});
}

}  // namespace muster
