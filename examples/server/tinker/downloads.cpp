// Links to a checkpoint's adapter, which need no key and expire.
#include <archive.h>
#include <archive_entry.h>
#include <fmt/chrono.h>

#include "tinker/tinker.hpp"

namespace cohort::server {
namespace {

constexpr const char* kArchive = "archive.tar";

std::vector<std::string> adapter_files(const std::filesystem::path& folder) {
  std::vector<std::string> names = list_files(folder);
  std::erase_if(names,
                [](const std::string& name) { return name == kOptimizerFile || name == kArchive; });
  return names;
}

struct Link {
  std::string folder;  // a URL that ends in a slash
  double expires;
  std::vector<std::string> files;
};

Link make_link(Service& service, const HttpRequest& request) {
  const Saved saved = service.checkpoints.find(*request.tenant, checkpoint_of(request));
  const double expires = wall_time() + service.config.timeouts.link;
  std::string base = service.config.public_url;
  base = base.empty() ? "http://" + request.header("host") : base;
  base.erase(base.find_last_not_of('/') + 1);
  return {concat(base, "/downloads/", service.checkpoints.link(saved, expires), '/'), expires,
          adapter_files(service.state.checkpoints() / saved.folder)};
}

/// Puts the adapter's files, and the marker that older SDKs look for, in a tar file beside them.
void write_archive(const std::filesystem::path& folder) {
  const std::unique_ptr<archive, int (*)(archive*)> tar(archive_write_new(), archive_write_free);
  const auto check = [&](bool succeeded) {
    if (!succeeded) {
      const char* cause = archive_error_string(tar.get());
      fail<Error>("cannot write the archive: ", cause == nullptr ? "unknown cause" : cause);
    }
  };
  const auto add = [&](const char* name, const std::string& bytes) {
    const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(archive_entry_new(),
                                                                         archive_entry_free);
    archive_entry_set_pathname(entry.get(), name);
    archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
    archive_entry_set_size(entry.get(), std::ssize(bytes));
    archive_entry_set_mtime(entry.get(), static_cast<std::time_t>(wall_time()), 0);
    check(archive_write_header(tar.get(), entry.get()) == ARCHIVE_OK &&
          archive_write_data(tar.get(), bytes.data(), bytes.size()) == std::ssize(bytes));
  };
  check(archive_write_set_format_pax_restricted(tar.get()) == ARCHIVE_OK &&
        archive_write_open_filename(tar.get(), (folder / kArchive).c_str()) == ARCHIVE_OK);
  for (const std::string& name : adapter_files(folder)) {
    add(name.c_str(), read_file(folder / name));
  }
  add("checkpoint_complete", "");
  check(archive_write_close(tar.get()) == ARCHIVE_OK);
}

HttpResponse download(Service& service, const HttpRequest& request) {
  const std::string& name = request.parts.at("file");
  const Scratch files = service.checkpoints.follow(request.parts.at("token"));
  if (name == kArchive) {
    write_archive(files->path());
  } else if (std::ranges::count(adapter_files(files->path()), name) == 0) {
    refuse(Cause::not_found, "the checkpoint has no file ", quote(name));
  }
  return {.type = "application/octet-stream", .file = std::make_shared<File>(files->path() / name)};
}

}  // namespace

void add_download_routes(Service& service, Router& router) {
  const auto urls = [&service](const HttpRequest& request) {
    const Link link = make_link(service, request);
    Json reply = {{"expires", format_time(link.expires)}};
    for (const std::string& name : link.files) {
      reply["urls"][name] = link.folder + name;
    }
    return json_response(reply);
  };
  const auto redirect = [&service](const HttpRequest& request) {
    const Link link = make_link(service, request);
    const std::tm expires = fmt::gmtime(static_cast<std::time_t>(link.expires));
    return HttpResponse{
        .status = 302,
        .headers = {{"Location", link.folder + kArchive},
                    {"Expires", fmt::format("{:%a, %d %b %Y %H:%M:%S} GMT", expires)}}};
  };
  router.add({"GET", concat(kCheckpointRoute, "/external_weights_urls"), urls});
  router.add({"GET", concat(kCheckpointRoute, "/archive"), redirect});
  router.add(
      {"GET", "/downloads/{token}/{file*}", std::bind_front(download, std::ref(service)), true});
}

}  // namespace cohort::server
