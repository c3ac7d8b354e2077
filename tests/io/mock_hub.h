#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace treadle::testing {

/// A hub on loopback with the one repository `owner/repo`. Change its fields only between calls that use it.
class MockHub {
 public:
  struct Request {
    std::string target;  // percent-decoded
    std::string authorization;
    size_t offset = 0;  // of its range
  };

  struct Reply {
    int status = 200;
    std::string body;
    std::string headers;                // each line ends in CRLF
    size_t cut_at = std::string::npos;  // the connection closes after so many bytes of the body
  };

  MockHub();
  MockHub(const MockHub&) = delete;
  MockHub& operator=(const MockHub&) = delete;
  ~MockHub();

  std::string url() const { return "http://127.0.0.1:" + std::to_string(port_); }
  /// The requests so far whose target holds `part`.
  std::vector<Request> requests(const std::string& part = "") const;

  std::string commit = std::string(40, 'a');
  std::map<std::string, std::string> files;  // weights are in LFS; the listing has four files on a page
  std::function<void(const Request&, Reply&)> tamper;

 private:
  void serve();
  Reply answer(const Request& request) const;
  Reply tree_page(size_t first) const;

  int listener_;
  int port_ = 0;
  mutable std::mutex mutex_;
  std::vector<Request> requests_;
  std::thread thread_;
};

}  // namespace treadle::testing
