// What the hub does without a network: names, the choice of files, the environment and a cache that others filled.
#include "treadle/io/hub.h"

#include <cstdlib>
#include <map>

#include "support/errors.h"
#include "support/files.h"
#include "treadle/base/system.h"
#include "treadle/io/file_names.h"
#include "treadle/io/hub/selection.h"

namespace treadle {
namespace {

namespace fs = std::filesystem;
using Strings = std::vector<std::string>;

/// The weights that a tag selects, or the reason for none.
std::string selected(const std::string& tag, const Strings& paths) {
  const hub::Selection selection = hub::select_files({.repository = "o/r", .tag = tag}, paths);
  return selection.problem.empty() ? io::printable_list(selection.weights) : selection.problem;
}

TEST(HubName, HasAnOwnerARepositoryAndPerhapsATag) {
  for (const char* name : {"a/b", "Qwen/Qwen2.5-0.5B", "a_b/c:Q4_K_M", "a/b:m.gguf"})
    EXPECT_TRUE(is_hub_name(name)) << name;
  for (const char* name :
       {"", "gpt2", "/a", "a/", "./a", "../a", "a/..", "a/b/c", "a/b:", "a--b/c", "a/b?c", "a/b.gguf"}) {
    EXPECT_FALSE(is_hub_name(name)) << name;
  }
  EXPECT_ERROR(Hub({.cache = "unused"}).remove("../a"), "not a hub name");
}

const Strings ggufs = {"m-BF16.gguf",
                       "m.f16.gguf",
                       "m-IQ4_XS.gguf",
                       "m-Q4_K_M.gguf",
                       "m-Q4_K_S.gguf",
                       "m-q6_k.gguf",
                       "m-q6_k-00001-of-00002.gguf",
                       "m-q6_k-00002-of-00002.gguf",
                       "m-Q5_0-00002-of-00002.gguf",
                       "m-Q8_0.gguf",
                       "m-Q8_0-imat.gguf",
                       "small-Q2_K.gguf",
                       "large-Q2_K.gguf",
                       "mmproj-m-f32.gguf"};

TEST(HubSelection, ATagMatchesWholeWords) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "m-Q4_K_M.gguf"},          {"q4_k_s", "m-Q4_K_S.gguf"},
      {"f16", "m.f16.gguf"},          {"q6_k", "m-q6_k.gguf"},
      {"q8_0", "m-Q8_0.gguf"},        {"small-q2_k", "small-Q2_K.gguf"},
      {"m-bf16.gguf", "m-BF16.gguf"}, {"q4_k", "o/r has no GGUF file for q4_k"},
      {"q4_xs", "o/r has no GGUF"},   {"f32", "o/r has no GGUF"},
      {"q2_k", "o/r has several"},    {"q5_0", "o/r lacks m-Q5_0-00001-of-00002.gguf"}};
  for (const auto& [tag, start] : cases) EXPECT_EQ(selected(tag, ggufs).substr(0, start.size()), start);
}

TEST(HubSelection, EveryOfferedTagPicksItsModel) {
  const auto models = hub::gguf_models(ggufs);
  EXPECT_EQ(models.size(), 11);
  for (const auto& model : models)
    EXPECT_EQ(hub::select_files({"o/r", model.tag}, ggufs).weights, model.parts) << model.tag;
}

TEST(HubSelection, APlainNamePrefersSafetensors) {
  EXPECT_EQ(selected("", {"m-q4_k_m.gguf", "model.safetensors"}), "model.safetensors");
  EXPECT_EQ(selected("", {"config.json", "m-q8_0.gguf", "mmproj-f16.gguf"}), "m-q8_0.gguf");
  EXPECT_EQ(selected("", {"m-f16.gguf", "m-q8_0.gguf"}),
            "o/r has no GGUF file for q4_k_m. Write o/r:TAG with one of: f16, q8_0.");
  EXPECT_TRUE(selected("", {"pytorch_model.bin"}).starts_with("o/r has no model.safetensors"));
  EXPECT_TRUE(selected("q8_0", {"model.safetensors"}).starts_with("o/r has no GGUF files"));
}

TEST(HubSelection, ATagIsTheFormatOrElseTheShortestEndingThatIsUnique) {
  Strings tags;
  for (const auto& model :
       hub::gguf_models({"a/m-Q8_0.gguf", "b/m-Q8_0.gguf", "m_IQ2_S-v2.gguf", "m-fast.gguf", "solo.gguf",
                         "imatrix.gguf", "m.imatrix.gguf", "imatrix_m.gguf", ".gguf"})) {
    tags.push_back(model.tag);
  }
  EXPECT_EQ(tags, (Strings{"a/m-q8_0", "b/m-q8_0", "fast", "iq2_s", "solo"}));
}

TEST(HubSelection, TakesAThousandModels) {
  Strings paths;
  for (int i = 0; i <= 1000; ++i) paths.push_back("q" + std::to_string(i) + ".gguf");
  EXPECT_ERROR(hub::gguf_models(paths), "more than 1000 GGUF models");
  paths.pop_back();
  EXPECT_EQ(hub::gguf_models(paths).size(), 1000);
}

TEST(HubName, EachPartHasAtMost96CharactersAndEndsInAWord) {
  EXPECT_TRUE(is_hub_name("a/" + std::string(96, 'b')));
  EXPECT_FALSE(is_hub_name("a/" + std::string(97, 'b')));
  for (const char* name : {"a/-b", "a/b-", "a/b..c"}) EXPECT_FALSE(is_hub_name(name)) << name;
  EXPECT_ERROR(Hub(HubOptions{}), "cache must name a folder");
}

TEST(FileNames, ThoseFromOutsideAreBoundedAndPrintable) {
  EXPECT_TRUE(io::stays_inside(std::string(1024, 'a')));
  EXPECT_FALSE(io::stays_inside(std::string(1025, 'a')));
  EXPECT_FALSE(io::stays_inside(std::string("a\0b", 3)));
  EXPECT_EQ(io::printable("\x1F ~\x7F\xC2\x9F\u00A0\xFF"), "? ~??\u00A0\uFFFD");
  EXPECT_EQ(io::printable(std::string(200, 'a')), std::string(200, 'a'));
  EXPECT_EQ(io::printable(std::string(201, 'a')), std::string(200, 'a') + "...");
  EXPECT_EQ(io::SplitName::parse("m-1-of-123456.gguf", ".gguf").value().count, 123456);
  for (const char* name : {"m-1-of-1234567.gguf", "m--of-2.gguf", "m1-of-2.gguf", "m-1-of-2.bin"}) {
    EXPECT_FALSE(io::SplitName::parse(name, ".gguf")) << name;
  }
}

class HubEnvironment : public ::testing::Test {
 protected:
  HubEnvironment() {
    for (const char* name :
         {"HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HF_TOKEN_PATH",
          "HF_ENDPOINT", "HF_HUB_OFFLINE", "HF_HUB_DOWNLOAD_TIMEOUT", "SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
      saved_[name] = environment(name);
      ::unsetenv(name);
    }
  }

  ~HubEnvironment() override {
    for (const auto& [name, value] : saved_)
      value ? ::setenv(name.c_str(), value->c_str(), 1) : ::unsetenv(name.c_str());
  }

  static HubOptions with(const char* name, const std::string& value) {
    ::setenv(name, value.c_str(), 1);
    return HubOptions::from_environment();
  }

  testing::TemporaryFolder folder;

 private:
  std::map<std::string, std::optional<std::string>> saved_;
};

TEST_F(HubEnvironment, TheMoreSpecificVariableWins) {
  const fs::path& home = folder.path();
  EXPECT_ERROR(HubOptions::from_environment(), "Set HF_HOME");
  EXPECT_EQ(with("HOME", home).cache, home / ".cache/huggingface/hub");
  EXPECT_EQ(with("XDG_CACHE_HOME", home / "caches").cache, home / "caches/huggingface/hub");
  EXPECT_EQ(with("HF_HOME", "~/hf").cache, home / "hf/hub");
  EXPECT_EQ(with("HF_HUB_CACHE", home / "models").cache, home / "models");
  folder.write("hf/token", "from_file\r\n");
  EXPECT_EQ(with("HF_TOKEN", "").token, "from_file");
  EXPECT_EQ(with("HF_TOKEN", "from_variable").token, "from_variable");
  EXPECT_EQ(with("CURL_CA_BUNDLE", "a.pem").certificates, "a.pem");
  EXPECT_EQ(with("SSL_CERT_FILE", "b.pem").certificates, "b.pem");
  EXPECT_EQ(with("HF_ENDPOINT", "https://mirror.invalid").endpoint, "https://mirror.invalid");
  EXPECT_FALSE(with("HF_HUB_OFFLINE", "0").offline);
  EXPECT_TRUE(with("HF_HUB_OFFLINE", "True").offline);
  EXPECT_EQ(with("HF_HUB_DOWNLOAD_TIMEOUT", "7").timeout.count(), 7);
  EXPECT_ERROR(with("HF_HUB_DOWNLOAD_TIMEOUT", "soon"), "HF_HUB_DOWNLOAD_TIMEOUT", "soon");
}

/// A cache as older versions of huggingface_hub leave it, with no list of the commit's files.
class ForeignCache : public ::testing::Test {
 protected:
  ForeignCache() {
    folder.write("models--o--r/refs/main", commit);
    folder.write("datasets--o--r/refs/main", commit);
    fs::create_directories(snapshot);
    for (const char* name : {"config.json", "model.safetensors"}) add(name, name);
  }

  void add(const std::string& path, const std::string& blob) const {
    folder.write("models--o--r/blobs/" + blob, "1234");
    fs::create_symlink("../../blobs/" + blob, snapshot / path);
  }

  testing::TemporaryFolder folder;
  std::string commit = std::string(40, 'c');
  fs::path snapshot = folder.path() / "models--o--r/snapshots" / commit;
  Hub hub{{.cache = folder.path(), .offline = true}};
};

TEST_F(ForeignCache, IsUsedOnceItIsComplete) {
  EXPECT_ERROR(hub.resolve("o/r"), "o/r", "HF_HUB_OFFLINE");
  add("tokenizer.json", "tokenizer");
  EXPECT_EQ(hub.resolve("o/r"), snapshot);
  ASSERT_EQ(hub.list().size(), 1);
  EXPECT_EQ(hub.list()[0].bytes, 12);
  EXPECT_ERROR(hub.pull("o/r"), "HF_HUB_OFFLINE");
}

TEST_F(ForeignCache, AnotherBranchIsNotTakenForMain) {
  add("tokenizer.json", "tokenizer");
  fs::rename(folder.path() / "models--o--r/refs/main", folder.path() / "models--o--r/refs/step1000");
  EXPECT_ERROR(hub.resolve("o/r"), "HF_HUB_OFFLINE");
}

TEST_F(ForeignCache, RemovalLeavesWhatIsNotTheNamesOwn) {
  add("m-q8_0.gguf", "gguf");
  add("copy.json", "config.json");
  const fs::path outside = folder.write("outside", "kept");
  fs::create_symlink(outside, snapshot / "tokenizer.json");
  EXPECT_EQ(hub.remove("o/r"), 4);
  EXPECT_EQ(io::names_in(snapshot), (Strings{"copy.json", "m-q8_0.gguf"}));
  EXPECT_TRUE(fs::exists(snapshot / "copy.json"));
  EXPECT_TRUE(fs::exists(outside));
}

}  // namespace
}  // namespace treadle
