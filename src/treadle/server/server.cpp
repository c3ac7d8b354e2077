#include "treadle/server/server.h"

#include "treadle/base/format.h"
#include "treadle/ml/table/table_model.h"
#include "treadle/server/router.h"

namespace treadle::server {

struct Server::Parts {
  explicit Parts(ServerOptions given)
      : options(std::move(given)),
        listener(options.host, options.port, options.limits),
        guard(options.access, listener.is_loopback()) {}

  ServerOptions options;
  Catalog catalog;
  Listener listener;
  Guard guard;
};

Server::Server(ServerOptions options) : parts_(std::make_unique<Parts>(std::move(options))) {}

Server::~Server() = default;

void Server::add(Engine engine, std::vector<std::string> aliases) {
  parts_->catalog.add(std::move(engine), std::move(aliases));
}

void Server::add(std::string name, ml::TableModel model, std::vector<std::string> aliases) {
  parts_->catalog.add(std::move(name), std::make_shared<const ml::TableModel>(std::move(model)), std::move(aliases));
}

std::string Server::url() const { return parts_->listener.url(); }

bool Server::is_loopback() const { return parts_->listener.is_loopback(); }

void Server::drain_on_signals() { parts_->listener.drain_on_signals(); }

int64_t Server::run() {
  if (parts_->catalog.models().empty()) fail(ErrorKind::invalid_argument, "A server needs at least one model.");
  ComputeThread compute(parts_->catalog);
  Metrics metrics;
  Router router({.options = parts_->options,
                 .catalog = parts_->catalog,
                 .compute = compute,
                 .metrics = metrics,
                 .listener = parts_->listener,
                 .started = seconds_since_1970()},
                parts_->guard);
  return parts_->listener.run(router);
}

void Server::drain() { parts_->listener.drain(); }

}  // namespace treadle::server
