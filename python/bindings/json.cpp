#include "json.h"

#include "treadle/base/format.h"

namespace treadle::python {
namespace {

std::string text_of(nb::handle text) {
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (bytes == nullptr) throw nb::python_error();
  return {bytes, static_cast<size_t>(size)};
}

int64_t integer_of(nb::handle value) {
  int overflow = 0;
  const int64_t integer = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (overflow != 0) fail(ErrorKind::invalid_argument, "An integer does not fit in 64 bits.");
  return integer;
}

Json convert(nb::handle value, int depth);

Json::Object members_of(nb::handle mapping, int depth) {
  Json::Object members;
  for (const nb::handle item : nb::list(mapping.attr("items")())) {
    const nb::object key = item[0];
    if (!PyUnicode_Check(key.ptr()) && !PyIndex_Check(key.ptr())) {
      throw nb::type_error(formatted("A key must be a str, not {}.", nb::inst_name(key).c_str()).c_str());
    }
    members.emplace_back(text_of(PyUnicode_Check(key.ptr()) ? key : nb::str(key)), convert(item[1], depth + 1));
  }
  return members;
}

Json convert(nb::handle value, int depth) {
  if (depth > Json::max_depth) {
    fail(ErrorKind::limit, "A value is nested more than {} deep, or holds itself.", Json::max_depth);
  }
  PyObject* object = value.ptr();
  if (value.is_none()) return nullptr;
  if (PyBool_Check(object)) return object == Py_True;
  if (PyLong_Check(object)) return integer_of(value);
  if (PyFloat_Check(object)) return PyFloat_AsDouble(object);
  if (PyUnicode_Check(object)) return text_of(value);
  if (PyList_Check(object) || PyTuple_Check(object) || PyRange_Check(object)) {
    Json::Array items;
    for (const nb::handle item : value) items.push_back(convert(item, depth + 1));
    return items;
  }
  if (!PyType_Check(object)) {
    if (nb::hasattr(value, "tolist")) return convert(value.attr("tolist")(), depth + 1);
    if (nb::hasattr(value, "items")) return members_of(value, depth);
    if (nb::hasattr(value, "__fspath__")) return convert(value.attr("__fspath__")(), depth + 1);
  }
  throw nb::type_error(
      formatted("Expected a dict, a list, a str, a number or None, not {}.", nb::inst_name(value).c_str()).c_str());
}

}  // namespace

Json to_json(nb::handle value) { return convert(value, 0); }

nb::object from_json(const Json& value) {
  if (value.is_null()) return nb::none();
  if (value.is_bool()) return nb::bool_(value.boolean());
  if (value.is_integer()) return nb::int_(value.integer());
  if (value.is_number()) return nb::float_(value.number());
  if (value.is_string()) {
    const std::string& text = value.string();
    return nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
  }
  if (value.is_array()) {
    nb::list items;
    for (const Json& item : value.array()) items.append(from_json(item));
    return items;
  }
  nb::dict members;
  for (const auto& [key, member] : value.object()) members[from_json(key)] = from_json(member);
  return members;
}

}  // namespace treadle::python
