"""The release of porter."""

VERSION = "0.1.0"
