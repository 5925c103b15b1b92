// With up to three objectives, a front is summed up by a number or a staircase (Jensen, 2003).

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "cpu/pareto/fronts.h"

namespace evox_ops::cpu {
namespace {

// The members of a front that no other beats in both y and z: y ascends and z descends. They are
// kept in short flights, so that adding one does not move them all.
class Staircase {
 public:
  struct Step {
    int64_t y;
    int64_t z;
  };

  explicit Staircase(Step first) : flights_{{first}} {}

  // Just after the last step that is at or before a point in y.
  struct Place {
    int64_t flight;
    int64_t steps_before;
  };

  Place locate(Step point) const {
    const int64_t flight = flight_of(point);
    return {flight, count_leading(flights_[flight], [&](Step step) { return step.y <= point.y; })};
  }

  bool dominates(Step point, Place at) const {
    return at.steps_before > 0 && flights_[at.flight][at.steps_before - 1].z <= point.z;
  }

  // Takes a point that is not dominated, and drops the steps that it hides.
  void add(Step point, Place at) {
    const auto is_hidden = [&](Step step) { return step.z >= point.z; };
    const auto flight = flights_.begin() + at.flight;
    const auto next = std::find_if_not(
        flight + 1, flights_.end(), [&](const Flight& steps) { return is_hidden(steps.back()); });
    if (next != flights_.end()) {
      next->erase(next->begin(), std::find_if_not(next->begin(), next->end(), is_hidden));
    }
    flights_.erase(flight + 1, next);

    const bool is_level = at.steps_before > 0 && (*flight)[at.steps_before - 1].y == point.y;
    const auto place = flight->begin() + at.steps_before - static_cast<int64_t>(is_level);
    const auto visible = std::find_if_not(place, flight->end(), is_hidden);
    if (visible == place) {
      flight->insert(place, point);
    } else {
      *place = point;
      flight->erase(place + 1, visible);
    }

    if (std::ssize(*flight) > kMaxFlight) {
      Flight upper(flight->begin() + kMaxFlight / 2, flight->end());
      flight->resize(kMaxFlight / 2);
      flights_.insert(flight + 1, std::move(upper));
    }
  }

 private:
  using Flight = std::vector<Step>;  // never empty
  static constexpr int64_t kMaxFlight = 256;

  // The last flight that starts at or before the point, or else the first.
  int64_t flight_of(Step point) const {
    const auto has_started = [&](const Flight& flight) { return flight[0].y <= point.y; };
    return count_leading(flights_, has_started, 1) - 1;
  }

  std::vector<Flight> flights_;
};

int32_t rank_in_space(SortedPoints points, int32_t first, int32_t* ranks) {
  std::vector<Staircase> fronts;
  for (int64_t i = 0; i < points.count; ++i) {
    const Staircase::Step point{points[i][1], points[i][2]};
    // The last front that the search finds not to dominate the point is its own.
    Staircase::Place own{};
    const int64_t rank = count_leading(fronts, [&](const Staircase& front) {
      const Staircase::Place place = front.locate(point);
      const bool dominates = front.dominates(point, place);
      own = {dominates ? own.flight : place.flight,
             dominates ? own.steps_before : place.steps_before};
      return dominates;
    });
    if (rank == std::ssize(fronts)) {
      fronts.emplace_back(point);
    } else {
      fronts[rank].add(point, own);
    }
    ranks[i] = first + static_cast<int32_t>(rank);
  }
  return first + static_cast<int32_t>(fronts.size());
}

// A front's latest member has its lowest y. Those take the place of the keys that have been read.
int32_t rank_in_plane(SortedPoints points, int32_t first, int32_t* ranks) {
  int64_t fronts = 0;
  for (int64_t i = 0; i < points.count; ++i) {
    const int64_t y = points[i][1];
    const int64_t rank =
        count_leading(std::span(points.keys, fronts), [&](int64_t lowest) { return lowest <= y; });
    points.keys[rank] = y;
    fronts = larger(fronts, rank + 1);
    ranks[i] = first + static_cast<int32_t>(rank);
  }
  return first + static_cast<int32_t>(fronts);
}

}  // namespace

int32_t find_first_front(SortedPoints points, int32_t first, int32_t* ranks) {
  Staircase front({points[0][1], points[0][2]});
  ranks[0] = first;
  for (int64_t i = 1; i < points.count; ++i) {
    const Staircase::Step point{points[i][1], points[i][2]};
    const Staircase::Place place = front.locate(point);
    const bool is_dominated = front.dominates(point, place);
    if (!is_dominated) {
      front.add(point, place);
    }
    ranks[i] = first + static_cast<int32_t>(is_dominated);
  }
  return first + 2;
}

int32_t rank_by_sweep(SortedPoints points, int32_t first, int32_t* ranks) {
  if (points.objectives >= 2) {
    return (points.objectives == 2 ? rank_in_plane : rank_in_space)(points, first, ranks);
  }
  std::iota(ranks, ranks + points.count, first);
  return first + static_cast<int32_t>(points.count);
}

}  // namespace evox_ops::cpu
