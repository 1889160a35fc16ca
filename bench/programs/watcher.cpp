// watcher NAMESPACE
// Keeps what each pod's status means. Prints "listed N", and "removed N" once all have gone; and goes on until killed.

#include <iostream>

#include "kube/diagnosis.hpp"
#include "kube/watch.hpp"

int main(int argc, char** argv) {
  using namespace muster;
  if (argc != 2) return 2;
  std::map<std::string, kube::PodState> pods;
  int removed = 0;
  const kube::WatchHandlers handlers{.changed =
                                         [&](const Json& object) {
                                           const kube::Pod pod = kube::read_pod(object);
                                           pods[pod.meta.name] = kube::diagnose(pod, "w");
                                         },
                                     .removed =
                                         [&](const std::string& name, const std::string&) {
                                           removed += static_cast<int>(pods.erase(name));
                                           if (pods.empty()) std::cout << "removed " << removed << '\n' << std::flush;
                                         },
                                     .listed = [&] { std::cout << "listed " << pods.size() << '\n'
                                                               << std::flush; }};
  Loop loop;
  kube::Client client(kube::load_config({}), [](const std::string&) {}, std::chrono::minutes(1));
  loop.run(kube::watch(client, kube::pods(argv[1]), {}, handlers));
}
