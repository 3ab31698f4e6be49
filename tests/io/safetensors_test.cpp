#include "cohort/io/safetensors.hpp"

#include <numeric>

#include "cohort/core/random.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace cohort::test {
namespace {

std::string safetensors_bytes(const std::string& header, std::size_t data_bytes) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + header +
         std::string(data_bytes, '\0');
}

template <class T>
SafetensorsEntry vector_entry(const std::string& name, const std::vector<T>& values) {
  return safetensors_entry(name, {std::ssize(values)}, [values] { return values; });
}

}  // namespace

TEST_CASE("safetensors read back as written, and widen exactly") {
  const Scratch scratch;
  std::vector<float> counting(150001);  // several blocks of the widening reader
  std::iota(counting.begin(), counting.end(), 0.25F);
  write_safetensors(scratch / "a",
                    {vector_entry<bf16>("brain", {{0x3FC0}, {0xC2F7}, {0x0001}}),
                     vector_entry<f16>("half", {{0x3E00}, {0x0001}}),
                     vector_entry("single", counting), vector_entry<float>("empty", {}),
                     safetensors_entry("scalar", {}, [] { return std::vector{0.1}; })},
                    {{"format", "pt"}});

  const Safetensors file(scratch / "a");
  CHECK(file.names() == std::vector<std::string>{"brain", "empty", "half", "scalar", "single"});
  CHECK(file.metadata() == SafetensorsMetadata{{"format", "pt"}});
  CHECK(file.info("brain").dtype == DType::bf16);
  CHECK(file.info("half").shape == std::vector<Index>{2});
  CHECK(file.info("scalar").offset % 8 == 0);
  CHECK(file.read<bf16>("brain")[1].bits == 0xC2F7);
  CHECK(file.read<float>("brain") == std::vector{1.5F, -123.5F, 0x1p-133F});
  CHECK(file.read<double>("half") == std::vector{1.5, 0x1p-24});
  CHECK((file.read<double>("single") == std::vector<double>(counting.begin(), counting.end())));
  CHECK(file.read<double>("scalar") == std::vector{0.1});
  CHECK(file.read<double>("empty").empty());

  CHECK_THAT(error_of([&] { file.read<float>("scalar"); }), contains("as F32 would round"));
  CHECK_THAT(error_of([&] { file.read<bf16>("half"); }), contains("'half' is F16"));
  CHECK_THAT(error_of([&] { file.read<float>("absent"); }), contains("no tensor 'absent'"));
}

TEST_CASE("safetensors of other types are listed, and refused when read") {
  const Scratch scratch;
  const Safetensors file(scratch.write(
      "a", safetensors_bytes(R"({"ids": {"dtype": "I64", "shape": [1], "data_offsets": [0, 8]},
                                 "new": {"dtype": "Q3", "shape": [8], "data_offsets": [8, 11]}})",
                             11)));
  CHECK(file.info("new").dtype == DType::other);
  CHECK_THAT(error_of([&] { file.read<double>("ids"); }), contains("'ids' is I64"));
}

TEST_CASE("a corrupt safetensors header is refused on opening") {
  const auto tensor = [](const char* name, const char* shape, const char* range) {
    return concat('"', name, R"(":{"dtype":"F32","shape":[)", shape, R"(],"data_offsets":[)", range,
                  "]}");
  };
  const auto file = [](const std::string& tensors, std::size_t bytes) {
    return safetensors_bytes("{" + tensors + "}", bytes);
  };
  const std::string a = tensor("a", "2", "0,8");
  const std::pair<std::string, const char*> cases[] = {
      {"", "truncated"},
      {"version https://git-lfs.github.com/spec/v1", "git lfs pull"},
      {"<!DOCTYPE html><html></html>", "not a safetensors file"},
      {safetensors_bytes("{", 0), "not valid JSON"},
      {safetensors_bytes("[]", 0), "expected a JSON object"},
      {file(a, 7), "truncated"},
      {file(a, 9), "1 bytes follow"},
      {file(a + "," + a, 8), "'a' twice"},
      {file(a + "," + tensor("b", "2", "4,12"), 12), "'a' and 'b' overlap"},
      {file(a + "," + tensor("b", "1", "12,16"), 16), "hole of 4 bytes before 'b'"},
      {file(tensor("a", "3", "0,8"), 8), "need 12 bytes"},
      {file(tensor("a", "-1,-2", "0,8"), 8), "negative"},
      {file(tensor("a", "4294967296,4294967296", "0,0"), 0), "too large"},
      {file(tensor("a", "2", "8,0"), 8), "a start and an end"},
      {file(tensor("a", "2", "0,9223372036854775807"), 8), "truncated"},
      {file(tensor("a", "2", "0,18446744073709551615"), 8), "must be an integer from"},
      {file(R"("a":{"dtype":"F4","shape":[3],"data_offsets":[0,2]})", 2), "whole bytes"},
      {file(R"("__metadata__":{"step":1})", 0), "'step' must be a string"},
      {file(R"("a":{"dtype":"F32","data_offsets":[0,0]})", 0), "'shape' is missing"}};
  const Scratch scratch;
  for (const auto& [bytes, cause] : cases) {
    const auto path = scratch.write("bad.safetensors", bytes);
    CHECK_THAT(error_of([&] { Safetensors{path}; }), contains(path.string()) && contains(cause));
  }
}

TEST_CASE("any cut or changed byte of a safetensors file gives values or an InputError") {
  const Scratch scratch;
  write_safetensors(scratch / "a",
                    {vector_entry<float>("x", {1, 2}), vector_entry<f16>("y", {{1}})});
  const std::string whole = read_file(scratch / "a");
  const RandomStream random(1);
  for (std::size_t at = 0; at < whole.size(); ++at) {
    CHECK_THROWS_AS(Safetensors(scratch.write("b", whole.substr(0, at))), InputError);
    std::string changed = whole;
    changed[at] = "0129-\",:[]{}\xFF"[random.below(13, at)];
    try {
      const Safetensors file(scratch.write("b", changed));
      for (const std::string& name : file.names()) {
        const auto values = file.read<double>(name);
        CHECK(values.size() <= 2);
      }
    } catch (const InputError& error) {
      CHECK_THAT(error.what(), contains(scratch.path().string()));
    }
  }
}

TEST_CASE("a folder of safetensors is one file or shards") {
  const Scratch scratch;
  const auto error = [&] { return error_of([&] { Safetensors::open_folder(scratch.path()); }); };
  const auto index = [&](const Json& map) {
    scratch.write("model.safetensors.index.json", Json{{"weight_map", map}}.dump());
  };
  CHECK_THAT(error(), contains("neither model.safetensors nor"));

  write_safetensors(scratch / "one", {vector_entry<float>("a", {1})});
  write_safetensors(scratch / "two", {vector_entry<float>("b", {2})});
  index({{"a", "one"}, {"b", "two"}});
  const auto shards = Safetensors::open_folder(scratch.path());
  CHECK(shards.read<float>("b") == std::vector{2.0F});
  CHECK(shards.info("a").file == scratch / "one");

  for (const std::string& outside : {std::string("../one"), (scratch / "one").string()}) {
    index({{"a", outside}});
    CHECK_THAT(error(), contains("a file in its folder"));
  }
  index({{"a", "two"}, {"b", "one"}});
  CHECK_THAT(error(), contains("'b' in one, which lacks it"));
  index({{"a", "one"}, {"b", "three"}});
  CHECK_THAT(error(), contains("three: No such file"));
  write_safetensors(scratch / "three",
                    {vector_entry<float>("a", {1}), vector_entry<float>("b", {})});
  CHECK_THAT(error(), contains("'a' is in both"));

  write_safetensors(scratch / "model.safetensors", {vector_entry<float>("c", {3})});
  CHECK(Safetensors::open_folder(scratch.path()).names() == std::vector<std::string>{"c"});
}

TEST_CASE("a refused safetensors write leaves the old file") {
  const Scratch scratch;
  const auto path = scratch.write("a", "old");
  const auto error = [&](const std::vector<SafetensorsEntry>& entries) {
    return error_of([&] { write_safetensors(path, entries); });
  };
  SafetensorsEntry entry = vector_entry<float>("x", {1});
  CHECK_THAT(error({entry, entry}), contains("'x': that name is taken"));
  CHECK_THAT(error({vector_entry<float>("\xFF", {1})}), contains("UTF-8"));
  entry.shape = {2};
  CHECK_THAT(error({entry}), contains("need 8 bytes, but it has 4"));
  CHECK(read_file(path) == "old");
}

}  // namespace cohort::test
