// What adapters and checkpoints record of their base, and what a merged model keeps.
#include "cohort/backend/cpu.hpp"
#include "cohort/io/merge.hpp"
#include "cohort/io/model_folder.hpp"
#include "cohort/train/checkpoint.hpp"
#include "support/catch.hpp"
#include "support/small_model.hpp"
#include "text/tiny_folder.hpp"

namespace cohort::test {

inline Model<> load_folder(Cpu& cpu, const std::filesystem::path& folder,
                           ModelMode mode = ModelMode::fp32) {
  ModelConfig config = read_model_config(folder);
  config.mode = mode;
  return load_weights(cpu, folder, config);
}

struct StoredModel {
  std::uint64_t seed = 0;
  bool in_f32 = false;
  bool sharded = false;
  Json settings = Json::object();

  std::string write(const Scratch& scratch, const std::filesystem::path& name) const {
    Json config = Json::parse(R"({"model_type": "llama", "vocab_size": 288, "hidden_size": 32,
        "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2,
        "max_position_embeddings": 64, "tie_word_embeddings": true})");
    config.update(settings);
    const auto folder = write_text_folder(scratch, name);
    scratch.write(name / "config.json", config.dump());
    std::map<std::string, std::vector<SafetensorsEntry>> files;
    const TensorSource source = random_tensors(seed);
    Json places;
    for (const auto& [tensor, shape] : detail::tensors_of(read_model_config(folder))) {
      const std::string file =
          sharded ? concat(places.size() % 3, ".safetensors") : "model.safetensors";
      const auto entry = in_f32 ? detail::entry_as<float> : detail::entry_as<bf16>;
      files[file].push_back(entry(source, tensor, shape, false));
      places[tensor] = file;
    }
    for (const auto& [file, entries] : files) {
      write_safetensors(folder / file, entries);
    }
    if (sharded) {
      scratch.write(name / "model.safetensors.index.json", Json{{"weight_map", places}}.dump());
    }
    return folder.string();
  }
};

TEST_CASE("a fingerprint goes by the weights, however they are stored") {
  const Scratch scratch;
  Cpu cpu;
  const auto of = [&](const char* name, const StoredModel& stored) {
    return load_folder(cpu, stored.write(scratch, name)).config().fingerprint;
  };
  const std::string plain = of("plain", {});
  CHECK(plain.size() == 64);
  CHECK(of("wide", {.in_f32 = true}) == plain);
  CHECK(of("sharded", {.sharded = true}) == plain);
  CHECK(of("other", {.seed = 1}) != plain);
  CHECK(load_folder(cpu, scratch / "plain", ModelMode::int8).config().fingerprint == plain);
}

TEST_CASE("an adapter and a checkpoint load only on the weights that trained them") {
  const Scratch scratch;
  Cpu cpu;
  const std::string commit(40, 'c');
  const std::string folder = StoredModel().write(scratch, "models--a--b/snapshots/" + commit);
  const Model<> model = load_folder(cpu, folder);
  const Adapter<> adapter = random_adapter(cpu, model, 1);
  save_adapter(cpu, model, adapter, scratch / "adapter");
  save_checkpoint(cpu, scratch / "checkpoint", adapter, AdamWState<float>());
  const BaseRecord base = read_adapter_base(scratch / "adapter");
  CHECK(base.name == folder);
  CHECK(base.commit == commit);
  CHECK(base.fingerprint == model.config().fingerprint);

  const std::vector<float> values = download(cpu, adapter.parameters());
  const auto check_loads = [&](const Model<>& onto, const AdapterOptions& options) {
    CHECK(download(cpu, load_adapter(cpu, onto, scratch / "adapter", options).parameters()) ==
          values);
    CHECK(download(
              cpu,
              load_checkpoint(cpu, onto, scratch / "checkpoint", options).adapter.parameters()) ==
          values);
  };
  check_loads(load_folder(cpu, StoredModel{.in_f32 = true}.write(scratch, "copy")), {});

  const Model<> other = load_folder(cpu, StoredModel{.seed = 1}.write(scratch, "other"));
  CHECK_THROWS_AS(load_adapter(cpu, other, scratch / "adapter"), OtherBaseError);
  CHECK_THROWS_AS(load_checkpoint(cpu, other, scratch / "checkpoint"), OtherBaseError);
  CHECK_THAT(error_of([&] { load_adapter(cpu, other, scratch / "adapter"); }),
             contains("other weights") && contains("with revision " + commit));
  check_loads(other, {.allow_other_base = true});
}

TEST_CASE("a damaged adapter or checkpoint is refused") {
  const Scratch scratch;
  Cpu cpu;
  const Model<> model = random_model(cpu, small_config());
  const Adapter<> adapter = random_adapter(cpu, model, 1);
  save_adapter(cpu, model, adapter, scratch / "adapter");
  save_checkpoint(cpu, scratch / "checkpoint", adapter, AdamWState<float>(), {{"step", 17}});
  const std::string whole = read_file(scratch / "checkpoint");
  for (const char* name : {"checkpoint", "adapter/adapter_model.safetensors"}) {
    std::string bytes = read_file(scratch / name);
    scratch.write(name, bytes.replace(bytes.size() - 5000, 4096, 4096, '\0'));
  }
  const auto checkpoint_error = [&] {
    return error_of([&] { load_checkpoint(cpu, model, scratch / "checkpoint"); });
  };
  CHECK_THAT(checkpoint_error(), contains("checkpoint is damaged"));
  CHECK_THAT(error_of([&] { load_adapter(cpu, model, scratch / "adapter"); }),
             contains("adapter_model.safetensors is damaged"));
  for (const std::string_view text : {R"(step\":17)", "cohort_checksum"}) {
    std::string bytes = whole;
    ++bytes.at(whole.find(text) + text.size() - 1);
    scratch.write("checkpoint", bytes);
    CHECK_THAT(checkpoint_error(), contains("checkpoint is damaged"));
  }
}

TEST_CASE("a tuned base model is merged with its template and its end tokens") {
  const Scratch scratch;
  Cpu cpu;
  const std::string base = StoredModel().write(scratch, "base");
  const Model<> model = load_folder(cpu, base);
  ModelText(base, {.renderer = "chatml"}).save_with_adapter(scratch / "adapter");
  save_merged(cpu, base, random_adapter(cpu, model, 1), scratch / "merged", DType::f32,
              {.adapter = scratch / "adapter"});
  const Model<> merged = load_folder(cpu, scratch / "merged");
  CHECK(merged.config().end_tokens == std::vector{kEndOfText, kImEnd});
  CHECK(merged.config().fingerprint != model.config().fingerprint);
  ModelText text(scratch / "merged", {.end_of_turn = EndOfTurn::known});
  CHECK(text.renderer().name() == "chatml");
  CHECK(text.renderer().end_of_turn() == kImEnd);
}

TEST_CASE("chunked attention is refused") {
  const Scratch scratch;
  const auto write = [&](const Json& size) {
    return StoredModel{.settings = {{"attention_chunk_size", size}}}.write(scratch, "model");
  };
  CHECK_THAT(error_of([&] { write(16); }), contains("attention_chunk_size"));
  CHECK(read_model_config(write(nullptr)).layers.size() == 2);
}

}  // namespace cohort::test
