#pragma once

#include <string>
#include <string_view>

namespace muster {

/// Reads one stream's bytes as a terminal would. What a carriage return overwrites is the state of a progress bar, and
/// only its last state becomes a line.
class BarSplitter {
 public:
  /// The lines that `bytes` completes, each ending in a newline.
  std::string feed(std::string_view bytes);
  /// A last line that had no newline.
  std::string finish();
  /// The bar as it stands now, without codes for the terminal. It is empty if there is none.
  [[nodiscard]] std::string bar() const;

 private:
  std::string current_;
  bool is_bar_ = false;
  bool is_overwritten_next_ = false;
};

}  // namespace muster
