"""The metadata is in pyproject.toml. This places gin_configs/ inside the installed package."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["latentmdp*"]), "latentmdp.gin_configs"],
    package_dir={"latentmdp.gin_configs": "gin_configs"},
    package_data={"latentmdp.gin_configs": ["**/*.gin"]},
)
