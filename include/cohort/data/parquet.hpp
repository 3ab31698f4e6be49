// Reads the rows of a Parquet file through Apache Arrow. Link cohort::parquet.
#pragma once

#include <arrow/array.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <parquet/arrow/reader.h>

#include <cmath>
#include <exception>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "cohort/data/dataset.hpp"
#include "cohort/data/row.hpp"

namespace cohort {
namespace detail {

class ParquetRows {
 public:
  explicit ParquetRows(const std::filesystem::path& path) : name_(path.string()) {
    guarded([&] {
      // Arrow's own allocator would hold on to its memory for the rest of a run.
      arrow::MemoryPool* const memory = arrow::system_memory_pool();
      parquet::ReaderProperties reading(memory);
      reading.enable_buffered_stream();  // so that a large row group is never in memory as a whole
      parquet::ArrowReaderProperties decoding;
      decoding.set_batch_size(256);
      decoding.set_pre_buffer(false);
      parquet::arrow::FileReaderBuilder builder;
      check(builder.OpenFile(name_, false, reading));
      file_ = checked(builder.memory_pool(memory)->properties(decoding)->Build());
      batches_ = checked(file_->GetRecordBatchReader());
    });
  }

  std::optional<Row> next() {
    std::optional<Row> row;
    guarded([&] {
      while (batch_ == nullptr || at_ == batch_->num_rows()) {
        at_ = 0;
        batch_ = checked(batches_->Next());
        if (batch_ == nullptr) {
          return;
        }
        check(batch_->ValidateFull());  // of offsets and UTF-8, which are trusted below
      }
      row = Row{Json::object(), ++count_, name_, "row"};
      for (int column = 0; column < batch_->num_columns(); ++column) {
        row->set(batch_->column_name(column), value_of(*batch_->column(column), at_));
      }
      ++at_;
    });
    return row;
  }

 private:
  [[noreturn]] void refuse(const std::string& cause) const {
    fail(name_, count_ > 0 ? concat(", near row ", count_) : "",
         ": cannot be read as Parquet: ", repair_utf8(cause.substr(0, 300)));
  }

  template <class F>
  void guarded(F f) const {
    try {
      f();
    } catch (const Error&) {
      throw;
    } catch (const std::exception& error) {
      refuse(error.what());
    }
  }

  void check(const arrow::Status& status) const {
    if (!status.ok()) {
      refuse(status.message());
    }
  }

  template <class T>
  T checked(arrow::Result<T> result) const {
    check(result.status());
    return std::move(result).ValueUnsafe();
  }

  OrderedJson value_of(const arrow::Array& array, Index index) const {
    return value_of(*checked(array.GetScalar(index)));
  }

  /// What JSON has no type for, such as a date or a decimal, becomes its text.
  OrderedJson value_of(const arrow::Scalar& scalar) const {
    const arrow::Type::type type = scalar.type->id();
    if (!scalar.is_valid) {
      return nullptr;
    }
    if (type == arrow::Type::DICTIONARY) {
      const auto& entry = dynamic_cast<const arrow::DictionaryScalar&>(scalar);
      return value_of(*checked(entry.GetEncodedValue()));
    }
    if (const auto* extension = dynamic_cast<const arrow::ExtensionScalar*>(&scalar)) {
      return value_of(*extension->value);
    }
    if (const auto* members = dynamic_cast<const arrow::StructScalar*>(&scalar)) {
      OrderedJson object = OrderedJson::object();
      for (int i = 0; i < scalar.type->num_fields(); ++i) {
        object[scalar.type->field(i)->name()] = value_of(*members->value[i]);
      }
      return object;
    }
    if (const auto* items = dynamic_cast<const arrow::BaseListScalar*>(&scalar)) {
      return list_of(*items->value, type == arrow::Type::MAP);
    }
    if (const auto* bytes = dynamic_cast<const arrow::BaseBinaryScalar*>(&scalar)) {
      std::string text = bytes->value->ToString();
      require_utf8(text, concat(name_, ", row ", count_, ": a column of bytes"));
      return text;
    }
    const std::string text = scalar.ToString();
    if (arrow::is_floating(type) && !std::isfinite(std::strtod(text.c_str(), nullptr))) {
      return nullptr;  // NaN is how pandas writes a missing number
    }
    const bool is_json = arrow::is_numeric(type) || type == arrow::Type::BOOL;
    return is_json ? parse_json<OrderedJson>(text, name_) : OrderedJson(text);
  }

  OrderedJson list_of(const arrow::Array& items, bool is_map) const {
    OrderedJson list = is_map ? OrderedJson::object() : OrderedJson::array();
    for (Index i = 0; i < items.length(); ++i) {
      if (is_map) {
        const auto& pairs = dynamic_cast<const arrow::StructArray&>(items);
        list[checked(pairs.field(0)->GetScalar(i))->ToString()] = value_of(*pairs.field(1), i);
      } else {
        list.push_back(value_of(items, i));
      }
    }
    return list;
  }

  std::string name_;
  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  std::shared_ptr<arrow::RecordBatch> batch_;
  Index at_ = 0;
  Index count_ = 0;
};

}  // namespace detail

/// One pass over a Parquet file, for `ReadOptions::parquet`. Structs and maps become objects, so
/// `Columns` finds verl's `prompt` and `reward_model.ground_truth` unaided.
inline Cursor<Row> open_parquet(const std::filesystem::path& path) {
  return [rows = std::make_shared<detail::ParquetRows>(path)] { return rows->next(); };
}

}  // namespace cohort
