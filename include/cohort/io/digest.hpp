// SHA-256 and SHA-1, from OpenSSL.
#pragma once

#include <openssl/evp.h>

#include <array>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "cohort/core/ascii.hpp"
#include "cohort/core/file.hpp"

namespace cohort {
namespace detail {

class Digest {
 public:
  explicit Digest(const EVP_MD* kind = EVP_sha256()) {
    if (!context_ || EVP_DigestInit(context_.get(), kind) != 1) {
      fail<Error>("OpenSSL cannot compute a checksum");
    }
  }

  void add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

  void add_file(const File& file) {
    std::string block(std::size_t{1} << 18, '\0');
    while (const Index got = file.read_some(block.data(), std::ssize(block))) {
      add(std::string_view(block).substr(0, got));
    }
  }

  /// The hash in hexadecimal. Nothing can be added after it.
  std::string finish() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
    unsigned size = 0;
    EVP_DigestFinal(context_.get(), bytes.data(), &size);
    std::string digits;
    for (unsigned i = 0; i < size; ++i) {
      digits += hex(bytes[i], 2);
    }
    return digits;
  }

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

}  // namespace detail

/// The SHA-256 of a file, as sha256sum prints it.
inline std::string file_checksum(const std::filesystem::path& path) {
  detail::Digest digest;
  digest.add_file(File(path));
  return digest.finish();
}

}  // namespace cohort
