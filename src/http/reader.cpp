#include "http/reader.hpp"

#include <boost/beast/http/basic_parser.hpp>

namespace muster::http {
namespace beast = boost::beast;

class MessageReader::Parser {
 public:
  virtual ~Parser() = default;
  /// Empty bytes mean the end of the stream.
  virtual void feed(std::string_view bytes) = 0;
  [[nodiscard]] virtual bool has_head() const = 0;
  [[nodiscard]] virtual bool finished() const = 0;
  [[nodiscard]] virtual bool reusable() const = 0;

  Head head;
  std::string body;
  std::string handed_out;
};

namespace {

template <bool IsRequest>
class BeastParser : public MessageReader::Parser, beast::http::basic_parser<IsRequest> {
 public:
  BeastParser() {
    this->eager(true);
    this->header_limit(1 << 16);
    this->body_limit(boost::none);  // Watches and logs are endless, so callers limit what they keep.
  }

  void feed(std::string_view bytes) override {
    beast::error_code error;
    if (bytes.empty()) {
      if (this->got_some()) this->put_eof(error);
      if (error || !this->got_some()) throw Error("the connection was closed");
      return;
    }
    std::string_view rest = unparsed_.append(bytes);
    while (!rest.empty() && !this->is_done() && !error) {
      rest.remove_prefix(this->put(boost::asio::buffer(rest.data(), rest.size()), error));
    }
    if (error && error != beast::http::error::need_more) throw Error("invalid HTTP: " + error.message());
    if (rest.size() > (1 << 17)) throw Error("invalid HTTP: a chunk's header does not end");
    unparsed_.erase(0, unparsed_.size() - rest.size());
  }

  [[nodiscard]] bool has_head() const override { return this->is_header_done(); }
  [[nodiscard]] bool finished() const override { return this->is_done(); }
  [[nodiscard]] bool reusable() const override { return this->is_done() && this->keep_alive() && unparsed_.empty(); }

 private:
  using Text = beast::string_view;
  using Code = beast::error_code;

  void on_request_impl(beast::http::verb, Text method, Text target, int, Code&) override {
    head.method = method;
    head.target = target;
  }
  void on_response_impl(int status, Text, int, Code&) override { head.status = status; }
  void on_field_impl(beast::http::field, Text name, Text value, Code&) override {
    head.headers.emplace_back(name, value);
  }
  std::size_t on_body_impl(Text bytes, Code&) override {
    body.append(bytes.data(), bytes.size());
    return bytes.size();
  }
  std::size_t on_chunk_body_impl(std::uint64_t, Text bytes, Code& error) override { return on_body_impl(bytes, error); }
  void on_header_impl(Code&) override {}
  void on_body_init_impl(const boost::optional<std::uint64_t>&, Code&) override {}
  void on_chunk_header_impl(std::uint64_t, Text, Code&) override {}
  void on_finish_impl(Code&) override {}

  std::string unparsed_;
};

}  // namespace

MessageReader::MessageReader(ByteStream& stream, Expect expect) : stream_(stream) {
  if (expect == Expect::request) {
    parser_ = std::make_unique<BeastParser<true>>();
  } else {
    parser_ = std::make_unique<BeastParser<false>>();
  }
}

MessageReader::~MessageReader() = default;

const Head& MessageReader::head() const noexcept { return parser_->head; }
bool MessageReader::reusable() const { return parser_->reusable(); }

Task<> MessageReader::read_head() {
  while (!parser_->has_head()) parser_->feed(co_await stream_.read());
}

Task<std::string_view> MessageReader::read() {
  while (parser_->body.empty() && !parser_->finished()) parser_->feed(co_await stream_.read());
  parser_->handed_out.clear();
  parser_->handed_out.swap(parser_->body);
  co_return parser_->handed_out;
}

Task<std::string> MessageReader::read_all(std::size_t limit) {
  std::string body;
  for (auto bytes = co_await read(); !bytes.empty(); bytes = co_await read()) {
    if (body.size() + bytes.size() > limit) {
      throw Rejected("an HTTP body is larger than the limit of " + std::to_string(limit >> 20) + " MiB");
    }
    body += bytes;
  }
  co_return body;
}

Task<> write_request(ByteStream& stream, const Request& request) {
  check_headers(request.headers);
  std::string text = request.method + " " + request.target + " HTTP/1.1\r\n";
  for (const auto& [name, value] : request.headers) text.append(name).append(": ").append(value).append("\r\n");
  if (!request.body.empty()) text += "Content-Length: " + std::to_string(request.body.size()) + "\r\n";
  // A small body goes with its head, in one packet. A large one is not copied.
  const bool is_large = request.body.size() > (64 << 10);
  co_await stream.write(text.append("\r\n").append(is_large ? std::string_view() : request.body));
  if (is_large) co_await stream.write(request.body);
}

}  // namespace muster::http
