#ifdef TREADLE_HAS_CURL

#include "io/mock_hub.h"

#include <netinet/in.h>
#include <openssl/sha.h>
#include <sys/socket.h>
#include <unistd.h>

#include <stdexcept>

#include "treadle/base/format.h"
#include "treadle/base/json.h"

namespace treadle::testing {
namespace {

std::string hex_digest(decltype(SHA1) hash, size_t size, const std::string& text) {
  std::vector<unsigned char> digest(size);
  hash(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  std::string hex;
  for (const unsigned char byte : digest) hex += formatted("{:02x}", byte);
  return hex;
}

std::string between(const std::string& text, const std::string& before, const std::string& after) {
  const size_t found = text.find(before);
  if (found == std::string::npos) return "";
  const size_t start = found + before.size();
  return text.substr(start, text.find(after, start) - start);
}

MockHub::Request read_request(int connection) {
  std::string head;
  char buffer[4096];
  for (ssize_t count = 0; !head.ends_with("\r\n\r\n") && (count = ::read(connection, buffer, sizeof buffer)) > 0;) {
    head.append(buffer, count);
  }
  std::string target = between(head, "GET ", " ");
  for (size_t at = target.find('%'); at != std::string::npos; at = target.find('%', at + 1)) {
    target.replace(at, 3, 1, static_cast<char>(std::stoi(target.substr(at + 1, 2), nullptr, 16)));
  }
  return {.target = target,
          .authorization = between(head, "Authorization: ", "\r"),
          .offset = std::stoul("0" + between(head, "Range: bytes=", "-"))};
}

}  // namespace

MockHub::MockHub() : listener_(::socket(AF_INET, SOCK_STREAM, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (::bind(listener_, generic, size) != 0 || ::listen(listener_, 16) != 0 ||
      ::getsockname(listener_, generic, &size) != 0) {
    throw std::runtime_error("The mock hub cannot listen on loopback.");
  }
  port_ = ntohs(address.sin_port);
  thread_ = std::thread([this] { serve(); });
}

MockHub::~MockHub() {
  ::shutdown(listener_, SHUT_RDWR);
  thread_.join();
  ::close(listener_);
}

std::vector<MockHub::Request> MockHub::requests(const std::string& part) const {
  const std::lock_guard lock(mutex_);
  std::vector<Request> found = requests_;
  std::erase_if(found, [&](const Request& request) { return request.target.find(part) == std::string::npos; });
  return found;
}

void MockHub::serve() {
  for (int connection = 0; (connection = ::accept(listener_, nullptr, nullptr)) >= 0; ::close(connection)) {
    const Request request = read_request(connection);
    {
      const std::lock_guard lock(mutex_);
      requests_.push_back(request);
    }
    Reply reply = answer(request);
    if (tamper) tamper(request, reply);
    const std::string bytes =
        formatted("HTTP/1.1 {} Mock\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n{}", reply.status,
                  reply.body.size(), reply.headers, reply.body.substr(0, reply.cut_at));
    ::send(connection, bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }
}

MockHub::Reply MockHub::answer(const Request& request) const {
  const std::string& target = request.target;
  if (target == "/api/models/owner/repo/revision/main") return {.body = formatted(R"({{"sha": "{}"}})", commit)};
  if (target.starts_with("/api/models/owner/repo/tree/" + commit + "?recursive=true")) {
    return tree_page(std::stoul("0" + between(target, "cursor=", "&")));
  }
  const auto file = files.find(between(target, "/owner/repo/resolve/" + commit + "/", "?"));
  if (file == files.end()) return {.status = 404};
  const std::string& contents = file->second;
  if (request.offset == 0) return {.body = contents};
  return {
      .status = 206,
      .body = contents.substr(request.offset),
      .headers = formatted("Content-Range: bytes {}-{}/{}\r\n", request.offset, contents.size() - 1, contents.size())};
}

MockHub::Reply MockHub::tree_page(size_t first) const {
  const size_t last = std::min(first + 4, files.size());
  Json::Array page = {Json::Object{{"type", "directory"}, {"path", "folder"}}};
  for (size_t i = first; i < last; ++i) {
    const auto& [path, contents] = *std::next(files.begin(), static_cast<ptrdiff_t>(i));
    const std::string object = formatted("blob {}{}{}", contents.size(), '\0', contents);
    page.emplace_back(Json::Object{
        {"type", "file"}, {"path", path}, {"size", contents.size()}, {"oid", hex_digest(SHA1, 20, object)}});
    if (path.ends_with(".safetensors") || path.ends_with(".gguf")) {
      page.back().set("lfs", Json::Object{{"oid", hex_digest(SHA256, 32, contents)}});
    }
  }
  const std::string link = formatted(
      "Link: <{}/api/models/owner/repo/tree/{}?recursive=true&cursor={}>; rel=\"next\"\r\n", url(), commit, last);
  return {.body = Json(page).dump(), .headers = last < files.size() ? link : ""};
}

}  // namespace treadle::testing

#endif
