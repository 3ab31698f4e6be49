// Gzip and Zstandard, each by its own library, which checks the checksum that the format has.
#pragma once

#include <zlib.h>
#include <zstd.h>

#include <cstddef>
#include <memory>
#include <new>
#include <span>
#include <string_view>

#include "cohort/data/files/decoder.hpp"

namespace cohort::detail {

/// Files that were joined after compression give their joined contents.
inline Decoder gzip_decoder() {
  const std::shared_ptr<z_stream> stream(new z_stream(), [](z_stream* done) {
    inflateEnd(done);
    delete done;
  });
  if (inflateInit2(stream.get(), MAX_WBITS + 16) != Z_OK) {  // 16 asks for gzip's header
    throw std::bad_alloc();
  }
  return [stream](std::string_view from, std::span<char> to) {
    stream->next_in = reinterpret_cast<Bytef*>(const_cast<char*>(from.data()));
    stream->avail_in = static_cast<uInt>(from.size());
    stream->next_out = reinterpret_cast<Bytef*>(to.data());
    stream->avail_out = static_cast<uInt>(to.size());
    const int status = inflate(stream.get(), Z_NO_FLUSH);
    Decoded result{from.size() - stream->avail_in, to.size() - stream->avail_out};
    if (status == Z_STREAM_END) {
      result.whole = inflateReset(stream.get()) == Z_OK;
    } else if (status != Z_OK && status != Z_BUF_ERROR) {
      result.fault = stream->msg != nullptr ? stream->msg : zError(status);
    }
    return result;
  };
}

/// It keeps the library's limit, a window of 128 MiB.
inline Decoder zstd_decoder() {
  const std::shared_ptr<ZSTD_DCtx> stream(ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!stream) {
    throw std::bad_alloc();
  }
  return [stream](std::string_view from, std::span<char> to) {
    ZSTD_inBuffer in{from.data(), from.size(), 0};
    ZSTD_outBuffer out{to.data(), to.size(), 0};
    const std::size_t status = ZSTD_decompressStream(stream.get(), &out, &in);
    return Decoded{in.pos, out.pos, status == 0,
                   ZSTD_isError(status) != 0 ? ZSTD_getErrorName(status) : nullptr};
  };
}

}  // namespace cohort::detail
