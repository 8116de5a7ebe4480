"""Tools for working on tokserve. None is part of the package."""
