// Defines JsonSchema over valijson. With COHORT_COMPILED, only cohort::compiled includes this.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#ifndef VALIJSON_USE_EXCEPTIONS
#define VALIJSON_USE_EXCEPTIONS 1  // or it would abort
#endif
#include <valijson/adapters/nlohmann_json_adapter.hpp>
#include <valijson/schema_parser.hpp>
#include <valijson/validator.hpp>

#include "cohort/core/config.hpp"
#include "cohort/rollout/schema/interface.hpp"
#include "cohort/rollout/schema/translation.hpp"

namespace cohort {
namespace detail {

/// The keyword `SchemaTranslation::kOwn`, for one value's check.
class OwnKeyword : public valijson::ConstraintBuilder {
 public:
  using Adapter = valijson::adapters::Adapter;
  using Check = std::function<bool(Index number, const Adapter& value)>;

  /// `check` must outlive the schema.
  explicit OwnKeyword(const Check& check) : check_(check) {}

  valijson::constraints::Constraint* make(const Adapter& number) const override {
    return new Constraint(check_, number.getInteger());
  }

 private:
  class Constraint : public valijson::constraints::PolyConstraint {
   public:
    Constraint(const Check& check, Index number) : check_(check), number_(number) {}

    bool validate(const Adapter& value, const std::vector<std::string>& /*context*/,
                  valijson::ValidationResults* /*results*/) const override {
      return check_(number_, value);
    }

   private:
    Constraint* cloneInto(void* place) const override { return new (place) Constraint(*this); }
    std::size_t sizeOf() const override { return sizeof(Constraint); }

    const Check& check_;
    Index number_;
  };

  const Check& check_;
};

/// To JSON Schema 2.0 is an integer, and to valijson it is not. It takes 2^63 for a negative one.
inline void make_whole_numbers_integers(Json& value) {
  if (value.is_structured()) {
    for (Json& item : value) {
      make_whole_numbers_integers(item);
    }
  } else if (value.is_number()) {
    const double number = value.get<double>();
    if (std::abs(number) >= 0x1p63) {
      value = number;
    } else if (value.is_number_float() && std::trunc(number) == number) {
      value = static_cast<std::int64_t>(number);
    }
  }
}

}  // namespace detail

// NOLINTBEGIN(misc-definitions-in-headers): see COHORT_DEFINITION
COHORT_DEFINITION JsonSchema::JsonSchema(const Json& schema, const std::string& name)
    : translation_(detail::with_place(
          [&] { return std::make_shared<const detail::SchemaTranslation>(schema); }, name, ": ")) {}

// Each call parses the schema anew, which takes microseconds, and so has a count of its own. A
// union of recursive types takes time that doubles with each level of the value.
COHORT_DEFINITION bool JsonSchema::accepts(const Json& value) const {
  using Adapter = valijson::adapters::NlohmannJsonAdapter;
  constexpr Index kMostRefs = 100'000;
  Index refs = 0;
  const detail::OwnKeyword::Check check = [&](Index number, const auto& part) {
    if (number == detail::SchemaTranslation::kCountsRef) {
      require(++refs <= kMostRefs, "the schema's check gave up after ", kMostRefs, " $refs");
      return true;
    }
    const Json scalar = part.isString()   ? Json(part.getString())
                        : part.isNumber() ? Json(part.getNumber())
                                          : Json();
    return translation_->checks()[number](scalar);
  };
  valijson::SchemaParser parser;
  parser.addConstraintBuilder(detail::SchemaTranslation::kOwn, new detail::OwnKeyword(check));
  valijson::Schema schema;
  parser.populateSchema(Adapter(translation_->result()), schema);
  Json whole = value;
  detail::make_whole_numbers_integers(whole);
  return valijson::Validator().validate(schema, Adapter(whole), nullptr);
}
// NOLINTEND(misc-definitions-in-headers)

}  // namespace cohort
