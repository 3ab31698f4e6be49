// How much more memory this process can take before the system must swap or end something.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "cohort/core/config.hpp"

namespace cohort::detail {

/// The number after `key` on a line of a file; or with no key, the number that the file holds.
inline std::optional<Index> number_in(const std::filesystem::path& file,
                                      std::string_view key = "") {
  std::ifstream in(file);
  for (std::string word; !key.empty() && in >> word && word != key;) {
  }
  Index value = 0;
  return in >> value ? std::optional(value) : std::nullopt;
}

/// What a control group's limit leaves, in either version. The system can drop cached files.
inline Index room_in_group(const std::filesystem::path& group) {
  const auto room = [&](const char* limit, const char* used, const char* cached) {
    const std::optional<Index> most = number_in(group / limit);
    const Index held =
        number_in(group / used).value_or(0) - number_in(group / "memory.stat", cached).value_or(0);
    return most ? *most - std::max<Index>(held, 0) : std::numeric_limits<Index>::max();
  };
  return std::min(room("memory.max", "memory.current", "inactive_file"),
                  room("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"));
}

/// In bytes, within the limits of a container or of a scheduler's job. A system that does not say,
/// as Linux does under `root`, is taken to have half its memory free.
inline Index free_memory(const std::filesystem::path& root = "/") {
  const std::optional<Index> available = number_in(root / "proc/meminfo", "MemAvailable:");
  Index room = available ? *available * 1024 : sysconf(_SC_PHYS_PAGES) / 2 * sysconf(_SC_PAGESIZE);
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {  // number:controllers:path
    if (const bool old = line.find(":memory:") != std::string::npos;
        old || line.starts_with("0::")) {
      std::filesystem::path group = root / (old ? "sys/fs/cgroup/memory" : "sys/fs/cgroup");
      room = std::min(room, room_in_group(group));
      for (const auto& name : std::filesystem::path(line.substr(line.find(":/") + 2))) {
        room = std::min(room, room_in_group(group /= name));
      }
    }
  }
  return std::max<Index>(room, 0);
}

/// The most that this process has had in memory so far, in bytes, where the system says.
inline std::optional<Index> peak_memory() {
  const std::optional<Index> kilobytes = number_in("/proc/self/status", "VmHWM:");
  return kilobytes ? std::optional(*kilobytes * 1024) : std::nullopt;
}

}  // namespace cohort::detail
