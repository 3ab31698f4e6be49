#include "service/base_model.hpp"

#include "backends/backends.hpp"
#include "cohort/io/peft.hpp"
#include "cohort/sample/check.hpp"

namespace cohort::server {
namespace {

constexpr Index kMostAlternatives = 256;

// An adapter's own template wins over the configuration's.
ModelText load_text(const ModelPlan& plan, EndOfTurn end_of_turn,
                    const std::filesystem::path& adapter = {}) {
  if (ModelText own(plan.folder, {.adapter = adapter}); own.adapter_has_template()) {
    own.renderer();
    return own;
  }
  require(plan.renderer.empty() || ModelText(plan.folder).has_tokenizer(), plan.names[0],
          " has a renderer, but no tokenizer.json");
  ModelText text(plan.folder, {plan.renderer, adapter, end_of_turn});
  if (text.has_tokenizer()) {
    text.tokenizer();
    try {
      text.renderer();
    } catch (const InputError&) {  // token ids and plain text need none
      return text;
    }
  }
  return text;
}

bool replaces_end_of_turn(const ModelText& text) {
  const std::optional<ChatRenderer>& chat = text.renderer_in_use();
  return chat && chat->replaces_end_of_turn();
}

Scratch write_files(ModelText& text, const State& state) {
  return state.make_scratch([&](const auto& folder) { text.save_with_adapter(folder); });
}

bool has_same_file(const std::filesystem::path& one, const std::filesystem::path& other) {
  return std::filesystem::exists(one) && std::filesystem::exists(other) &&
         (std::filesystem::equivalent(one, other) || read_file(one) == read_file(other));
}

EngineOptions engine_options(const ModelPlan& plan, const Config& config,
                             const std::optional<Tokenizer>& tokenizer,
                             std::function<void()> between_blocks) {
  EngineOptions options{.config = plan.config,
                        .folder = plan.folder,
                        .threads = static_cast<int>(config.threads),
                        .sampler = plan.sampler,
                        .tensor_parallel = config.tensor_parallel,
                        .budgeted = true,
                        .activation_bytes = plan.activation_bytes,
                        .between_blocks = std::move(between_blocks)};
  if (tokenizer) {
    options.sampler.token_bytes = [&tokenizer](Token token) { return tokenizer->bytes(token); };
  }
  return options;
}

void check_datum(const ModelConfig& model, const std::string& what, const Datum& datum) {
  check_sequence(model, what, view(datum.tokens));
  const Index length = std::ssize(datum.tokens);
  require(datum.prompt_length >= 1 && datum.prompt_length <= length, what, ": the prompt has ",
          datum.prompt_length, " of ", length, " tokens");
  require(
      datum.columns >= 1 && (datum.targets.empty() ||
                             datum.cells() == (length - datum.prompt_length + 1) * datum.columns),
      what, ": the targets do not match the tokens");
  for (const Token target : datum.targets) {
    require(target >= -1 && target < model.vocabulary, what, ": target id ", target,
            " is out of range; the model's ids are 0 to ", model.vocabulary - 1);
  }
  check_temperature(what, datum.temperature);
}

void check_pass(const ModelConfig& model, const Tenant& tenant, const PassJob& job) {
  require(!job.data.empty(), "there is no data");
  require(!job.backward || !job.base, "the base model is frozen, and has no backward pass");
  Index tokens = 0;
  Index cells = 0;
  for (Index i = 0; i < std::ssize(job.data); ++i) {
    check_datum(model, concat("datum ", i), job.data[i]);
    tokens += std::ssize(job.data[i].tokens);
    cells += job.data[i].cells();
  }
  tenant.check_tokens(tokens);
  check_cells(cells);
}

void check_sampling(const ModelConfig& model, const Tenant& tenant, const Request<>& request) {
  tenant.check_samples(request.samples);
  check_request(model, request);
  const PromptScoring& scoring = request.prompt_scoring ? *request.prompt_scoring : PromptScoring();
  const Index most = std::max({request.options.top_logprobs, scoring.top, scoring.draws});
  require(most <= kMostAlternatives, most,
          " tokens are asked for at each position, but the limit is ", kMostAlternatives);
  const auto& stops = request.options.stop_strings;
  require(stops.size() + request.options.stop_tokens.size() <= 1024 &&
              std::ranges::all_of(stops, [](const auto& stop) { return stop.size() <= 1024; }),
          "there may be at most 1024 stops, of 1024 bytes each");
  const Index prompt = std::ssize(request.prompt);
  const Index drawn =
      request.samples * std::min(request.options.max_tokens, model.context - prompt);
  tenant.check_tokens(prompt + drawn);
  check_cells(drawn * (1 + request.options.top_logprobs) + prompt * (scoring.top + scoring.draws));
}

}  // namespace

BaseModel::BaseModel(ModelPlan plan, const Config& config, const State& state, Metrics& metrics)
    : plan_(std::move(plan)),
      metrics_(metrics),
      label_(Metrics::label("model", plan_.names[0])),
      tuned_text_(load_text(plan_, EndOfTurn::known)),
      tokenizer_(tuned_text_.has_tokenizer() ? std::optional(tuned_text_.tokenizer())
                                             : std::nullopt),
      text_(replaces_end_of_turn(tuned_text_) ? load_text(plan_, EndOfTurn::as_template)
                                              : tuned_text_),
      tuned_files_(write_files(tuned_text_, state)),
      engine_(examples::engine_by_name(config.backend)(
          engine_options(plan_, config, tokenizer_, [this] { between_blocks(); }))),
      description_(engine_->description()),
      pool_(*engine_, plan_.config, state, plan_.adapter_bytes),
      training_(*engine_, pool_, plan_.batching, plan_.passes),
      sampling_(*engine_, pool_, plan_.batching),
      thread_([this] { work(); }) {}

BaseModel::~BaseModel() {
  post([this] { closing_ = true; });
  thread_.join();
}

const Tokenizer& BaseModel::tokenizer() const {
  require(tokenizer_.has_value(), "this needs a tokenizer, but ", plan_.names[0],
          " has no tokenizer.json");
  return *tokenizer_;
}

ModelText BaseModel::text_of(const std::filesystem::path& checkpoint) const {
  if (!std::filesystem::exists(checkpoint / kTemplateFile)) {
    return text_;
  }
  const auto is_current = [&](const std::string& name) {
    return has_same_file(checkpoint / name, tuned_files_->path() / name);
  };
  if (is_current(kTemplateFile) &&
      std::ranges::all_of(list_files(tuned_files_->path()), is_current)) {
    return tuned_text_;
  }
  ModelText text(plan_.folder, {.adapter = checkpoint});  // the configuration has changed since
  text.renderer();
  return text;
}

const ChatRenderer& BaseModel::chat(const ModelText& text) const {
  const std::optional<ChatRenderer>& renderer = text.renderer_in_use();
  if (!renderer) {
    if (tokenizer_ && has_chat_template(plan_.folder)) {
      ModelText(text).renderer();  // which says what is wrong with it
    }
    fail("messages need a chat template, but ", plan_.names[0],
         " has none; in the server's configuration, set its renderer to a template's file, or to "
         "one of ",
         join_names(renderer_names()));
  }
  return *renderer;
}

std::shared_ptr<Weights> BaseModel::make_weights(const Tenant& tenant, const LoraConfig& lora,
                                                 bool trains, Scratch files) {
  require(lora.rank >= 1 && lora.rank <= tenant.limits.rank, "the LoRA rank is ", lora.rank,
          "; it must be 1 to ", tenant.limits.rank);
  const auto give_back = [this](Weights* weights) {
    post([this, weights] { pool_.remove(*std::unique_ptr<Weights>(weights)); });
  };
  return {new Weights{.tenant = tenant, .lora = lora, .trains = trains, .files = std::move(files)},
          give_back};
}

std::shared_ptr<Weights> BaseModel::load_weights(const Tenant& tenant,
                                                 const std::filesystem::path& folder) {
  std::shared_ptr<Weights> weights =
      make_weights(tenant, read_adapter_config(plan_.config, folder), false);
  ModelText& text = weights->text.emplace(load_text(plan_, EndOfTurn::as_template, folder));
  if (text.has_tokenizer()) {
    weights->tokenizer = text.tokenizer();
  }
  const auto load = std::make_shared<std::packaged_task<void()>>(
      [&] { pool_.add(*weights, [&](AdapterId id) { engine_->load_adapter(id, folder, {}); }); });
  std::future<void> loaded = load->get_future();
  post([load] { (*load)(); });
  loaded.get();
  return weights;
}

void BaseModel::train(TrainingJob job) {
  if (!job.task) {
    check_pass(plan_.config, job.session->tenant, job.pass);
  }
  post([this, job = std::move(job)]() mutable { training_.push(std::move(job)); });
}

void BaseModel::sample(SampleJob job) {
  check_sampling(plan_.config, *job.tenant, job.request);
  if (!job.request.options.stop_strings.empty()) {
    tokenizer();
  }
  post([this, job = std::move(job)]() mutable { sampling_.push(std::move(job)); });
}

bool BaseModel::idle() {
  const std::lock_guard lock(mutex_);
  return !busy_ && inbox_.empty();
}

void BaseModel::post(std::function<void()> message) {
  const std::lock_guard lock(mutex_);
  inbox_.push_back(std::move(message));
  woken_.notify_one();
}

// Returns false once the model is closing and nothing is left.
bool BaseModel::wait_for_work(bool pause) {
  std::unique_lock lock(mutex_);
  const auto has_mail = [&] { return !inbox_.empty(); };
  busy_ = training_.size() + sampling_.size() > 0;
  if (!busy_ && !has_mail() && closing_) {
    return false;
  }
  if (!busy_) {
    woken_.wait(lock, has_mail);
  } else if (pause) {  // what is queued waits for a rate limit
    woken_.wait_for(lock, Seconds(0.01), has_mail);
  }
  busy_ = true;
  return true;
}

void BaseModel::read_inbox() {
  std::vector<std::function<void()>> messages;
  {
    const std::lock_guard lock(mutex_);
    messages.swap(inbox_);
  }
  for (const auto& message : messages) {
    message();
  }
}

// This and the next return whether there was any.
bool BaseModel::run_training() {
  read_inbox();
  const bool ran_tasks = training_.run_tasks();
  const TrainingQueue::Done done = training_.run_pass();
  metrics_.add("cohort_training_tokens_total", label_, static_cast<double>(done.tokens));
  metrics_.add("cohort_passes_total", label_, done.jobs > 0 ? 1 : 0);
  metrics_.add("cohort_shared_passes_total", label_, done.jobs > 1 ? 1 : 0);
  const bool ran = ran_tasks || done.jobs > 0;
  if (ran) {
    let_sampling_catch_up(lap());
  }
  return ran;
}

bool BaseModel::run_sampling() {
  read_inbox();
  const Index sequences = sampling_.step();
  metrics_.add("cohort_sampling_tokens_total", label_, static_cast<double>(sequences));
  return sequences > 0;
}

double BaseModel::lap() {
  const double start = std::exchange(lap_start_, steady_time());
  return lap_start_ - start;
}

// Training and sampling get equal time while both have work.
void BaseModel::let_sampling_catch_up(double seconds) {
  for (sampling_credit_ += seconds; sampling_credit_ > 0;) {
    const bool ran = run_sampling();
    const double taken = lap();
    sampling_credit_ = ran ? sampling_credit_ - taken : 0;
  }
}

// So do a pass, and the shorter training that comes between its blocks.
void BaseModel::between_blocks() {
  const double block = lap();
  let_sampling_catch_up(block);
  double credit = std::min(std::exchange(others_credit_, 0), 0.0) + block;
  for (bool ran = true; ran && credit > 0;) {
    const double start = steady_time();
    ran = run_training();
    credit -= steady_time() - start;
  }
  others_credit_ = credit;
}

void BaseModel::work() {
  for (bool worked = true; wait_for_work(!worked);) {
    lap();
    worked = run_training() || run_sampling();
    metrics_.set("cohort_queued_jobs", label_,
                 static_cast<double>(training_.size() + sampling_.size()));
    metrics_.set("cohort_adapters", label_, static_cast<double>(pool_.count()));
    metrics_.set("cohort_adapter_bytes", label_, static_cast<double>(pool_.bytes()));
  }
}

}  // namespace cohort::server
