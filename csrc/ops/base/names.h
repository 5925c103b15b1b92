// Arguments that choose among named alternatives.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "ops/base/checks.h"

namespace evox_ops::ops {

template <class Value>
struct Named {
  Name name;
  Value value;
};

// The other names of a function, in reduce, rolling and reduce_window alike.
inline std::vector<Name> synonyms_of(Name name) {
  static const std::vector<std::vector<Name>> kSynonyms{{"add", "sum"},
                                                        {"mul", "prod", "multiply"},
                                                        {"mean", "average"},
                                                        {"logaddexp", "logsumexp", "log_sum_exp"}};
  for (std::vector<Name> group : kSynonyms) {
    if (std::erase(group, name) > 0) {
      return group;
    }
  }
  return {};
}

// The names of the rows that `includes` accepts, and then their synonyms.
template <class Value, class Predicate>
std::vector<Named<Value>> names_of(const std::vector<Value>& rows, const Predicate& includes) {
  std::vector<Named<Value>> names;
  std::vector<Named<Value>> synonyms;
  for (const Value value : rows) {
    if (includes(value)) {
      names.push_back({traits_of(value).name, value});
      for (const Name synonym : synonyms_of(traits_of(value).name)) {
        synonyms.push_back({synonym, value});
      }
    }
  }
  names.insert(names.end(), synonyms.begin(), synonyms.end());
  return names;
}

// Ignores letter case.
template <class Value>
Value parse_name(Name op, Name argument, Name given, const std::vector<Named<Value>>& choices) {
  const auto found = std::find_if(choices.begin(), choices.end(), [&](const Named<Value>& choice) {
    return std::equal(
        given.begin(), given.end(), choice.name.begin(), choice.name.end(),
        [](char a, char b) { return (a >= 'A' && a <= 'Z' ? a - 'A' + 'a' : a) == b; });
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

}  // namespace evox_ops::ops
