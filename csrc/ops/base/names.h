// Arguments that choose among named alternatives.
#pragma once

#include <algorithm>
#include <cctype>
#include <span>
#include <string>

#include "ops/base/checks.h"

namespace evox_ops::ops {

template <class Value>
struct Named {
  Name name;
  Value value;
};

// Ignores letter case.
template <class Value>
Value parse_name(Name op, Name argument, Name given, std::span<const Named<Value>> choices) {
  const auto found = std::find_if(choices.begin(), choices.end(), [&](const Named<Value>& choice) {
    return std::equal(given.begin(), given.end(), choice.name.begin(), choice.name.end(),
                      [](unsigned char a, char b) { return std::tolower(a) == b; });
  });
  const auto list_choices = [&] {
    std::string list;
    for (const Named<Value>& choice : choices) {
      list.append(list.empty() ? "" : ", ").append(choice.name);
    }
    return list;
  };
  EVOX_CHECK(ValueError, found != choices.end(), op, argument, " is '", given,
             "', expected one of ", list_choices());
  return found->value;
}

// The first name of a value that has one.
template <class Value>
Name name_of(Value value, std::span<const Named<Value>> choices) {
  return std::find_if(choices.begin(), choices.end(),
                      [&](const Named<Value>& choice) { return choice.value == value; })
      ->name;
}

}  // namespace evox_ops::ops
