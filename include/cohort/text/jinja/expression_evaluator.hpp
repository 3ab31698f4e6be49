// Gives an expression its value.
#pragma once

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/text/jinja/filters.hpp"
#include "cohort/text/jinja/globals.hpp"
#include "cohort/text/jinja/scopes.hpp"
#include "cohort/text/jinja/syntax.hpp"

namespace cohort::detail::jinja {

class ExpressionEvaluator {
 public:
  /// `line` follows the work, so that an error can name it.
  ExpressionEvaluator(std::string_view date, Limits limits, int& line)
      : budget_(limits), scopes_(budget_), date_(string(date)), line_(line) {}
  ExpressionEvaluator(const ExpressionEvaluator&) = delete;
  ExpressionEvaluator& operator=(const ExpressionEvaluator&) = delete;
  virtual ~ExpressionEvaluator() = default;

 protected:
  /// Counts a step and a level. The line goes back to the outer node's when it is left, but not
  /// when an error passes.
  template <class Work>
  auto at_node(const Node& node, Work work) {
    const int outer = std::exchange(line_, node.line);
    budget_.step();
    if (++depth_ > budget_.limits().depth) {
      fail("the template's calls are nested more than ", budget_.limits().depth, " levels deep");
    }
    auto result = work();
    --depth_;
    line_ = outer;
    return result;
  }

  Value evaluate(const Node& node) {
    return at_node(node, [&] { return value_of(node); });
  }

  // What needs statements to be run.
  virtual Value capture(const Node& body) = 0;
  virtual Value call_macro(const Value& macro, Call& call) = 0;
  virtual Value loop_attribute(const Value& loop, const Value& name) = 0;

  Budget& budget() { return budget_; }
  Scopes& scopes() { return scopes_; }

 private:
  Value value_of(const Node& node) {
    switch (node.form) {
      case Form::variable:
        return variable(node.value);
      case Form::list:
      case Form::tuple:
        return budget_.keep_items(node.form == Form::list ? Kind::list : Kind::tuple,
                                  all_parts(node));
      case Form::dict:
        return dict(all_parts(node));
      case Form::attribute:
      case Form::item:
        return look_up(node);
      case Form::slice:
        return sliced(all_parts(node));
      case Form::call:
      case Form::filter:
      case Form::test:
        return call(node);
      case Form::negation:
        return boolean(!is_true(evaluate(node.parts[0])));
      case Form::both:
      case Form::either:
      case Form::arithmetic:
        return binary(node);
      case Form::comparisons:
        return boolean(holds(node));
      case Form::choice:
        return evaluate(node.parts[is_true(evaluate(node.parts[0])) ? 1 : 2]);
      case Form::capture:
        return capture(node.parts[0]);
      default:
        return node.value;
    }
  }

  std::vector<Value> all_parts(const Node& node) {
    std::vector<Value> values;
    for (const Node& part : node.parts) {
      values.push_back(evaluate(part));
    }
    return values;
  }

  Value variable(const Value& name) {
    if (const Value* found = scopes_.find(name.bytes())) {
      return *found;
    }
    const bool is_global = find_builtin(kGlobals, name.bytes()) != nullptr;
    return {.kind = is_global ? Kind::function : Kind::undefined, .contents = name.contents};
  }

  Value dict(const std::vector<Value>& parts) {
    Contents members;
    for (std::size_t i = 0; i < parts.size(); i += 2) {
      set_member(budget_, members, parts[i], parts[i + 1]);
    }
    return budget_.keep(Kind::dict, std::move(members));
  }

  Value sliced(const std::vector<Value>& parts) {
    return slice(budget_, parts[0], parts[1], parts[2], parts[3]);
  }

  Value look_up(const Node& node) {
    const Value object = evaluate(node.parts[0]);
    const Value key = node.form == Form::item ? evaluate(node.parts[1]) : node.value;
    if (object.is(Kind::loop) && key.is(Kind::string)) {
      return loop_attribute(object, key);
    }
    return node.form == Form::item ? get_item(budget_, object, key)
                                   : get_attribute(budget_, object, key);
  }

  Value binary(const Node& node) {
    Value left = evaluate(node.parts[0]);
    if (node.form != Form::arithmetic) {
      return is_true(left) == (node.form == Form::both) ? evaluate(node.parts[1]) : left;
    }
    const Value right = evaluate(node.parts[1]);
    return calculate(budget_, node.name(), std::move(left), right);
  }

  bool holds(const Node& chain) {
    Value left = evaluate(chain.parts[0]);
    for (std::size_t i = 1; i < chain.parts.size(); ++i) {
      Value right = evaluate(chain.parts[i].parts[0]);
      if (!compare(budget_, chain.parts[i].name(), left, right)) {
        return false;
      }
      left = std::move(right);
    }
    return true;
  }

  void add_argument(Call& call, const Node& node) {
    if (node.form != Form::named && node.form != Form::spread) {
      call.given.push_back(evaluate(node));
      return;
    }
    const Value value = evaluate(node.parts[0]);
    if (node.form == Form::spread) {
      const std::vector<Value> items = items_of(budget_, value);
      call.given.insert(call.given.end(), items.begin(), items.end());
    } else if (!node.name().empty()) {
      set_member(budget_, call.named, node.value, value);
    } else {
      for (const Value& pair : pairs_of(budget_, value)) {
        as_text(pair.items()[0]);
        set_member(budget_, call.named, pair.items()[0], pair.items()[1]);
      }
    }
  }

  Value call(const Node& node) {
    Call call{budget_, evaluate(node.parts[0])};
    for (std::size_t i = 1; i < node.parts.size(); ++i) {
      add_argument(call, node.parts[i]);
    }
    if (node.form == Form::call) {
      const Value function = call.self;
      return function.is(Kind::macro) ? call_macro(function, call) : call_function(function, call);
    }
    return node.form == Form::filter ? apply_filter(node.name(), call)
                                     : boolean(passes_test(node.name(), call));
  }

  Value call_function(const Value& function, Call& call) {
    require_kind(function.is(Kind::function), function, "a function");
    if (!function.items().empty()) {
      call.self = function.items()[0];
      return call_builtin(methods_of(call.self), "method", function.bytes(), call);
    }
    call.self = date_;
    const Value result = call_builtin(kGlobals, "function", function.bytes(), call);
    return function.bytes() == "namespace" ? namespace_of(result) : result;
  }

  // A namespace can come to hold itself, or a chain of others. So values only point to it.
  Value namespace_of(const Value& dict) {
    namespaces_.push_back(dict.contents);
    dict.contents->depth = 0;
    return {.kind = Kind::space, .contents = {std::shared_ptr<Contents>(), dict.contents.get()}};
  }

  Budget budget_;
  Scopes scopes_;
  Value date_;
  std::vector<std::shared_ptr<Contents>> namespaces_;
  int& line_;
  int depth_ = 0;
};

}  // namespace cohort::detail::jinja
