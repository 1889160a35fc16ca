#include "kube/report_filter.hpp"

#include <algorithm>

namespace muster::kube {

std::string ReportFilter::feed(std::string_view bytes) {
  std::string own;
  std::string_view rest = held_.append(bytes);
  while (true) {
    const std::size_t at = std::min(rest.find(mark_.front()), rest.size());
    own += rest.substr(0, at);
    rest.remove_prefix(at);
    if (!rest.starts_with(mark_) && !mark_.starts_with(rest)) {
      own += rest.front();
      rest.remove_prefix(1);
      continue;
    }
    const std::size_t end = rest.find('\n');
    if (end == std::string_view::npos) break;
    const std::string_view word = rest.substr(mark_.size(), end - mark_.size());
    if (word == "started") {
      started = true;
    } else {
      ending = word;
      ++endings;
    }
    rest.remove_prefix(end + 1);
  }
  held_.erase(0, held_.size() - rest.size());
  return own;
}

}  // namespace muster::kube
