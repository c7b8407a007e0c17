"""The package's version, which run folders record."""

VERSION = "0.4.0"
