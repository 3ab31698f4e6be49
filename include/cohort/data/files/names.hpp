// What the names of data files say, by the conventions of Hugging Face's `datasets`: their format,
// their split and their place among shards. Names are relative, with '/' between their parts.
#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cohort/core/ascii.hpp"
#include "cohort/core/error.hpp"
#include "cohort/text/keys.hpp"

namespace cohort::detail {

using FileNames = std::vector<std::string>;

/// The parts of `text` between separators, without the empty ones.
inline std::vector<std::string> split_at(std::string_view text, std::string_view separators = "/") {
  std::vector<std::string> parts;
  for (std::size_t at = 0; (at = text.find_first_not_of(separators, at)) != text.npos;) {
    at += parts.emplace_back(text.substr(at, text.find_first_of(separators, at) - at)).size();
  }
  return parts;
}

/// Such as "a, b, c and 4 more".
inline std::string some_of(const std::vector<std::string>& names, std::size_t most = 3) {
  return names.size() <= most
             ? join_names(names)
             : concat(
                   join_names(FileNames(names.begin(), names.begin() + static_cast<Index>(most))),
                   " and ", names.size() - most, " more");
}

inline bool is_packed_otherwise(const std::filesystem::path& name) {
  return is_among(lower_ascii(name.extension().string()), {".xz", ".bz2", ".lz4", ".zip"});
}

/// Without its ".gz" or the like.
inline std::filesystem::path unpacked_name(std::filesystem::path name) {
  const bool packed =
      is_among(lower_ascii(name.extension().string()), {".gz", ".gzip", ".zst", ".zstd"});
  return packed || is_packed_otherwise(name) ? name.replace_extension() : name;
}

/// The formats of data files, with the one that is preferred first. We cannot read Arrow's.
inline const Names kDataFormats{".parquet", ".arrow", ".json", ".csv", ".tsv"};

/// One of `kDataFormats`, or nothing.
inline std::string format_of(const std::filesystem::path& name) {
  const std::string extension = lower_ascii(unpacked_name(name).extension().string());
  return is_among(extension, {".jsonl", ".ndjson"}) ? ".json"
         : is_among(extension, kDataFormats)        ? extension
                                                    : "";
}

/// Such names lie beside data, and no wildcard stands for them.
inline bool is_passed_over(std::string_view part) {
  return part.starts_with('.') || part.starts_with("__") ||
         is_among(part, {"README.md", "config.json", "dataset_info.json", "dataset_infos.json",
                         "dataset_dict.json", "dummy_data.zip", "_SUCCESS"});
}

inline bool has_wildcard(std::string_view name) {
  return name.find_first_of("*?[") != name.npos;
}

/// As in a shell, and a part `**` stands for any number of parts.
inline bool matches_glob(std::string_view pattern, std::string_view name) {
  const std::vector<std::string> parts = split_at(name);
  std::vector<char> reached(parts.size() + 1);  // whether the pattern so far can end before a part
  reached[0] = 1;
  for (const std::string& wanted : split_at(pattern)) {
    if (wanted == ".") {
      continue;
    }
    std::vector<char> next(reached.size());
    for (std::size_t i = 0; i < reached.size(); ++i) {
      const bool fits =
          i > 0 && (wanted == parts[i - 1] ||
                    (!is_passed_over(parts[i - 1]) &&
                     ::fnmatch(wanted.c_str(), parts[i - 1].c_str(), FNM_NOESCAPE) == 0));
      next[i] = wanted == "**" ? reached[i] || (fits && next[i - 1]) : fits && reached[i - 1];
    }
    reached = std::move(next);
  }
  return reached.back() != 0;
}

/// "train", "validation" or "test" for a word that stands for one, and otherwise nothing.
inline std::string split_of_word(std::string_view word) {
  return is_among(word, {"train", "training"})                       ? "train"
         : is_among(word, {"validation", "valid", "dev", "val"})     ? "validation"
         : is_among(word, {"test", "testing", "eval", "evaluation"}) ? "test"
                                                                     : "";
}

inline constexpr std::string_view kBetweenWords = "/-._ 0123456789";

/// The words in a name that stand for a split.
inline std::vector<std::string> split_words(std::string_view name) {
  std::vector<std::string> words = split_at(name, kBetweenWords);
  std::erase_if(words, [](const std::string& word) { return split_of_word(word).empty(); });
  return words;
}

/// Why the files seem to hold another split beside `split`, or nothing. A word that all of their
/// names have, such as that of a common folder, says nothing.
inline std::string find_mixed_splits(const FileNames& files, std::string_view split) {
  std::map<std::multiset<std::string>, std::string> kinds;
  for (const std::string& file : files) {
    std::multiset<std::string> others;
    for (const std::string& word : split_at(lower_ascii(file), kBetweenWords)) {
      // `datasets` does not know these words, and would train on their files.
      const bool held_out = is_among(word, {"tests", "testset", "testdata", "valset", "devset",
                                            "evalset", "holdout", "heldout"});
      const std::string named = held_out ? "test" : split_of_word(word);
      if (!named.empty() && named != split) {
        others.insert(word);
      }
    }
    kinds.emplace(others, file);
  }
  return kinds.size() < 2 ? ""
                          : concat(kinds.begin()->second, " and ", kinds.rbegin()->second,
                                   " are named as different splits");
}

/// A name of the form START00001-of-00003END. For any other, `count` is 0.
struct ShardName {
  std::string start{};
  Index number = 0;
  Index count = 0;
  std::size_t digits = 0;
  std::string rest{};  // from "-of-" on

  explicit ShardName(const std::string& name) {
    constexpr const char* kDigits = "0123456789";
    const std::size_t middle = name.rfind("-of-");
    if (middle == name.npos || middle == 0 || name.find('/', middle) != name.npos) {
      return;
    }
    start = name.substr(0, name.find_last_not_of(kDigits, middle - 1) + 1);
    digits = middle - start.size();
    rest = name.substr(middle);
    number = parse_count(name.substr(start.size(), digits));
    const std::string total = rest.substr(4, rest.find_first_not_of(kDigits, 4) - 4);
    if (digits >= 3 && digits <= 6 && total.size() == digits) {  // and so not "best-1-of-16"
      count = parse_count(total);
    }
  }

  std::string sibling(Index other) const {
    const std::string text = concat(other);
    return concat(start, std::string(digits - text.size(), '0'), text, rest);
  }
};

/// Why rows would be missing or come twice, or nothing. A shard that is not there counts as missing
/// if `wanted(name)`. Shards are numbered from 0, or from 1.
template <class Wanted>
std::string find_gap(const FileNames& files, const Wanted& wanted) {
  std::map<std::string, std::string> unpacked;
  std::map<std::pair<std::string, Index>, std::map<Index, ShardName>> series;
  for (const std::string& file : files) {
    const auto [twin, is_new] = unpacked.emplace(unpacked_name(file).string(), file);
    if (!is_new && twin->second != file) {
      return concat(twin->second, " and ", file, " seem to hold the same rows");
    }
    if (const ShardName shard(file); shard.count > 0) {
      series[{shard.start, shard.count}].emplace(shard.number, shard);
    }
  }
  for (const auto& [key, shards] : series) {
    const ShardName& some = shards.begin()->second;
    const Index first = shards.contains(some.count) ? 1 : 0;
    for (Index number = first; number < first + some.count; ++number) {
      if (!shards.contains(number) && wanted(some.sibling(number))) {
        // Without the first and the last, nothing shows how they are numbered.
        return concat("the shard ", some.sibling(number),
                      number == 0 ? concat(" or ", some.sibling(some.count)) : "", " is missing");
      }
    }
  }
  return {};
}

}  // namespace cohort::detail
