// The definitions of trainer/inference.hpp.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "cohort/advantage/pipeline.hpp"
#include "cohort/io/experiences.hpp"
#include "cohort/io/gguf.hpp"
#include "cohort/io/merge.hpp"
#include "cohort/train/rollout_log.hpp"
#include "cohort/trainer/inference.hpp"
#include "cohort/trainer/run/chosen_sampler.hpp"
#include "cohort/trainer/run/inputs.hpp"
#include "cohort/trainer/run/tasks.hpp"

namespace cohort {
namespace detail {

inline std::vector<Row> all_rows(const Settings& settings) {
  const Index limit = settings.max_rows > 0 ? settings.max_rows : kAllRows;
  const auto prefixed = [prefix = prefix_of(settings)](Row row) {
    return with_prefix(std::move(row), prefix);
  };
  std::vector<Row> rows =
      open_files(settings, settings.data).slice(0, limit).map(prefixed).to_vector();
  if (rows.empty()) {
    settings.warn(input_name(join_names(settings.data.names)), " has no rows");
  }
  return rows;
}

inline std::vector<Row> typed_rows(const Settings& settings,
                                   const std::vector<std::string>& prompts) {
  std::vector<Row> rows;
  for (const std::string& prompt : prompts) {
    Row row{.fields = {{"prompt", prompt}}, .line = std::ssize(rows) + 1, .unit = "prompt"};
    require_utf8(prompt, row.where());
    rows.push_back(with_prefix(std::move(row), prefix_of(settings)));
  }
  return rows;
}

/// Scores the `response` of each row, and passes the results on in order.
inline void score_responses(const Settings& settings, const AnyReward& reward,
                            const std::function<void(const RewardResult&)>& sink) {
  const std::vector<Row> rows = all_rows(settings);
  AllColumns columns;
  for (const Row& row : rows) {
    columns.add(row);
  }
  RewardBatch batch;
  for (const Row& row : rows) {
    const auto response = field<std::string>(row.fields, "response", row.where());
    if (!reward.batched() && settings.concurrency == 1) {
      sink(reward(row.fields, response));
      continue;
    }
    batch.push_back(
        {row.fields, response, reward.batched() ? reward_context(settings, row) : RewardContext()});
    columns.fill(batch.back().context);
    if (std::ssize(batch) == kRewardBatchSize || &row == &rows.back()) {
      std::ranges::for_each(reward.score_batch(batch, {.workers = settings.concurrency}), sink);
      batch.clear();
    }
  }
}

inline Workspace workspace_with_adapter(const Settings& settings) {
  require(!settings.adapter.empty(), "no adapter was given; pass ", settings.option("adapter"),
          " a PEFT folder");
  return Workspace(settings);
}

}  // namespace detail

// NOLINTBEGIN(misc-definitions-in-headers): see COHORT_DEFINITION
COHORT_DEFINITION void score_rows(const RunConfig& config, const ResultSink& sink) {
  const detail::Settings settings(config);
  constexpr std::size_t kRowsAtOnce = 32;
  require(!settings.has_external_engine(), "score uses no external engine; unset engine.kind");
  detail::Workspace workspace(settings);
  std::vector<Experience> rows;
  detail::Preview preview;
  for (const Row& row : all_rows(settings)) {
    rows.emplace_back().tokens = workspace.encoder().transcript(row);
    check_sequence(workspace.model(), row.where(), view(rows.back().tokens));
    preview.add(row, rows.back().tokens, workspace);
  }
  const auto engine = workspace.load_engine();
  preview.show(settings);
  for (std::size_t done = 0; done < rows.size();) {
    const auto part = std::span(rows).subspan(done, std::min(kRowsAtOnce, rows.size() - done));
    for (const std::vector<float>& own : engine->logprobs(workspace.policy(), part, 1)) {
      require(std::ranges::all_of(own, [](float one) { return std::isfinite(one); }), "row ", done,
              ": the log-probs are not finite; the model or the adapter overflows");
      sink({{"tokens", rows[done++].tokens}, {"logprobs", own}});
    }
    settings.show_progress("scoring", static_cast<Index>(done), std::ssize(rows));
  }
}

COHORT_DEFINITION void sample_rows(const RunConfig& config, Index samples, const ResultSink& sink,
                                   const std::vector<std::string>& typed) {
  const detail::Settings settings(config);
  require(typed.empty() || settings.data.names.empty(), "give ", settings.option("data"), " or ",
          settings.option("prompt"), ", and not both");
  require(!settings.has_tools(), "sample runs no tools; eval --rows gives whole episodes");
  detail::Workspace workspace(settings);
  std::vector<std::vector<Token>> prompts;
  std::vector<std::optional<ReplyReader>> readers;  // for the rows that are conversations
  detail::Preview preview;
  for (const Row& row : typed.empty() ? all_rows(settings) : typed_rows(settings, typed)) {
    prompts.push_back(workspace.encoder().prompt(row));
    const std::vector<Message> messages = workspace.encoder().messages(row);
    readers.emplace_back();
    if (!messages.empty()) {
      readers.back().emplace(
          workspace.encoder().renderer().reply_syntax(), workspace.encoder().tokenizer(),
          view(prompts.back()),
          ReplyOptions{.prefix =
                           messages.back().prefix ? std::optional(messages.back()) : std::nullopt});
    }
    check_prompt(workspace.model(), row.where(), view(prompts.back()));
    preview.add(row, prompts.back(), workspace);
  }
  const auto text_of = [&](const std::vector<Token>& tokens,
                           const std::optional<ReplyReader>& reader) {
    if (reader) {
      return OrderedJson(reader->text(view(tokens)).written());
    }
    return workspace.encoder().text().has_tokenizer()
               ? OrderedJson(workspace.encoder().tokenizer().decode(
                     view(tokens), {.skip_special = true, .keep_tags = true, .continues = true}))
               : OrderedJson();
  };
  const detail::ChosenSampler chosen(workspace);
  const detail::Sampling sampler = chosen.get();
  SamplingOptions options = settings.sampling;
  options.seed = settings.seed;
  std::map<Index, Index> rows;  // by ticket
  for (Index row = 0; row < std::ssize(prompts); ++row) {
    const auto id = static_cast<std::uint64_t>(row);
    rows[sampler.submit({prompts[row], samples, options, sampler.adapter, id})] = row;
  }
  preview.show(settings);

  // Completions end in any order, and each is printed once all before it are.
  std::map<Index, Completion> ended;
  detail::SmoothProgress smooth{sampler, options.max_tokens};
  const Index total = std::ssize(prompts) * samples;
  for (Index printed = 0; !sampler.idle();) {
    for (Completion& completion : sampler.step()) {
      const Index place = rows[completion.ticket] * samples + completion.sample;
      ended[place] = std::move(completion);
    }
    for (; ended.contains(printed); ended.erase(printed++)) {
      const Completion& one = ended[printed];
      sink({{"row", printed / samples},
            {"prompt_tokens", prompts[printed / samples]},
            {"tokens", one.tokens},
            {"logprobs", one.logprobs},
            {"text", text_of(one.tokens, readers[printed / samples])},
            {"stop_reason", name_of(one.stop_reason)}});
    }
    settings.show_progress("sampling", smooth(printed + std::ssize(ended), total), total);
  }
}

COHORT_DEFINITION void grade_rows(const RunConfig& config, const ResultSink& sink) {
  detail::Settings settings(config);
  const detail::Graders graders(settings);
  const AnyReward reward = graders.reward();
  const auto judges = [](const std::string& name) { return detail::kind_of(name) == "judge"; };
  settings.dataset.columns.needs_prompt =
      judges(settings.reward) || std::ranges::any_of(settings.rewards, judges);
  Index missing = 0;
  Moments all;
  std::map<std::string, Moments> parts;
  detail::score_responses(settings, reward, [&](const RewardResult& result) {
    if (!result.value) {
      ++missing;
      return sink({{"reward", nullptr}, {"failure", result.failure}});
    }
    OrderedJson line{{"reward", *result.value}};
    all += {1, *result.value};
    for (const auto& [name, value] : result.parts) {
      line["parts"][name] = value;
      parts[name] += {1, value};
    }
    sink(line);
  });
  graders.check_programs(true);
  if (all.count > 1) {
    settings.say(all.count, " rows: reward_mean ", all.mean, ", reward_std ", all.deviation());
    for (const auto& [name, part] : parts) {
      settings.say("  ", name, ": mean ", part.mean, ", std ", part.deviation());
    }
  }
  if (missing > 0) {
    settings.warn(missing, " rows got no reward; each one's line says why");
  }
}

COHORT_DEFINITION Metrics process_rows(const RunConfig& config,
                                       const std::function<void(const std::string&)>& sink) {
  detail::InPlace host;
  const Pipeline pipeline =
      pipeline_by_name(host, config.operators, operators().add(config.own.operators),
                       estimators().add(config.own.estimators));
  std::vector<Experience> rows;
  const detail::Settings settings(config);
  const DataFiles files = detail::joined(detail::find_data(settings, settings.data, DataUse::any));
  for (const std::filesystem::path& file : files.paths) {
    std::ranges::move(read_experiences(file), std::back_inserter(rows));
  }
  Metrics counts = pipeline(rows);
  for (const Experience& row : rows) {
    sink(to_json_line(row));
  }
  return counts;
}

COHORT_DEFINITION OrderedJson evaluate_rows(const RunConfig& config,
                                            const std::filesystem::path& episodes_file) {
  detail::Settings settings(config);
  settings.mode = "rl";
  detail::Tasks tasks(settings);
  std::vector<detail::Item> items;
  const std::vector<Row> read = all_rows(settings);
  std::vector<Index> sources;  // the row of each item
  for (const Row& row : read) {
    std::variant<detail::Item, Skip> made = tasks.convert(row, false);
    if (const Skip* skip = std::get_if<Skip>(&made)) {
      settings.say("skipped ", row.where(), ": ", skip->reason);
    } else {
      items.push_back(std::get<detail::Item>(std::move(made)));
      sources.push_back(&row - read.data());
    }
  }
  require(!items.empty(), join_names(settings.data.names), " has no rows to evaluate");
  std::optional<AtomicWriter> rows;
  if (!episodes_file.empty()) {
    refuse_overwriting(settings, tasks.workspace().folder(), episodes_file);
    rows.emplace(episodes_file);
  }

  const Evaluation result = tasks.evaluate(detail::ChosenSampler(tasks.workspace()).get(), items,
                                           {settings.eval_samples, settings.eval_temperature},
                                           [&](Index done, Index total) {
                                             tasks.show_preview();
                                             settings.show_progress("evaluating", done, total);
                                           });
  tasks.finish_programs();
  if (const std::optional<std::string> cause = report_failures(settings, result.episodes)) {
    fail("no episode got a reward: ", *cause);
  }
  if (rows) {
    for (const Episode& episode : result.episodes) {
      rows->write(json_line({{"row", sources[episode.id.task.number()]},
                             {"sample", episode.id.run},
                             {"reward", detail::json_or_null(episode.outcome)},
                             {"parts", episode.parts},
                             {"failure", episode.failure},
                             {"stop_reason", name_of(episode.stop)},
                             {"response", episode.response},
                             {"transcript", detail::transcript_record(episode)}}));
    }
    rows->commit();
  }
  return detail::figures_of(result);
}

COHORT_DEFINITION void export_merged(const RunConfig& config, const std::filesystem::path& out,
                                     DType dtype) {
  const detail::Settings settings(config);
  detail::Workspace workspace = detail::workspace_with_adapter(settings);
  refuse_overwriting(settings, workspace.folder(), out);
  const std::unique_ptr<Engine> engine = workspace.load_engine();
  const Adapter<>& adapter = *engine->adapter(detail::kPolicy);
  const auto merge = std::bind_front(&Engine::merged_tensors, engine.get(), detail::kPolicy);
  if (out.extension() == ".gguf" || out.extension() == ".GGUF") {
    const GgufOptions options{dtype, workspace.text_options(), settings.context};
    for (const std::string& line :
         write_merged_gguf(workspace.folder(), adapter, merge, out, options)) {
      settings.warn(line);
    }
    settings.say("wrote ", out.string());
    return;
  }
  write_merged(workspace.folder(), adapter, merge, out, dtype, workspace.text_options());
  settings.say("wrote ", out.string(),
               has_chat_template(out) ? ""
                                      : concat(", without a chat template; ",
                                               settings.option("renderer"), " would give it one"));
}

COHORT_DEFINITION void export_gguf(const RunConfig& config, const std::filesystem::path& file) {
  const detail::Settings settings(config);
  detail::Workspace workspace = detail::workspace_with_adapter(settings);
  refuse_overwriting(settings, workspace.folder(), file);
  save_gguf_adapter(workspace.model(), workspace.load_engine()->snapshot(detail::kPolicy), file);
  settings.say("wrote ", file.string());
}
// NOLINTEND(misc-definitions-in-headers)

}  // namespace cohort
