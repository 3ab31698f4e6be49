// Runs a template's statements.
#pragma once

#include <cstdint>
#include <deque>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/text/jinja/expression_evaluator.hpp"

namespace cohort::detail::jinja {

class Evaluator final : public ExpressionEvaluator {
 public:
  using ExpressionEvaluator::ExpressionEvaluator;

  /// Of two `variables` with one name, the later counts.
  Text render(const Node& root, const Contents& variables) && {
    for (std::size_t i = 0; i < variables.items.size(); ++i) {
      scopes().set(variables.items[i].bytes(), variables.values[i]);
    }
    run(root);
    return std::move(out_);
  }

 private:
  enum class Flow : std::uint8_t { on, stop, skip };

  struct Macro {
    const Node* node;
    Scopes::Place place;
  };

  // A loop's condition sees what its body has done, so it is tried only when an item is needed.
  struct Loop {
    const Node* node;
    Scopes::Place place;
    std::vector<Value> items;  // The first `chosen` have passed, and those from `tried` may yet.
    std::size_t chosen = 0;
    std::size_t tried = 0;
    std::size_t at = 0;
  };

  Flow run(const Node& node) {
    return at_node(node, [&] { return perform(node); });
  }

  Flow perform(const Node& node) {
    switch (node.form) {
      case Form::body:
        for (const Node& part : node.parts) {
          if (const Flow flow = run(part); flow != Flow::on) {
            return flow;
          }
        }
        return Flow::on;
      case Form::branches:
        for (std::size_t i = 0; i < node.parts.size(); i += 2) {
          if (is_true(evaluate(node.parts[i]))) {
            return run(node.parts[i + 1]);
          }
        }
        return Flow::on;
      case Form::scope:
        return run_in_scope(node.parts[0]);
      case Form::loop:
        return run_loop(node);
      case Form::stop:
        return Flow::stop;
      case Form::skip:
        return Flow::skip;
      case Form::assignment:
        assign(node.parts[0], evaluate(node.parts[1]));
        return Flow::on;
      case Form::macro:
        budget().spend(sizeof(Macro), 2);
        scopes().set(node.name(), {.kind = Kind::macro, .whole = std::ssize(macros_)});
        macros_.push_back({&node, scopes().here()});
        return Flow::on;
      default:
        add_printed(budget(), out_, evaluate(node));
        return Flow::on;
    }
  }

  Flow run_in_scope(const Node& body) {
    const Scopes::Inner scope(scopes());
    return run(body);
  }

  void assign(const Node& target, Value value) {
    if (target.form == Form::variable) {
      scopes().set(target.name(), std::move(value));
    } else if (target.form == Form::attribute) {
      const Value space = evaluate(target.parts[0]);
      require_kind(space.is(Kind::space), space, "a namespace to assign to");
      set_member(budget(), *space.contents, target.value, std::move(value));
    } else {
      const std::vector<Value> items = items_of(budget(), value);
      require(items.size() == target.parts.size(), "cannot unpack ", items.size(), " values into ",
              target.parts.size(), " names");
      for (std::size_t i = 0; i < items.size(); ++i) {
        assign(target.parts[i], items[i]);
      }
    }
  }

  bool has_item(Loop& loop, std::size_t index) {
    while (loop.chosen <= index && loop.tried < loop.items.size()) {
      const Value item = loop.items[loop.tried++];
      const Scopes::Inner scope(scopes(), loop.place);
      assign(loop.node->parts[0], item);
      if (is_true(evaluate(loop.node->parts[2]))) {
        loop.items[loop.chosen++] = item;
      }
    }
    return index < loop.chosen;
  }

  Flow run_loop(const Node& node) {
    std::vector<Value> items = items_of(budget(), evaluate(node.parts[1]));
    budget().spend(sizeof(Loop));
    const Value self{.kind = Kind::loop, .whole = std::ssize(loops_)};
    Loop& loop = loops_.emplace_back(Loop{&node, scopes().here(), std::move(items)});
    if (node.parts[2].form == Form::literal && is_true(node.parts[2].value)) {
      loop.chosen = loop.tried = loop.items.size();
    }
    bool completed = false;  // Jinja runs `else` unless a pass has reached the end of the body.
    Flow flow = Flow::on;
    for (std::size_t i = 0; flow != Flow::stop && has_item(loop, i); ++i) {
      const Scopes::Inner scope(scopes());
      loop.at = i;
      assign(node.parts[0], loop.items[i]);
      scopes().set("loop", self);
      flow = run(node.parts[3]);
      completed = completed || flow == Flow::on;
    }
    return completed ? Flow::on : run_in_scope(node.parts[4]);
  }

  Value loop_attribute(const Value& self, const Value& key) override {
    Loop& loop = loops_[self.whole];
    const std::string_view name = key.bytes();
    const auto at = static_cast<std::int64_t>(loop.at);
    if (name == "index0" || name == "index") {
      return integer(name == "index" ? at + 1 : at);
    }
    if (name == "first" || name == "last") {
      return boolean(name == "first" ? at == 0 : !has_item(loop, loop.at + 1));
    }
    if (name == "previtem" && at > 0) {
      return loop.items[loop.at - 1];
    }
    if (name == "nextitem" && has_item(loop, loop.at + 1)) {
      return loop.items[loop.at + 1];
    }
    if (name == "length" || name == "revindex" || name == "revindex0") {
      has_item(loop, kNowhere);
      const auto length = static_cast<std::int64_t>(loop.chosen);
      return integer(name == "length" ? length : length - at - (name == "revindex" ? 0 : 1));
    }
    require(!name.starts_with("depth"), "loop.depth is not supported");
    return missing(key);
  }

  Value capture(const Node& body) override {
    Text outer = std::exchange(out_, {});
    run_in_scope(body);
    return budget().keep(std::exchange(out_, std::move(outer)));
  }

  Value call_macro(const Value& self, Call& call) override {
    const auto [node, place] = macros_[self.whole];
    const Scopes::Inner scope(scopes(), place);
    const std::size_t count = node->parts.size() - 1;
    budget().step(count * (1 + call.named.items.size()));
    std::size_t used = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const Node& parameter = node->parts[i];
      const Value* given = i < call.given.size() ? &call.given[i] : call.find(parameter.name());
      used += given != nullptr ? 1 : 0;
      scopes().set(parameter.name(), given != nullptr          ? *given
                                     : parameter.parts.empty() ? missing(parameter.value)
                                                               : evaluate(parameter.parts[0]));
    }
    require(used == call.given.size() + call.named.items.size(), "the macro '", node->name(),
            "' has an argument that it does not take");
    return evaluate(node->parts.back());
  }

  Text out_;
  std::vector<Macro> macros_;
  std::deque<Loop> loops_;
};

}  // namespace cohort::detail::jinja
