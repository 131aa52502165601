// Checks that many Python containers still hold the same objects. The Keras backend does that
// between steps, for thousands of attributes, so it must cost a few nanoseconds for each.

#include <algorithm>
#include <map>

#include "bindings.h"

namespace surefit::python {
namespace {

struct Slots {
  struct Slot {
    PyObject* holder;
    PyObject* key;
    PyObject* value;
    Py_ssize_t position = -1;  ///< Where PyDict_Next finds it, or its index in a list.
  };

  nb::object held;  ///< Keeps all the objects below alive.
  std::vector<Slot> of_dicts{};
  std::vector<Slot> of_lists{};
  std::vector<Slot> of_others{};
  std::vector<std::pair<PyObject*, Py_ssize_t>> lengths{};
};

/// By the address of each key.
std::map<PyObject*, Py_ssize_t> places_in(PyObject* dict) {
  std::map<PyObject*, Py_ssize_t> positions;
  PyObject* key = nullptr;
  for (Py_ssize_t position = 0, next = 0; PyDict_Next(dict, &next, &key, nullptr) != 0;
       position = next)
    positions[key] = position;
  return positions;
}

void make_slots(Slots* self, const nb::tuple& holders, const nb::tuple& keys,
                const nb::tuple& values, const nb::tuple& containers) {
  Slots slots{nb::make_tuple(holders, keys, values, containers)};
  std::map<PyObject*, std::map<PyObject*, Py_ssize_t>> dicts;
  for (std::size_t i = 0; i < holders.size(); ++i) {
    Slots::Slot slot{holders[i].ptr(), keys[i].ptr(), values[i].ptr()};
    if (PyList_Check(slot.holder) != 0) {
      slot.position = nb::cast<Py_ssize_t>(keys[i]);
      slots.of_lists.push_back(slot);
      continue;
    }
    if (PyDict_CheckExact(slot.holder) != 0) {
      if (!dicts.contains(slot.holder)) dicts[slot.holder] = places_in(slot.holder);
      const auto& positions = dicts[slot.holder];
      if (const auto found = positions.find(slot.key); found != positions.end())
        slot.position = found->second;
    }
    (slot.position < 0 ? slots.of_others : slots.of_dicts).push_back(slot);
  }
  for (const nb::handle container : containers)
    slots.lengths.emplace_back(container.ptr(), nb::len(container));
  new (self) Slots(std::move(slots));
}

bool are_untouched(const Slots& self) {
  for (const auto& [container, length] : self.lengths) {
    if (PyObject_Size(container) != length) return false;
  }
  for (const Slots::Slot& slot : self.of_dicts) {
    Py_ssize_t position = slot.position;
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    PyDict_Next(slot.holder, &position, &key, &value);
    if (key != slot.key || value != slot.value) return false;
  }
  for (const Slots::Slot& slot : self.of_lists) {
    if (PyList_GetItem(slot.holder, slot.position) != slot.value) return false;
  }
  return std::ranges::all_of(self.of_others, [](const Slots::Slot& slot) {
    return nb::steal(PyObject_GetItem(slot.holder, slot.key)).ptr() == slot.value;
  });
}

}  // namespace

void bind_slots(nb::module_& m) {
  nb::class_<Slots>(
      m, "Slots", collectable<Slots>(),
      "Remembers that each `holders[i][keys[i]]` is `values[i]`, and each container's length.")
      .def("__init__", &make_slots, "holders"_a, "keys"_a, "values"_a, "containers"_a)
      .def("are_untouched", [](const Slots& self) {
        const bool untouched = are_untouched(self);
        PyErr_Clear();  // A key or an index that has gone is a change like any other.
        return untouched;
      });
}

}  // namespace surefit::python
