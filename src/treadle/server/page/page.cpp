#include "treadle/server/page/page.h"

#include <string>

namespace treadle::server {
namespace {

struct File {
  std::string_view name;
  std::string_view text;
};

constexpr File files[] = {
#include "page_files.inc"  // written by cmake/server.cmake
};

/// Should a model's text ever become markup, it could still neither run nor reach another host.
constexpr const char* policy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'";

std::string content_type(std::string_view name) {
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  return name.ends_with(".css") ? "text/css; charset=utf-8" : "text/html; charset=utf-8";
}

}  // namespace

HttpResponse page_file(std::string_view path) {
  const std::string_view name = path == "/" ? "index.html" : path.substr(std::string_view("/page/").size());
  for (const File& file : files) {
    if (file.name != name) continue;
    return {.content_type = content_type(name),
            .headers = {{"Content-Security-Policy", policy},
                        {"X-Content-Type-Options", "nosniff"},
                        {"Cache-Control", "no-cache"}},
            .body = std::string(file.text)};
  }
  throw HttpError(404, "The page has no such file.");
}

}  // namespace treadle::server
