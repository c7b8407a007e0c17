"""The package's version, which run folders record."""

VERSION = "0.3.0"
