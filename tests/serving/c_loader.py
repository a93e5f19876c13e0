"""Score texts through TensorFlow's C interface, as a server does. Run as a script."""

import ctypes
import json
import sys
from importlib import util
from pathlib import Path

STRING = 7
folder, feed, fetch, *texts = sys.argv[1:]
home = Path(util.find_spec("tensorflow").origin).parent
ctypes.CDLL(str(home / "libtensorflow_framework.so.2"), ctypes.RTLD_GLOBAL)
library = ctypes.CDLL(str(home / "libtensorflow_cc.so.2"), ctypes.RTLD_GLOBAL)


class Output(ctypes.Structure):
    _fields_ = [("operation", ctypes.c_void_p), ("index", ctypes.c_int)]


def call(name, *arguments, returns=ctypes.c_void_p):
    function = getattr(library, name)
    function.restype = returns
    result = function(*arguments)
    return ctypes.c_void_p(result) if returns is ctypes.c_void_p else result


def check():
    if call("TF_GetCode", status, returns=ctypes.c_int):
        sys.exit(call("TF_Message", status, returns=ctypes.c_char_p).decode())


def output(name):
    operation, index = name.split(":")
    return ctypes.byref(
        Output(call("TF_GraphOperationByName", graph, operation.encode()), int(index))
    )


status, graph = call("TF_NewStatus"), call("TF_NewGraph")
tags = (ctypes.c_char_p * 1)(b"serve")
session = call(
    "TF_LoadSessionFromSavedModel",
    call("TF_NewSessionOptions"),
    None,
    folder.encode(),
    tags,
    1,
    graph,
    None,
    status,
)
check()

shape = (ctypes.c_int64 * 1)(len(texts))
strings = call("TF_AllocateTensor", STRING, shape, 1, ctypes.c_size_t(24 * len(texts)))
for number, text in enumerate(map(str.encode, texts)):
    slot = ctypes.c_void_p(call("TF_TensorData", strings).value + 24 * number)
    call("TF_StringInit", slot)
    call("TF_StringCopy", slot, text, ctypes.c_size_t(len(text)))
result = ctypes.c_void_p()
call(
    "TF_SessionRun",
    session,
    None,
    output(feed),
    ctypes.byref(strings),
    1,
    output(fetch),
    ctypes.byref(result),
    1,
    None,
    0,
    None,
    status,
)
check()
print(
    json.dumps(
        ctypes.cast(call("TF_TensorData", result), ctypes.POINTER(ctypes.c_float))[: len(texts)]
    )
)
