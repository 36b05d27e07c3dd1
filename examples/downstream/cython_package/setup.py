from Cython.Build import cythonize
from setuptools import Extension, setup

import proxim

extension = Extension("*", ["anyclusters/*.pyx"], include_dirs=[proxim.get_include()])
setup(ext_modules=cythonize([extension], language_level=3))
