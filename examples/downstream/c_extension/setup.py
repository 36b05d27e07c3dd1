from setuptools import Extension, setup

import proxim

setup(ext_modules=[Extension("route", ["route.c"], include_dirs=[proxim.get_include()])])
