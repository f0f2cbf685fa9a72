"""Declares the kernels in a3c/kernels. Where one cannot be built, the install goes on without it."""

from glob import glob

from setuptools import Extension, setup

FLAGS = ["-O3", "-g0", "-fno-math-errno", "-fno-strict-aliasing", "-ffp-contract=fast", "-mavx2", "-mfma"]
BUILDS = {"avx2": [], "avx512": ["-mavx512f", "-mprefer-vector-width=512"]}

setup(
    ext_modules=[
        Extension(
            f"a3c.kernels.{name}",
            ["a3c/kernels/module.c"],
            depends=glob("a3c/kernels/*.h"),
            define_macros=[("Py_LIMITED_API", "0x030b0000")],
            extra_compile_args=[*FLAGS, *flags],
            py_limited_api=True,
            optional=True,
        )
        for name, flags in BUILDS.items()
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
