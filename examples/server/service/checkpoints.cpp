#include "service/checkpoints.hpp"

namespace cohort::server {
namespace {

namespace fs = std::filesystem;

Json expiry_of(std::optional<double> lifetime) {
  return lifetime ? Json(wall_time() + *lifetime) : Json();
}

}  // namespace

CheckpointId parse_checkpoint_id(const std::string& path,
                                 const std::vector<std::string_view>& schemes) {
  const auto leads = [&](std::string_view scheme) { return path.starts_with(scheme); };
  require(std::ranges::any_of(schemes, leads) && std::ranges::count(path, '/') == 4, "the path ",
          quote(path), " is not of the form ", schemes.front(), "RUN/KIND/NAME");
  const std::size_t run = path.find("//") + 2;
  const std::size_t kind = path.find('/', run) + 1;
  const std::size_t name = path.rfind('/') + 1;
  return {path.substr(run, kind - run - 1), path.substr(kind, name - kind - 1), path.substr(name)};
}

void check_checkpoint_name(const std::string& name) {
  const auto allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("-_.:=+@,").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  require(
      !name.empty() && name.size() <= 200 && name[0] != '.' && std::ranges::all_of(name, allowed),
      "the checkpoint name ", quote(name),
      " is not allowed: use 1 to 200 letters, digits and - _ . : = + @ , with no dot first");
}

Saved Checkpoints::save(const std::string& run, const SaveOptions& options,
                        const std::function<void(const fs::path&)>& write) {
  check_checkpoint_name(options.name);
  const CheckpointId id{run, options.kind, options.name};
  const std::vector<Json> key{id.run, id.kind, id.name};
  constexpr const char* kKey = "run = ? AND kind = ? AND name = ?";
  require(options.overwrite || select(kKey, key).empty(), "the checkpoint ", id.text(),
          " exists already; choose another name, or overwrite it");

  const Scratch draft = state_.make_scratch();
  if (options.text_files) {
    link_files(options.text_files->path(), draft->path());
  }
  write(draft->path());
  Index bytes = 0;
  for (const std::string& name : list_files(draft->path())) {
    bytes += static_cast<Index>(fs::file_size(draft->path() / name));
    File(draft->path() / name).sync();
    File((draft->path() / name).parent_path()).sync();
  }

  const std::string folder = draft->path().filename();
  const auto guard = database_.lock();
  database_.query("INSERT INTO litter VALUES (?)", {folder});
  fs::rename(draft->path(), state_.checkpoints() / folder);
  File(state_.checkpoints()).sync();
  database_.transaction([&] {
    for (const Json& old :
         database_.query(concat("SELECT folder FROM checkpoints WHERE ", kKey), key)) {
      discard(old["folder"]);
    }
    database_.query("INSERT INTO checkpoints VALUES (?, ?, ?, ?, ?, ?, ?, 0, ?, ?, ?)",
                    {id.run, id.kind, id.name, folder, wall_time(), bytes, options.optimizer,
                     expiry_of(options.lifetime), options.metadata.dump(), options.state.dump()});
    database_.query("DELETE FROM litter WHERE folder = ?", {folder});
  });
  return select(kKey, key).at(0);
}

Saved Checkpoints::find(const Tenant& tenant, const CheckpointId& id) {
  const std::vector<Saved> found =
      select("run = ? AND kind = ? AND name = ? AND (tenant = ? OR public)",
             {id.run, id.kind, id.name, tenant.id});
  if (found.empty()) {
    refuse(Cause::not_found, "this key has no checkpoint ", quote(id.text()));
  }
  return found[0];
}

Saved Checkpoints::find_own(const Tenant& tenant, const CheckpointId& id) {
  Saved saved = find(tenant, id);
  if (saved.run.tenant != tenant.id) {
    refuse(Cause::forbidden, "only its owner may change the checkpoint ", id.text());
  }
  return saved;
}

Borrowed Checkpoints::borrow(const Tenant& tenant, const CheckpointId& id) {
  const auto guard = database_.lock();
  const Saved saved = find(tenant, id);
  return {saved, pin(saved.folder)};
}

std::vector<Saved> Checkpoints::list(const Tenant& tenant, const std::optional<std::string>& run,
                                     Page page) {
  return select("tenant = ? AND run = coalesce(?, run) ORDER BY c.rowid DESC LIMIT ? OFFSET ?",
                {tenant.id, run ? Json(*run) : Json(), page.limit, page.offset});
}

Index Checkpoints::count(const Tenant& tenant) {
  return database_.query(
      "SELECT count(*) AS n FROM checkpoints JOIN runs ON id = run "
      "WHERE tenant = ? AND (expires IS NULL OR expires > ?)",
      {tenant.id, wall_time()})[0]["n"];
}

void Checkpoints::remove(const Tenant& tenant, const CheckpointId& id) {
  database_.transaction([&] { discard(find_own(tenant, id).folder); });
  clear_litter();
}

void Checkpoints::publish(const Tenant& tenant, const CheckpointId& id, bool published) {
  database_.query("UPDATE checkpoints SET public = ? WHERE folder = ?",
                  {published, find_own(tenant, id).folder});
}

void Checkpoints::set_lifetime(const Tenant& tenant, const CheckpointId& id,
                               std::optional<double> seconds) {
  database_.query("UPDATE checkpoints SET expires = ? WHERE folder = ?",
                  {expiry_of(seconds), find_own(tenant, id).folder});
}

std::string Checkpoints::link(const Saved& saved, double expires) {
  std::string token = random_id();
  database_.query("INSERT INTO links VALUES (?, ?, ?)", {token, saved.folder, expires});
  return token;
}

Scratch Checkpoints::follow(const std::string& token) {
  const auto guard = database_.lock();
  const std::vector<Saved> found = select(
      "folder = (SELECT folder FROM links WHERE token = ? AND expires > ?)", {token, wall_time()});
  if (found.empty()) {
    refuse(Cause::not_found, "the link has expired, or its checkpoint is gone");
  }
  return pin(found[0].folder);
}

void Checkpoints::sweep() {
  database_.transaction([&] {
    for (const Json& row :
         database_.query("SELECT folder FROM checkpoints WHERE expires <= ?", {wall_time()})) {
      discard(row["folder"]);
    }
    database_.query("DELETE FROM links WHERE expires <= ?", {wall_time()});
  });
  clear_litter();
}

std::vector<Saved> Checkpoints::select(std::string_view condition,
                                       const std::vector<Json>& values) {
  std::vector<Json> all{wall_time()};
  all.insert(all.end(), values.begin(), values.end());
  std::vector<Saved> found;
  for (const Json& row : database_.query(
           concat("SELECT c.*, c.metadata_json AS own_json, r.* FROM checkpoints c JOIN runs r ON "
                  "id = run WHERE (expires IS NULL OR expires > ?) AND ",
                  condition),
           all)) {
    found.push_back(
        {{row["run"], row["kind"], row["name"]},
         Runs::from_row(row),
         row["folder"],
         row["created"],
         row["bytes"],
         row["optimizer"] != 0,
         row["public"] != 0,
         row["expires"].is_null() ? std::nullopt : std::optional(row["expires"].get<double>()),
         row["own_json"],
         row["state_json"]});
  }
  return found;
}

Scratch Checkpoints::pin(const std::string& folder) {
  Scratch files = state_.make_scratch();
  link_files(state_.checkpoints() / folder, files->path());
  return files;
}

void Checkpoints::discard(const std::string& folder) {
  database_.query("DELETE FROM checkpoints WHERE folder = ?", {folder});
  database_.query("INSERT INTO litter VALUES (?)", {folder});
}

void Checkpoints::clear_litter() {
  const auto guard = database_.lock();
  for (const Json& row : database_.query("SELECT folder FROM litter")) {
    fs::remove_all(state_.checkpoints() / row["folder"].get<std::string>());
    database_.query("DELETE FROM litter WHERE folder = ?", {row["folder"]});
  }
}

}  // namespace cohort::server
