#include "runtime/trace.hpp"

#include <spdlog/details/null_mutex.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>

namespace muster {
namespace {

constexpr const char* logger_name = "muster";

class CallbackSink : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  explicit CallbackSink(std::function<void(std::string_view)> write) : write_(std::move(write)) {}

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    write_({line.data(), line.size() - 1});
  }
  void flush_() override {}

  std::function<void(std::string_view)> write_;
};

}  // namespace

void trace(std::string_view message) {
  if (const auto logger = spdlog::get(logger_name)) {
    logger->log(spdlog::level::debug, spdlog::string_view_t(message.data(), message.size()));
  }
}

void trace_to(std::function<void(std::string_view line)> write) {
  spdlog::drop(logger_name);
  if (!write) return;
  const auto logger = std::make_shared<spdlog::logger>(logger_name, std::make_shared<CallbackSink>(std::move(write)));
  logger->set_pattern("%H:%M:%S.%e %v");
  logger->set_level(spdlog::level::debug);
  spdlog::register_logger(logger);
}

}  // namespace muster
