// The one file that includes Asio, which is slow to compile.
#include "treadle/server/http/listener.h"

// Boost 1.74 uses std::exchange without including it.
#include <utility>

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <csignal>
#include <limits>
#include <optional>
#include <set>

#include "treadle/base/format.h"
#include "treadle/base/trace.h"
#include "treadle/server/http/request_reader.h"

namespace treadle::server {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using ErrorCode = boost::system::error_code;

constexpr double never = std::numeric_limits<double>::infinity();
constexpr auto tick_interval = std::chrono::milliseconds(100);
constexpr size_t most_pipelined_bytes = 1 << 20;
constexpr int64_t most_turned_away = 256;  // connections past the limit that are kept open, to be told so
constexpr double linger_seconds = 2;

double after(double seconds) { return now_ms() + 1000 * seconds; }

}  // namespace

struct Listener::State {
  explicit State(const HttpLimits& given) : limits(given) {}

  void accept();
  void tick();
  void start_ticking();
  void await_signal();
  void drain();
  /// A copy, since closing a connection changes the set.
  std::vector<std::shared_ptr<Connection>> snapshot() const { return {connections.begin(), connections.end()}; }

  HttpLimits limits;
  asio::io_context context{1};
  tcp::acceptor acceptor{context};
  tcp::endpoint endpoint;
  asio::steady_timer timer{context};
  asio::signal_set signals{context};
  std::set<std::shared_ptr<Connection>> connections;
  HttpHandler* handler = nullptr;
  int64_t admitted = 0;        // connections within the limit
  int64_t arriving_bytes = 0;  // of bodies that are not yet whole
  int64_t cut_off = 0;
  std::optional<double> drain_deadline_ms;
  bool accepting = false;
  bool ticking = false;
};

/// A read is always pending, also during an answer: that is how a client is seen to leave.
class Listener::Connection : public Exchange, public std::enable_shared_from_this<Connection> {
 public:
  Connection(State& state, tcp::socket socket)
      : state_(state), socket_(std::move(socket)), admitted_(state.admitted < state.limits.connections) {}

  void start() {
    ErrorCode ignored;
    socket_.set_option(tcp::no_delay(true), ignored);
    state_.admitted += admitted_ ? 1 : 0;
    reader_.emplace(state_.limits);
    enter(Phase::idle, admitted_ ? state_.limits.header_seconds : linger_seconds);
    read();
  }

  void send(const HttpResponse& response) override {
    if (phase_ != Phase::answering) return;
    queue(head_of(response, response.status == 204 ? "" : formatted("Content-Length: {}\r\n", response.body.size())));
    if (!wants_head_only_) queue(response.body);
    end();
  }

  void begin(const HttpResponse& head, std::string ping) override {
    if (phase_ != Phase::answering) return;
    chunked_ = reader_->understands_chunks();
    keeps_alive_ = keeps_alive_ && chunked_;
    ping_ = std::move(ping);
    queue(head_of(head, chunked_ ? "Transfer-Encoding: chunked\r\n" : ""));
    flush();
  }

  void write(std::string_view bytes) override {
    if (phase_ != Phase::answering || bytes.empty()) return;
    if (std::ssize(queued_) > state_.limits.unsent_bytes) return close();
    queue(chunked_ ? formatted("{:x}\r\n{}\r\n", bytes.size(), bytes) : bytes);
    flush();
  }

  void end() override {
    if (phase_ != Phase::answering) return;
    if (std::exchange(chunked_, false)) queue("0\r\n\r\n");
    ping_.clear();
    on_leave_ = nullptr;
    phase_ = Phase::flushing;
    flush();
  }

  void on_leave(std::function<void()> callback) override { on_leave_ = std::move(callback); }
  void post(std::function<void()> work) override { asio::post(state_.context, std::move(work)); }

  bool is_idle() const { return phase_ == Phase::idle; }
  bool is_busy() const { return phase_ != Phase::idle && phase_ != Phase::lingering; }

  void tick(double now) {
    if (!ping_.empty() && sending_.empty() && now > last_sent_ms_ + 1000 * state_.limits.ping_seconds) write(ping_);
    if (now < deadline_ms_) return;
    if (phase_ != Phase::head && phase_ != Phase::body) return close();
    const bool head = phase_ == Phase::head;
    refuse(HttpError(408, formatted("The request's {} took more than {} seconds to arrive.", head ? "headers" : "body",
                                    head ? state_.limits.header_seconds : state_.limits.transfer_seconds)));
  }

  void close() {
    if (std::exchange(phase_, Phase::closed) == Phase::closed) return;
    ErrorCode ignored;
    socket_.close(ignored);
    count_arriving(0);
    state_.admitted -= admitted_ ? 1 : 0;
    if (const auto callback = std::exchange(on_leave_, nullptr)) callback();
    state_.connections.erase(shared_from_this());
  }

 private:
  enum class Phase {
    idle,
    head,
    body,
    answering,
    flushing,   // the answer has ended, but is not yet sent
    lingering,  // closing with unread input would reset the connection, and the client might lose the answer
    closed,
  };

  void enter(Phase phase, double seconds) {
    phase_ = phase;
    deadline_ms_ = after(seconds);
  }

  void read() {
    socket_.async_read_some(asio::buffer(block_), [self = shared_from_this()](ErrorCode error, size_t bytes) {
      if (error || self->phase_ == Phase::closed) return self->close();
      if (self->keeps_alive_) self->input_.append(self->block_.data(), bytes);
      if (self->input_.size() > most_pipelined_bytes) {  // the client will send those again, on a new connection
        self->keeps_alive_ = false;
        self->input_.clear();
      }
      self->advance();
      self->read();
    });
  }

  void advance() {
    try {
      if (phase_ == Phase::idle && !input_.empty()) enter(Phase::head, state_.limits.header_seconds);
      if (phase_ == Phase::head && reader_->read_head(input_)) admit();
      if (phase_ == Phase::body) receive_body();
    } catch (const HttpError& error) {
      refuse(error);
    } catch (const std::bad_alloc&) {
      close();
    }
  }

  void admit() {
    if (!admitted_) {
      throw HttpError(503, formatted("The server has {} connections, the most that --max-connections allows.",
                                     state_.limits.connections));
    }
    state_.handler->screen(reader_->request());
    enter(Phase::body, state_.limits.transfer_seconds);
    if (reader_->request().header("expect") != nullptr && reader_->understands_chunks()) {
      queue("HTTP/1.1 100 Continue\r\n\r\n");
      flush();
    }
  }

  void receive_body() {
    if (reader_->read_body(input_)) {
      start_answer(reader_->keeps_alive());
      return state_.handler->handle(std::move(reader_->request()), shared_from_this());
    }
    count_arriving(static_cast<int64_t>(reader_->body_bytes()));
    if (state_.arriving_bytes > state_.limits.arriving_bodies * state_.limits.body_bytes) {
      throw HttpError(503, "The server is receiving too many large requests at once. Try again.");
    }
  }

  void count_arriving(int64_t bytes) { state_.arriving_bytes += bytes - std::exchange(arriving_bytes_, bytes); }

  void start_answer(bool keeps_alive) {
    count_arriving(0);
    enter(Phase::answering, never);
    keeps_alive_ = keeps_alive;
    wants_head_only_ = reader_->request().method == "HEAD";
  }

  void refuse(const HttpError& error) {
    start_answer(false);
    const HttpResponse response = state_.handler->refusal(reader_->request(), error);
    reader_.emplace(state_.limits);  // frees a partial body
    send(response);
  }

  std::string head_of(const HttpResponse& response, std::string_view framing) {
    keeps_alive_ = keeps_alive_ && !state_.drain_deadline_ms;
    std::string head = formatted("HTTP/1.1 {} {}\r\n", response.status, reason_phrase(response.status));
    if (!response.content_type.empty()) head += formatted("Content-Type: {}\r\n", response.content_type);
    for (const auto& [name, value] : response.headers) head += formatted("{}: {}\r\n", name, value);
    return head + formatted("{}Connection: {}\r\n\r\n", framing, keeps_alive_ ? "keep-alive" : "close");
  }

  void queue(std::string_view bytes) { queued_ += bytes; }

  void flush() {
    if (!sending_.empty()) return;
    if (queued_.empty()) return flushed();
    sending_.swap(queued_);
    send_from(0);
  }

  void send_from(size_t offset) {
    if (phase_ != Phase::body) deadline_ms_ = after(state_.limits.transfer_seconds);
    auto sent = [self = shared_from_this(), offset](ErrorCode error, size_t bytes) {
      if (error || self->phase_ == Phase::closed) return self->close();
      if (offset + bytes < self->sending_.size()) return self->send_from(offset + bytes);
      self->sending_.clear();
      self->last_sent_ms_ = now_ms();
      self->flush();
    };
    socket_.async_write_some(asio::buffer(sending_) + offset, std::move(sent));
  }

  void flushed() {
    if (phase_ == Phase::answering) deadline_ms_ = never;
    if (phase_ != Phase::flushing) return;
    sending_.shrink_to_fit();
    queued_.shrink_to_fit();
    if (!keeps_alive_ || state_.drain_deadline_ms) {
      ErrorCode ignored;
      socket_.shutdown(tcp::socket::shutdown_send, ignored);
      keeps_alive_ = false;
      return enter(Phase::lingering, linger_seconds);
    }
    reader_.emplace(state_.limits);
    enter(Phase::idle, state_.limits.idle_seconds);
    if (!input_.empty()) post([self = shared_from_this()] { self->advance(); });
  }

  State& state_;
  tcp::socket socket_;
  const bool admitted_;
  Phase phase_ = Phase::idle;
  double deadline_ms_ = never;

  std::array<char, 16384> block_;
  std::string input_;
  std::optional<RequestReader> reader_;
  int64_t arriving_bytes_ = 0;

  bool keeps_alive_ = true;  // once false, input is dropped
  bool wants_head_only_ = false;
  bool chunked_ = false;
  std::string sending_;  // not empty while a write is pending
  std::string queued_;
  std::string ping_;
  double last_sent_ms_ = 0;
  std::function<void()> on_leave_;
};

void Listener::State::accept() {
  if (accepting || drain_deadline_ms || std::ssize(connections) >= limits.connections + most_turned_away) return;
  accepting = true;
  acceptor.async_accept([this](ErrorCode error, tcp::socket socket) {
    accepting = false;
    start_ticking();
    if (error || drain_deadline_ms) return;  // such as too many open files: the next tick tries again
    const auto connection = std::make_shared<Connection>(*this, std::move(socket));
    connections.insert(connection);
    connection->start();
    accept();
  });
}

void Listener::State::start_ticking() {
  if (std::exchange(ticking, true)) return;
  timer.expires_after(tick_interval);
  timer.async_wait([this](ErrorCode /*error*/) { tick(); });
}

void Listener::State::tick() {
  ticking = false;
  const double now = now_ms();
  const bool overdue = drain_deadline_ms && now >= *drain_deadline_ms;
  for (const auto& connection : snapshot()) {
    if (overdue && connection->is_busy()) ++cut_off;
    if (overdue || (drain_deadline_ms && connection->is_idle())) {
      connection->close();
    } else {
      connection->tick(now);
    }
  }
  accept();
  if (!connections.empty()) return start_ticking();
  if (drain_deadline_ms) context.stop();
}

void Listener::State::await_signal() {
  signals.async_wait([this](ErrorCode error, int /*signal*/) {
    if (error) return;
    drain();
    await_signal();
  });
}

void Listener::State::drain() {
  drain_deadline_ms = after(drain_deadline_ms ? 0 : limits.drain_seconds);
  ErrorCode ignored;
  acceptor.close(ignored);
  start_ticking();
}

Listener::Listener(const std::string& host, int port, const HttpLimits& limits)
    : state_(std::make_unique<State>(limits)) {
  ErrorCode error;
  const auto address = asio::ip::make_address(host == "localhost" ? "127.0.0.1" : host, error);
  if (error) {
    fail(ErrorKind::invalid_argument,
         "The host must be an IP address, such as 127.0.0.1, 0.0.0.0 or ::, but is \"{}\".", host);
  }
  const tcp::endpoint wanted(address, static_cast<uint16_t>(port));
  tcp::acceptor& acceptor = state_->acceptor;
  acceptor.open(wanted.protocol(), error);
  if (!error) acceptor.set_option(tcp::acceptor::reuse_address(true), error);
  if (!error) acceptor.bind(wanted, error);
  if (!error) acceptor.listen(tcp::acceptor::max_listen_connections, error);
  if (error) {
    fail(ErrorKind::network, "Cannot listen on {}, port {}: {}. Choose another --port or --host.", host, port,
         error.message());
  }
  state_->endpoint = acceptor.local_endpoint();
}

Listener::~Listener() = default;

std::string Listener::url() const {
  const std::string address = state_->endpoint.address().to_string();
  return formatted("http://{}:{}", state_->endpoint.address().is_v6() ? "[" + address + "]" : address,
                   state_->endpoint.port());
}

bool Listener::is_loopback() const { return state_->endpoint.address().is_loopback(); }

int64_t Listener::connections() const { return std::ssize(state_->connections); }

void Listener::drain_on_signals() {
  state_->signals.add(SIGTERM);
  state_->signals.add(SIGINT);
  state_->await_signal();
}

int64_t Listener::run(HttpHandler& handler) {
  state_->handler = &handler;
  state_->accept();
  state_->context.run();
  return state_->cut_off;
}

void Listener::drain() {
  asio::post(state_->context, [this] { state_->drain(); });
}

}  // namespace treadle::server
