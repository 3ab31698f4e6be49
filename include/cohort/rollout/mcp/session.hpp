// One session of the Model Context Protocol: its handshake, and JSON-RPC over any transport.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "cohort/core/ascii.hpp"
#include "cohort/core/config.hpp"
#include "cohort/rollout/services/service.hpp"
#include "cohort/text/json.hpp"

namespace cohort::detail {

/// What a server may send between a request and the end of its answer.
inline constexpr Index kLongestMcpAnswer = Index{1} << 24;

/// The server no longer knows the session, and did not carry out the request.
class McpSessionLost : public Error {
 public:
  using Error::Error;
};

/// Carries the messages of one session, and ends that when it is destroyed.
class McpTransport {
 public:
  /// Takes a message from the server, and returns whether it is the awaited one. It may `post`.
  using Listener = std::function<bool(const std::string& message)>;

  virtual ~McpTransport() = default;

  /// Sends a message that has no answer.
  virtual void post(const std::string& line) = 0;
  /// Sends a request, and returns once `listen` has its answer.
  virtual void exchange(const std::string& line, const Listener& listen) = 0;
  /// Is told the protocol's version, once that is agreed.
  virtual void agree(const std::string& /*version*/) {}
};

/// It connects at the first request. A request is {"method": …, "params": …}, and the answer is the
/// server's whole message, with a `result` or an `error`.
class McpSession : public Connection {
 public:
  using Connect = std::function<std::unique_ptr<McpTransport>()>;

  /// With `renews`, a session that the server has forgotten is replaced, and its state lost.
  McpSession(Connect connect, bool renews) : connect_(std::move(connect)), renews_(renews) {}

  std::string ask(const std::string& line) override {
    if (transport_) {
      try {
        return request(Json::parse(line));
      } catch (const McpSessionLost&) {
        if (!renews_) {
          throw;
        }
      }
    }
    initialize();
    return request(Json::parse(line));
  }

 private:
  // From the next version on, a server may cut an answer's stream and wait to be polled.
  static constexpr const char* kOffered = "2025-06-18";
  static constexpr std::array<std::string_view, 4> kKnown{"2024-11-05", "2025-03-26", kOffered,
                                                          "2025-11-25"};

  static std::string line_of(Json message) {
    message["jsonrpc"] = "2.0";
    return message.dump(-1, ' ', true) + '\n';
  }

  void initialize() {
    transport_ = connect_();
    const Json client{{"name", "cohort"},
                      {"version", concat(COHORT_VERSION_MAJOR, '.', COHORT_VERSION_MINOR, '.',
                                         COHORT_VERSION_PATCH)}};
    const Json offer{
        {"protocolVersion", kOffered}, {"capabilities", Json::object()}, {"clientInfo", client}};
    const Json answer = Json::parse(request({{"method", "initialize"}, {"params", offer}}));
    if (const Json* error = find_field(answer, "error", "")) {
      fail("refused to start a session: ", field<std::string>(*error, "message", "gave an error"));
    }
    const std::string what = "answered 'initialize'";
    const auto version =
        field<std::string>(field<Json>(answer, "result", what), "protocolVersion", what);
    require(std::ranges::count(kKnown, version) > 0, "speaks version ", excerpt(version),
            " of the protocol; the known ones are ", join_names(kKnown));
    transport_->agree(version);
    transport_->post(line_of({{"method", "notifications/initialized"}}));
  }

  std::string request(Json message) {
    message["id"] = ++last_id_;
    std::string answer;
    transport_->exchange(line_of(std::move(message)), [&](const std::string& text) {
      if (!is_answer(text)) {
        return false;
      }
      answer = text;
      return true;
    });
    return answer;
  }

  // Ids pair answers with requests, so a stray line, such as a server's print(), does no harm.
  bool is_answer(const std::string& text) {
    if (!trim_blanks(text).starts_with('{') || text.find("\"jsonrpc\"") == text.npos) {
      return false;
    }
    const Json message = parse_json(text, "sent a message");
    const Json id = message.value("id", Json());
    if (!message.contains("method")) {  // an error has no id if the request could not be read
      return id == last_id_ || (id.is_null() && message.contains("error"));
    }
    if (!id.is_null()) {
      constexpr int kNoSuchMethod = -32601;
      const Json refusal{{"code", kNoSuchMethod}, {"message", "cohort only calls tools"}};
      transport_->post(line_of(message.at("method") == "ping"
                                   ? Json{{"id", id}, {"result", Json::object()}}
                                   : Json{{"id", id}, {"error", refusal}}));
    }
    return false;
  }

  Connect connect_;
  bool renews_;
  std::unique_ptr<McpTransport> transport_;
  Index last_id_ = 0;
};

}  // namespace cohort::detail
