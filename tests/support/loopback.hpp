// An HTTP server on a loopback port of its own.
#pragma once

#include <httplib.h>
#undef _res  // a macro of <resolv.h> that is a name in Eigen

#include <csignal>
#include <string>
#include <thread>
#include <utility>

namespace cohort::test {

class LoopbackServer {
 public:
  explicit LoopbackServer(httplib::Server::Handler handler) {
    std::signal(SIGPIPE, SIG_IGN);
    server_.set_tcp_nodelay(true);
    server_.Get(".*", handler);
    server_.Post(".*", std::move(handler));
    url_ = "http://127.0.0.1:" + std::to_string(server_.bind_to_any_port("127.0.0.1"));
    thread_ = std::thread([this] { server_.listen_after_bind(); });
    while (!server_.is_running()) {
      std::this_thread::yield();
    }
  }

  ~LoopbackServer() { stop(); }

  void stop() {
    if (thread_.joinable()) {
      server_.stop();
      thread_.join();
    }
  }

  const std::string& url() const { return url_; }

 private:
  httplib::Server server_;
  std::string url_;
  std::thread thread_;
};

}  // namespace cohort::test
