#ifdef TREADLE_HAS_CURL

#include <future>
#include <random>

#include "io/mock_hub.h"
#include "support/errors.h"
#include "support/files.h"
#include "treadle/base/error.h"
#include "treadle/base/file.h"
#include "treadle/io/file_names.h"
#include "treadle/io/hub.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;
using testing::MockHub;
using Request = MockHub::Request;
using Reply = MockHub::Reply;
using Strings = std::vector<std::string>;

const std::string weights = "0123456789abcdefghijklmnopqrstuvwxyz";
// From `git hash-object` and `sha256sum`.
const std::string config_blob = "9e26dfeeb6e641a33dae4961196235bdb965b21b";
const std::string weights_blob = "74e7e5bb9d22d6db26bf76946d40fff3ea9f0346b884fd0694920fccfad15e33";

class Download : public ::testing::Test {
 protected:
  Download() {
    ::setenv("no_proxy", "*", 1);
    server.files = {{"README.md", "read me"},    {"config.json", "{}"},    {"model.safetensors", weights},
                    {"onnx/model.onnx", "onnx"}, {"tokenizer.json", "[]"}, {"vocab.json", "unused"}};
    options.reporter.on_note = [this](std::string_view note) { notes.append(note); };
  }

  Hub hub() const { return Hub(options); }
  std::string resolved_weights() const { return read_file(hub().resolve("owner/repo") / "model.safetensors"); }
  void leave_partial(const std::string& bytes) const {
    folder.write("cache/models--owner--repo/blobs/" + weights_blob + ".incomplete", bytes);
  }

  /// Changes the replies to requests whose target holds `part`.
  void tamper(const std::string& part, const std::function<void(Reply&)>& change) {
    server.tamper = [=](const Request& request, Reply& reply) {
      if (request.target.find(part) != std::string::npos) change(reply);
    };
  }

  void replace_in_listing(const std::string& text, const std::string& replacement) {
    tamper("/tree/", [=](Reply& reply) {
      if (const size_t at = reply.body.find(text); at != std::string::npos)
        reply.body.replace(at, text.size(), replacement);
    });
  }

  Strings listed() const {
    Strings names;
    for (const CachedModel& model : hub().list()) names.push_back(model.name + (model.complete ? "" : " incomplete"));
    return names;
  }

  testing::TemporaryFolder folder;
  MockHub server;
  HubOptions options{
      .cache = folder.path() / "cache", .endpoint = server.url() + "/", .attempts = 3, .retry_delay = {}};
  fs::path repository = options.cache / "models--owner--repo";
  std::string notes;
};

TEST_F(Download, FillsTheStandardCacheAndThenNeedsNoNetwork) {
  uint64_t reported = 0;
  options.reporter.on_progress = [&](const Progress& step) {
    if (step.label == "model.safetensors" && step.done == step.total) reported = step.done;
  };
  const fs::path path = hub().resolve("owner/repo");
  EXPECT_EQ(path, repository / "snapshots" / server.commit);
  EXPECT_EQ(io::names_in(path), (Strings{"config.json", "model.safetensors", "tokenizer.json"}));
  EXPECT_EQ(fs::read_symlink(path / "config.json"), "../../blobs/" + config_blob);
  EXPECT_EQ(fs::read_symlink(path / "model.safetensors"), "../../blobs/" + weights_blob);
  EXPECT_EQ(read_file(repository / "refs/main"), server.commit);
  EXPECT_EQ(reported, weights.size());

  const size_t requests = server.requests().size();
  EXPECT_EQ(resolved_weights(), weights);
  EXPECT_EQ(server.requests().size(), requests);
  EXPECT_EQ(notes, "");
}

TEST_F(Download, TextAloneLeavesTheWeights) {
  EXPECT_EQ(io::names_in(hub().resolve("owner/repo", HubFiles::text)), (Strings{"config.json", "tokenizer.json"}));
  EXPECT_EQ(listed(), Strings{"owner/repo incomplete"});
  EXPECT_EQ(resolved_weights(), weights);
  EXPECT_EQ(server.requests("config.json").size(), 1);
}

TEST_F(Download, TakesOnlyTheShardsOfTheIndex) {
  server.files = {
      {"consolidated.safetensors", "all"},
      {"a b#.safetensors", "a"},
      {"more/c.safetensors", "c"},
      {"model.safetensors.index.json", R"({"weight_map": {"x": "a b#.safetensors", "y": "more/c.safetensors"}})"}};
  const fs::path path = hub().resolve("owner/repo");
  EXPECT_EQ(io::names_in(path), (Strings{"a b#.safetensors", "model.safetensors.index.json", "more"}));
  EXPECT_EQ(read_file(path / "more/c.safetensors"), "c");

  write_file(path / "model.safetensors.index.json", "{");
  EXPECT_EQ(hub().pull("owner/repo").bytes, 2 + server.files["model.safetensors.index.json"].size());
  server.commit = std::string(40, 'b');
  server.files.erase("more/c.safetensors");
  EXPECT_ERROR(hub().pull("owner/repo"), "more/c.safetensors", "does not have");
}

TEST_F(Download, PullTakesANewCommitAndKeepsTheOldUntilItIsWhole) {
  hub().pull("owner/repo");
  server.commit = std::string(40, 'b');
  server.files["model.safetensors"] = "newer";
  tamper("model.safetensors", [](Reply& reply) { reply = {.status = 500}; });
  EXPECT_ERROR(hub().pull("owner/repo"), "HTTP 500");
  EXPECT_EQ(resolved_weights(), weights);

  server.tamper = {};
  EXPECT_EQ(hub().pull("owner/repo").commit, server.commit);
  EXPECT_EQ(resolved_weights(), "newer");
  EXPECT_EQ(server.requests("config.json").size(), 1);
  EXPECT_EQ(hub().remove("owner/repo"), weights.size() + 5 + 2 + 2);
  EXPECT_FALSE(fs::exists(repository));
}

TEST_F(Download, EachGgufIsANameOfItsOwn) {
  server.files = {{"m-Q4_K_M.gguf", "four"},
                  {"Q8_0/m-Q8_0-00001-of-00002.gguf", "first"},
                  {"Q8_0/m-Q8_0-00002-of-00002.gguf", "second"},
                  {"mmproj-Q8_0.gguf", "vision"}};
  EXPECT_EQ(read_file(hub().resolve("owner/repo")), "four");
  EXPECT_NE(notes.find("Using owner/repo:q4_k_m"), std::string::npos);
  server.commit = std::string(40, 'b');
  EXPECT_EQ(read_file(hub().resolve("owner/repo:Q8_0")), "first");
  EXPECT_EQ(listed(), (Strings{"owner/repo:q4_k_m", "owner/repo:q8_0"}));
  EXPECT_ERROR(hub().resolve("owner/repo:q4_k"), "no GGUF file for q4_k", "q4_k_m, q8_0");

  options.offline = true;
  EXPECT_EQ(hub().remove("owner/repo:q8_0"), 11);
  EXPECT_EQ(read_file(hub().resolve("owner/repo:q4_k_m")), "four");
  EXPECT_ERROR(hub().remove("owner/repo:q8_0"), "not in the cache", "It has owner/repo:q4_k_m");
}

TEST_F(Download, ResumesAfterEveryCut) {
  std::mt19937 random(1);
  server.tamper = [&](const Request& request, Reply& reply) {
    if (request.target.ends_with(".safetensors")) reply.cut_at = 1 + random() % 6;
  };
  EXPECT_EQ(resolved_weights(), weights);
  EXPECT_GT(server.requests(".safetensors").size(), options.attempts);
  EXPECT_GE(server.requests(".safetensors").back().offset, 30);
}

TEST_F(Download, RecoversFromAnyLeftoverAndAnyAnswerToARange) {
  const std::function<void(Reply&)> servers[] = {
      [](Reply& /*reply*/) {},
      [](Reply& reply) { reply = {.body = weights}; },
      [](Reply& reply) { reply = reply.status == 206 ? Reply{.status = 416} : reply; },
      [](Reply& reply) { reply = {.status = 206, .body = weights, .headers = "Content-Range: bytes 0-35/36\r\n"}; },
  };
  for (const auto& change : servers) {
    for (const std::string& leftover : Strings{"0123", "damaged", weights, weights + "more"}) {
      fs::remove(repository / "blobs" / weights_blob);
      leave_partial(leftover);
      tamper(".safetensors", change);
      EXPECT_EQ(resolved_weights(), weights) << leftover;
    }
  }
  EXPECT_EQ(server.requests(".safetensors").front().offset, 4);
}

TEST_F(Download, KeepsAShortBodyAndDiscardsAWrongOne) {
  tamper(".safetensors", [](Reply& reply) { reply = {.body = weights.substr(0, 10)}; });
  EXPECT_ERROR(resolved_weights(), "10 of 36 bytes", "resumes");
  EXPECT_EQ(hub().list().at(0).bytes, 2 + 2 + 10);
  tamper(".safetensors", [](Reply& reply) { reply.body.back() = '!'; });
  EXPECT_ERROR(resolved_weights(), "model.safetensors", "checksum", "discarded");
  EXPECT_EQ(io::names_in(repository / "blobs").size(), 2);
  tamper(".safetensors", [](Reply& reply) { reply.body += "more"; });
  EXPECT_ERROR(resolved_weights(), "more of model.safetensors than the 36 bytes");
  fs::remove_all(repository);
  tamper("config.json", [](Reply& reply) { reply.body = "[]"; });
  EXPECT_ERROR(resolved_weights(), "config.json", "checksum");
}

TEST_F(Download, EachRefusalSaysWhatToDo) {
  const std::tuple<int, std::string, size_t> cases[] = {{401, "set HF_TOKEN", 1},
                                                        {403, "accept its terms", 1},
                                                        {404, "Check the name", 1},
                                                        {429, "in a few minutes", 3},
                                                        {503, "Try again later", 3}};
  for (const auto& [status, advice, attempts] : cases) {
    const size_t before = server.requests().size();
    tamper("", [code = status](Reply& reply) { reply = {.status = code, .headers = "X-Error-Message: No.\r\n"}; });
    EXPECT_ERROR(hub().pull("owner/repo"), "owner/repo", "HTTP " + std::to_string(status) + ": No.", advice);
    EXPECT_EQ(server.requests().size() - before, attempts);
  }
  tamper("", [](Reply& reply) { reply = {.body = "<html>Sign in</html>"}; });
  EXPECT_ERROR(hub().pull("owner/repo"), "web page");
  options.endpoint = MockHub().url();  // it has stopped
  EXPECT_ERROR(hub().pull("owner/repo"), "Check the network");
  options.endpoint = "no address";
  EXPECT_ERROR(hub().pull("owner/repo"), "HF_ENDPOINT");
  EXPECT_FALSE(fs::exists(repository));
}

TEST_F(Download, EachPauseIsTwiceTheLastUnlessTheHubAsksForMore) {
  options.retry_delay = std::chrono::milliseconds(1);
  tamper("", [](Reply& reply) { reply = {.status = 408, .body = "Slow.\nMore."}; });
  EXPECT_ERROR(hub().pull("owner/repo"), "HTTP 408: Slow.)", "Check HF_ENDPOINT");
  const std::string failed = "Fetching owner/repo failed (HTTP 408: Slow.). Trying again in ";
  EXPECT_EQ(notes, failed + "0.001 s." + failed + "0.002 s.");

  // Throwing from the note spares the test the pause itself.
  options.reporter.on_note = [](std::string_view note) { throw Error(ErrorKind::network, std::string(note)); };
  for (const auto& [asked, pause] : {std::pair{"7", "7 s"}, {"3600", "60 s"}, {"Fri, 1 Jan 2100", "0.001 s"}}) {
    const std::string header = std::string("Retry-After: ") + asked + "\r\n";
    tamper("", [header](Reply& reply) { reply = {.status = 500, .body = "<html>", .headers = header}; });
    EXPECT_ERROR(hub().pull("owner/repo"), std::string("(HTTP 500). Trying again in ") + pause);
  }
}

TEST_F(Download, ARefusedTokenAndBeingOfflineAreNamed) {
  options.token = "old";
  tamper("", [](Reply& reply) { reply = {.status = 401}; });
  EXPECT_ERROR(hub().pull("owner/repo"), "is still valid");
  options.offline = true;
  EXPECT_ERROR(hub().pull("owner/repo"), "HF_HUB_OFFLINE is set");
  EXPECT_EQ(server.requests().size(), 1);
}

TEST_F(Download, AnAnswerThatMakesNoSenseIsNamed) {
  replace_in_listing("\"size\":36", "\"size\":-1");
  EXPECT_ERROR(hub().pull("owner/repo"), "cannot be used", "the size -1");
  tamper("", [](Reply& reply) { reply = {.body = std::string((32 << 20) + 1, ' ')}; });
  EXPECT_ERROR(hub().pull("owner/repo"), "is larger than 32.0 MiB");
}

TEST_F(Download, RefusesWhatCannotFitOnTheDisk) {
  replace_in_listing("\"size\":36", "\"size\":1152921504606846976");
  EXPECT_ERROR(resolved_weights(), "Free some space", "HF_HOME");
  EXPECT_TRUE(server.requests("/resolve/").empty());
  options.cache = folder.write("file", "");
  EXPECT_ERROR(resolved_weights(), "Not a directory");
}

TEST_F(Download, TheTokenStaysWithTheEndpoint) {
  MockHub other;
  other.tamper = [&](const Request& /*request*/, Reply& reply) {
    reply = {.status = 302, .headers = "Location: " + server.url() + "/returned\r\n"};
  };
  server.tamper = [&](const Request& request, Reply& reply) {
    if (request.target.ends_with(".safetensors"))
      reply = {.status = 307, .body = "x", .headers = "Location: /moved\r\n"};
    if (request.target == "/moved") reply = {.status = 302, .headers = "Location: " + other.url() + "/storage\r\n"};
    if (request.target == "/returned") reply = {.body = weights};
  };
  options.token = "secret";
  EXPECT_EQ(resolved_weights(), weights);
  EXPECT_EQ(server.requests("/api/").at(0).authorization, "Bearer secret");
  EXPECT_EQ(server.requests("/moved").at(0).authorization, "Bearer secret");
  EXPECT_EQ(other.requests().at(0).authorization, "");
  EXPECT_EQ(server.requests("/returned").at(0).authorization, "");
  options.token = "secret\r\nX-Other: 1";
  EXPECT_ERROR(hub().pull("owner/repo"), "token holds");
}

TEST_F(Download, RedirectsAndPagesAreBounded) {
  tamper("", [](Reply& reply) { reply = {.status = 302, .headers = "Location: /again\r\n"}; });
  EXPECT_ERROR(resolved_weights(), "redirects more than 10 times");
  EXPECT_EQ(server.requests("/again").size(), 10);
  const std::string local = "file://" + folder.write("local", "{}").string();
  tamper("", [&](Reply& reply) { reply = {.status = 302, .headers = "Location: " + local + "\r\n"}; });
  EXPECT_ERROR(resolved_weights(), "not an http or https address");
  const std::string link = "Link: <" + server.url() + "/tree/>; rel=\"next\"\r\n";
  tamper("/tree/", [&](Reply& reply) { reply = {.body = "[]", .headers = link}; });
  EXPECT_ERROR(resolved_weights(), "200 pages");
}

TEST_F(Download, NothingFromTheHubLeavesTheCache) {
  for (const std::string& path : Strings{"../../../../out.gguf", folder.path() / "out.gguf", "a/../../out.gguf"}) {
    replace_in_listing("README.md", path);
    EXPECT_ERROR(hub().pull("owner/repo:out"), "would leave the cache");
  }
  for (const std::string& blob : {config_blob, weights_blob}) {
    replace_in_listing(blob, "../../../" + blob.substr(9));
    EXPECT_ERROR(resolved_weights(), "not a hash");
  }
  replace_in_listing(weights_blob, std::string(64, '*'));
  EXPECT_ERROR(resolved_weights(), "gated");
  server.commit = "../../../" + std::string(31, 'a');
  EXPECT_ERROR(resolved_weights(), "not a commit hash");
  EXPECT_EQ(io::names_in(folder.path()), Strings{});
}

TEST_F(Download, ASecondPullWaitsForTheFirst) {
  std::promise<void> waiting;
  HubOptions second_options = options;
  second_options.reporter.on_note = [&](std::string_view /*note*/) { waiting.set_value(); };
  std::future<CachedModel> second;
  options.reporter.on_progress = [&](const Progress& step) {
    if (step.label != "model.safetensors" || second.valid()) return;
    second = std::async(std::launch::async, [&] { return Hub(second_options).pull("owner/repo"); });
    EXPECT_EQ(waiting.get_future().wait_for(std::chrono::seconds(20)), std::future_status::ready);
  };
  EXPECT_EQ(resolved_weights(), weights);
  EXPECT_TRUE(second.get().complete);
  EXPECT_EQ(server.requests(".safetensors").size(), 1);
}

}  // namespace
}  // namespace treadle

#endif
