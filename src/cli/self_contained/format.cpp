// The layers are compiled for fmt's shared library, and call this one function of it. Naming it here has the compiler
// make it from fmt's headers.

#include <fmt/format.h>

[[gnu::used]] std::string (*const muster_vformat)(fmt::string_view, fmt::format_args) = fmt::vformat;
