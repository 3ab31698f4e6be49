// The Engine across ranks. Every rank holds every adapter, and rank 0 alone touches their files.
#include <set>

#include "engine/engine.hpp"
#include "ranks/everywhere.hpp"
#include "ranks/replica.hpp"
#include "ranks/sampling.hpp"

namespace cohort::server {
namespace {

struct DealtLine {
  int replica = 0;
  AdapterId adapter = kNoAdapter;
  Datum datum{};
};

/// One rank's engine, and its part in the calls that replicas divide between them.
class Member {
 public:
  Member(const std::string& backend, const EngineOptions& options, bool with_tokenizer)
      : options_(ranks::for_this_rank(options, options.tensor_parallel, with_tokenizer)),
        engine_(make_local_engine(backend, options_)) {}

  operator Engine&() const { return *engine_; }

  std::vector<float> forward(const std::vector<DealtLine>& dealt, bool for_backward) {
    std::vector<Line> lines;
    trained_.clear();
    for (const DealtLine& line : dealt) {
      if (line.replica == replica()) {
        lines.push_back({line.adapter, &line.datum});
      }
      if (line.adapter != kNoAdapter) {
        trained_.insert(line.adapter);
      }
    }
    has_pass_ = !lines.empty();
    const std::vector<float> logprobs =
        has_pass_ ? engine_->forward(lines, for_backward) : std::vector<float>();
    return speaks() ? logprobs : std::vector<float>();
  }

  void backward(const std::vector<std::vector<float>>& slopes) {
    for (const AdapterId id : trained_) {
      if (unsummed_.insert(id).second && replica() > 0) {
        engine_->clear_gradient(id);  // all hold what came before, and it must count once
      }
    }
    if (has_pass_) {
      engine_->backward(slopes[replica()]);
    }
  }

  /// Replicas keep their own parts of a gradient, over any number of passes, until it is used.
  void settle(AdapterId id) {
    if (unsummed_.erase(id) > 0) {
      engine_->sum_gradient(id);
    }
  }

  ranks::StepReport step(ranks::News news) {
    ranks::StepReport report = outpost_.step(
        *engine_, replica(), std::move(news),
        [&](Request<> request, AdapterId id) { return engine_->submit(std::move(request), id); });
    outpost_.report_progress(engine_->under_way(), report);
    return speaks() ? report : ranks::StepReport();
  }

 private:
  int replica() const { return options_.grid.replicas.rank(); }
  bool speaks() const { return options_.grid.tensor.rank() == 0; }  // for its replica

  EngineOptions options_;
  std::unique_ptr<Engine> engine_;
  ranks::Outpost outpost_;
  std::set<AdapterId> trained_;  // in the last pass, on any replica
  std::set<AdapterId> unsummed_;
  bool has_pass_ = false;
};

class EngineAcrossRanks final : public Engine {
 public:
  EngineAcrossRanks(const std::string& backend, const EngineOptions& options)
      : options_(options),
        replicas_(static_cast<int>(ranks::job_size() / options.tensor_parallel)),
        members_(backend, options, options.sampler.token_bytes != nullptr),
        dispatcher_(replicas_) {}

  std::string description() const override {
    return ranks::describe(own().description(), options_.tensor_parallel);
  }

  void make_adapter(AdapterId id, const LoraConfig& config) override {
    settled<&Engine::make_adapter>(id, config);
  }

  void copy_adapter(AdapterId from, AdapterId to) override {
    members_.call<&Engine::copy_adapter>(from, to);
  }

  void drop_adapter(AdapterId id) override { settled<&Engine::drop_adapter>(id); }

  void save_adapter(AdapterId id, const std::filesystem::path& folder, With with) override {
    own().save_adapter(id, folder, with);
  }

  void load_adapter(AdapterId id, const std::filesystem::path& folder, With with) override {
    members_.call<&Member::settle>(id);
    own().load_adapter(id, folder, with);
    restore(id, state(id));
  }

  ranks::AdapterState state(AdapterId id) override { return own().state(id); }

  void restore(AdapterId id, const ranks::AdapterState& state) override {
    settled<&Engine::restore>(id, state);
  }

  std::vector<float> forward(const std::vector<Line>& lines, bool for_backward) override {
    const std::vector<DealtLine> dealt = deal(lines);
    const auto parts = members_.call<&Member::forward>(dealt, for_backward);
    std::vector<float> logprobs;
    std::vector<Index> taken(replicas_);
    cells_.clear();
    for (const DealtLine& line : dealt) {
      const Index cells = line.datum.cells();
      const auto first =
          parts[line.replica * options_.tensor_parallel].begin() + taken[line.replica];
      logprobs.insert(logprobs.end(), first, first + cells);
      taken[line.replica] += cells;
      cells_.insert(cells_.end(), cells, line.replica);
    }
    return logprobs;
  }

  void backward(const std::vector<float>& slopes) override {
    require(slopes.size() == cells_.size(), "backward: there are ", slopes.size(), " slopes for ",
            cells_.size(), " log-probs");
    std::vector<std::vector<float>> parts(replicas_);
    for (std::size_t i = 0; i < slopes.size(); ++i) {
      parts[cells_[i]].push_back(slopes[i]);
    }
    members_.call<&Member::backward>(parts);
  }

  void begin_gradient(AdapterId id) override { settled<&Engine::begin_gradient>(id); }
  void end_gradient(AdapterId id, bool keep) override { settled<&Engine::end_gradient>(id, keep); }
  void sum_gradient(AdapterId id) override { members_.call<&Member::settle>(id); }
  double gradient_norm(AdapterId id) override { return settled<&Engine::gradient_norm>(id); }
  void clear_gradient(AdapterId id) override { settled<&Engine::clear_gradient>(id); }

  void scale_gradient(AdapterId id, double factor) override {
    settled<&Engine::scale_gradient>(id, factor);
  }

  OptimizerStep optimize(AdapterId id, const AdamWOptions& options) override {
    return settled<&Engine::optimize>(id, options);
  }

  Index submit(Request<> request, AdapterId id) override {
    own().cancel(own().submit(request, id));  // the sampler's own checks
    return dispatcher_.submit(std::move(request), id);
  }

  std::vector<Completion> step() override {
    return dispatcher_.step(
        [&](const ranks::News& news) { return members_.call<&Member::step>(news); });
  }

  void cancel(Index ticket) override { dispatcher_.cancel(ticket); }
  std::vector<const Completion*> under_way() const override { return dispatcher_.under_way(); }

 private:
  Engine& own() const { return members_.own(); }

  template <auto Method, class... A>
  typename ranks::Signature<decltype(Method)>::Result settled(AdapterId id, const A&... arguments) {
    members_.call<&Member::settle>(id);
    return members_.call<Method>(id, arguments...)[0];
  }

  // Where a line goes depends on its own adapter's lines alone, so the order of that adapter's sums
  // depends on no other tenant. Their first tokens choose the first replica, to spread short jobs.
  std::vector<DealtLine> deal(const std::vector<Line>& lines) const {
    std::vector<DealtLine> dealt;
    while (dealt.size() < lines.size()) {
      const Line& first = lines[dealt.size()];
      std::vector<View<const Token>> sequences;
      for (std::size_t i = dealt.size(); i < lines.size() && lines[i].adapter == first.adapter;
           ++i) {
        sequences.push_back(view(lines[i].datum->tokens));
      }
      RandomStream hash;
      for (const Token token : first.datum->tokens) {
        hash = hash.fork(token);
      }
      const auto start = static_cast<int>(hash.below(replicas_, 0));
      for (const int piece : ranks::cut_evenly(sequences, replicas_)) {
        dealt.push_back({(start + piece) % replicas_, first.adapter, *lines[dealt.size()].datum});
      }
    }
    return dealt;
  }

  EngineOptions options_;
  int replicas_;
  ranks::Everywhere<Member> members_;
  ranks::Dispatcher dispatcher_;
  std::vector<int> cells_;  // the replica of each log-prob of the last pass
};

}  // namespace

std::unique_ptr<Engine> make_engine(const std::string& backend, const EngineOptions& options) {
  if (ranks::job_size() == 1) {
    return make_local_engine(backend, options);
  }
  return std::make_unique<EngineAcrossRanks>(backend, options);
}

}  // namespace cohort::server
