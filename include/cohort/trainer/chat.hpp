// A conversation with a model and its adapter. Include cohort.hpp.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "cohort/trainer/options.hpp"

namespace cohort {
namespace detail {

class ChatState;

}  // namespace detail

struct ChatReply {
  Message message{};  ///< with its thinking apart
  StopReason stop_reason = StopReason::stop;
};

/// It takes the config's model, adapter, template, `system` and sampling. The KV cache holds the
/// conversation, so a turn computes only what is new.
class Chat {
 public:
  /// Loads the model.
  explicit Chat(const RunConfig& config);

  /// Answers the user's next message. `on_news` gets the new thinking and text as they are written.
  /// If the config's `stop` says yes, the reply ends there, as if for its length. After an error,
  /// such as a full context, the conversation is as it was.
  ChatReply reply(std::string_view text, const std::function<void(const Message&)>& on_news = {});

  /// Forgets all but the system message.
  void clear();

 private:
  std::shared_ptr<detail::ChatState> state_;
};

}  // namespace cohort
