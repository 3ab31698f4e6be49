#include "tinker/tensor.hpp"

#include <bit>

#include "wire.pb.h"

namespace cohort::server {
namespace {

static_assert(std::endian::native == std::endian::little, "pack and unpack swap no bytes");

WireTensor checked(WireTensor tensor, bool sparse) {
  const std::string& what = tensor.what;
  const Index count = std::ssize(tensor.values);
  if (tensor.shape.empty() && !sparse) {
    tensor.shape = {count};
  }
  require(tensor.shape.size() == 2 || (tensor.shape.size() == 1 && !sparse), what, " has ",
          tensor.shape.size(), " dimensions; it must have ", sparse ? "2" : "1 or 2");
  const Index rows = tensor.shape[0];
  const Index columns = tensor.columns();
  require(rows >= 0 && rows < 1 << 30 && columns >= 0 && columns < 1 << 30 &&
              (sparse || rows * columns == count),
          what, " has ", count, " values, which do not fit its shape [", join_names(tensor.shape),
          "]");
  for (Index i = 0; i < count; ++i) {
    require(std::abs(tensor.values[i]) <= std::numeric_limits<float>::max(), what, "[", i, "] is ",
            tensor.values[i], "; it must be finite");
  }
  if (sparse) {
    require(std::ssize(tensor.row_offsets) == rows + 1 && std::ssize(tensor.value_columns) == count,
            what, ": the sparse indices do not fit its shape and its values");
    check_offsets(what, view(tensor.row_offsets), count);
    for (const Index column : tensor.value_columns) {
      require(column >= 0 && column < columns, what, ": sparse column ", column, " is outside its ",
              columns, " columns");
    }
  }
  return tensor;
}

template <class T>
std::vector<double> widened(const std::string& bytes, const std::string& what) {
  const std::vector<T> values = unpack<T>(bytes, what);
  return {values.begin(), values.end()};
}

template <class T>
std::vector<T> spread(const WireTensor& tensor, std::vector<T> values) {
  if (!tensor.sparse()) {
    return values;
  }
  std::vector<T> cells(tensor.shape[0] * tensor.columns());
  for (Index row = 0; row < tensor.shape[0]; ++row) {
    for (Index i = tensor.row_offsets[row]; i < tensor.row_offsets[row + 1]; ++i) {
      cells[row * tensor.columns() + tensor.value_columns[i]] = values[i];
    }
  }
  return cells;
}

}  // namespace

WireTensor WireTensor::read(const Json& value, const std::string& what) {
  const Json* data = find_field(value, "data", what);
  require(data == nullptr || !data->is_array() || std::ranges::count(*data, Json()) == 0, what,
          " holds a null, which is how the SDK sends NaN; values must be finite");
  using Indices = std::vector<Index>;
  return checked({what, field<std::vector<double>>(value, "data", what),
                  field<Indices>(value, "shape", what, {}),
                  field<Indices>(value, "sparse_crow_indices", what, {}),
                  field<Indices>(value, "sparse_col_indices", what, {})},
                 find_field(value, "sparse_crow_indices", what) != nullptr);
}

WireTensor WireTensor::read(const wire::Tensor& message, const std::string& what) {
  const std::string& bytes = message.has_sparse() ? message.sparse().values() : message.dense();
  WireTensor tensor{what,
                    {},
                    {message.shape().begin(), message.shape().end()},
                    unpack<Index>(message.sparse().row_offsets(), what),
                    unpack<Index>(message.sparse().columns(), what)};
  if (message.type() == wire::TYPE_F32) {
    tensor.values = widened<float>(bytes, what);
  } else if (message.type() == wire::TYPE_I64) {
    tensor.values = widened<std::int64_t>(bytes, what);
  } else {
    require(message.type() == wire::TYPE_I32, what, " must be float32, int32 or int64");
    tensor.values = widened<std::int32_t>(bytes, what);
  }
  return checked(std::move(tensor), message.has_sparse());
}

std::vector<float> WireTensor::dense() const {
  return spread(*this, std::vector<float>(values.begin(), values.end()));
}

std::vector<Token> WireTensor::dense_tokens(Token least) const {
  return spread(*this, tokens(least));
}

std::vector<Token> WireTensor::tokens(Token least) const {
  std::vector<Token> ids;
  for (const double value : values) {
    require(
        value >= least && value <= std::numeric_limits<Token>::max() && value == std::floor(value),
        what, ": token id ", value, " is out of range");
    ids.push_back(static_cast<Token>(value));
  }
  return ids;
}

}  // namespace cohort::server
