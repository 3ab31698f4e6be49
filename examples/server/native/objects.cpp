#include "native/objects.hpp"

#include "cohort/rollout/math_reward.hpp"
#include "cohort/rollout/rewards/countdown_reward.hpp"
#include "cohort/rollout/rewards/text_rewards.hpp"
#include "native/charge.hpp"
#include "native/encoding.hpp"
#include "native/native.hpp"

namespace cohort::server::native {
namespace {

constexpr std::string_view kHandle = "pid:";

class RemoteProcessor : public RemoteObject {
 public:
  explicit RemoteProcessor(const Json& options) : padding_free_(options["padding_free"]) {}

  std::optional<OrderedJson> invoke(const std::string&, const Call& call) override {
    return OrderedJson(collate(input_rows(call), padding_free_));
  }

 private:
  const bool padding_free_;
};

template <class R>
AnyReward checked(const R& reward) {
  reward.check();
  return reward;
}

/// Never `reward_by_name`, whose names can run a command or call an address.
AnyReward read_reward(const Json& options) {
  const std::string name = options["class_type"];
  if (name == "MathReward") {
    return MathReward{options["field"]};
  }
  if (name == "ExactMatchReward") {
    return ExactMatchReward{options["field"], options["ignore_case"]};
  }
  if (name == "FormatReward") {
    return checked(FormatReward{options["tags"].get<std::vector<std::string>>()});
  }
  if (name == "LengthReward") {
    return checked(LengthReward{options["min"], options["max"], options["fade"]});
  }
  if (name == "RepetitionReward") {
    return checked(RepetitionReward{options["words"]});
  }
  return checked(CountdownReward{options.at("partial")});
}

std::string last_reply(const Json& row, const std::string& what) {
  const Json* list = find_field(row, "messages", what);
  const std::vector<Message> messages =
      list == nullptr ? std::vector<Message>() : messages_from_json(*list);
  require(!messages.empty() && messages.back().role == "assistant", what,
          " does not end with an assistant's message; give responses");
  return with_reasoning_inline(messages.back()).content;
}

class RemoteReward : public RemoteObject {
 public:
  explicit RemoteReward(const Json& options) : reward_(read_reward(options)) {}

  std::optional<OrderedJson> invoke(const std::string&, const Call& call) override {
    const Json& rows = call.body["rows"];
    const Json* responses = find_field(call.body, "responses", "the request");
    require(responses == nullptr || responses->size() == rows.size(),
            "there must be one response for each of the ", rows.size(), " rows");
    OrderedJson values = OrderedJson::array();
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const std::string what = concat("row ", i);
      const RewardResult result = reward_(
          rows[i], responses ? (*responses)[i].get<std::string>() : last_reply(rows[i], what));
      require(result.value.has_value(), what, ": ", result.failure);
      values.push_back(result.value.value());
    }
    return values;
  }

 private:
  const AnyReward reward_;
};

struct Kept {
  Charge charge;
  std::string class_name{};
  std::shared_ptr<RemoteObject> object{};

  explicit Kept(const Call& call) : charge(Charge::objects(call)) {}
};

std::string key_of(const std::string& handle) {
  require(handle.starts_with(kHandle), quote(handle), " is not the handle of a remote object");
  return handle.substr(kHandle.size());
}

std::shared_ptr<Kept> find_kept(const Call& call, const std::string& handle) {
  return call.service.sessions.object<Kept>(call.tenant(), key_of(handle), "open remote object");
}

Json create_object(const Call& call) {
  const auto kept = std::make_shared<Kept>(call);
  kept->charge.add(1);
  kept->class_name = call.body["class_type"];
  const Json& type = call.body["processor_type"];
  if (type == "dataset") {
    kept->object = make_dataset(call);
  } else if (type == "dataloader") {
    kept->object = make_loader(call);
  } else if (type == "processor") {
    kept->object = std::make_shared<RemoteProcessor>(call.body);
  } else {
    kept->object = std::make_shared<RemoteReward>(call.body);
  }
  const std::string key = concat(call.session->id, ':', random_id());
  call.session->keep(key, kept);
  return {{"processor_id", concat(kHandle, key)}};
}

/// The names of the functions that each class has.
std::map<std::string, std::vector<std::string>> described_functions() {
  std::map<std::string, std::vector<std::string>> functions;
  const Json& create = body_schema("create_object");
  const Json& invoke = body_schema("call_object");
  for (const Json& type : create["oneOf"]) {
    const Json& own = type["x-kinds"];
    for (const Json& function : invoke["oneOf"]) {
      const Json kinds = function.value("x-kinds", own);
      if (std::find_first_of(kinds.begin(), kinds.end(), own.begin(), own.end()) != kinds.end()) {
        functions[variant_name(create, type)].push_back(variant_name(invoke, function));
      }
    }
  }
  return functions;
}

HttpResponse call_object(const Call& call) {
  static const auto kFunctions = described_functions();
  const std::string handle = call.body["processor_id"];
  const std::string function = call.body["function"];
  const std::shared_ptr<Kept> kept = find_kept(call, handle);
  const std::vector<std::string>& known = kFunctions.at(kept->class_name);
  require(std::ranges::count(known, function) > 0, kept->class_name, " has no ", function,
          "; it has ", join_names(known));
  if (function == "close") {
    call.service.sessions.owner(call.tenant(), key_of(handle))->drop(key_of(handle));
    return json_response({{"result", nullptr}});
  }
  const std::lock_guard lock(kept->object->mutex);
  std::optional<OrderedJson> result = kept->object->invoke(function, call);
  return result ? ordered_response({{"result", std::move(*result)}})
                : detail_response({410, "the pass has ended"});
}

}  // namespace

std::shared_ptr<RemoteObject> find_object(const Call& call, const std::string& handle) {
  return find_kept(call, handle)->object;
}

void add_object_routes(Api& api) {
  api.serve("create_object", create_object);
  api.respond("call_object", call_object);
}

}  // namespace cohort::server::native
