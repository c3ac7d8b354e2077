#pragma once

#include "treadle/server/routes.h"

namespace treadle::server {

/// Guards each request, hands it to its route, and logs its end.
class Router : public HttpHandler {
 public:
  Router(const Services& services, const Guard& guard) : services_(services), guard_(guard) {}

  void screen(const HttpRequest& head) override;
  HttpResponse refusal(const HttpRequest& head, const HttpError& error) override;
  void handle(HttpRequest request, std::shared_ptr<Exchange> exchange) override;

 private:
  Call::OnEnd recorder(const HttpRequest& head);

  Services services_;
  const Guard& guard_;
  Workers workers_{4};
};

}  // namespace treadle::server
