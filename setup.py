"""The metadata is in pyproject.toml. This places the configs and studies inside the package."""

from setuptools import find_packages, setup

DATA = {f"latentmdp.{folder}": folder for folder in ("gin_configs", "atari", "control")}

setup(
    packages=[*find_packages(include=["latentmdp*"]), *DATA],
    package_dir=DATA,
    package_data={name: ["**/*.gin", "*.csv"] for name in DATA}
    | {"latentmdp.studies.reports": ["*.html"]},
)
