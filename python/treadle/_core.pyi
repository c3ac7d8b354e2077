# Generated from the bindings by `ninja -C build treadle_stubs`.
# fmt: off
"""The compiled part of Treadle. Use it through the package `treadle`."""



version: str = '0.1.0'
