#include <cstring>

#include "bindings.h"
#include "treadle/base/error.h"

namespace treadle::python {
namespace {

const char* class_name(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::invalid_argument: return "InvalidArgumentError";
    case ErrorKind::invalid_data: return "InvalidDataError";
    case ErrorKind::unsupported: return "UnsupportedError";
    case ErrorKind::not_found: return "NotFoundError";
    case ErrorKind::limit: return "LimitError";
    case ErrorKind::io: return "FileError";
    case ErrorKind::network: return "NetworkError";
    case ErrorKind::numeric: return "NumericError";
  }
  return "Error";
}

void translate(const std::exception_ptr& thrown, void* errors) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    // A message may quote a file's bytes, which need not be UTF-8.
    const auto size = static_cast<Py_ssize_t>(std::strlen(error.what()));
    const nb::object message = nb::steal(PyUnicode_DecodeUTF8(error.what(), size, "replace"));
    const nb::object type = nb::getattr(static_cast<PyObject*>(errors), class_name(error.kind()));
    PyErr_SetObject(type.ptr(), message.ptr());
  }
}

}  // namespace

void bind_errors(nb::module_& /*module*/) {
  nb::register_exception_translator(translate, nb::module_::import_("treadle.errors").release().ptr());
}

}  // namespace treadle::python
