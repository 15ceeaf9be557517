"""Work on a Dask cluster. It needs the optional extra ``dask``."""

from livegp.extras import needs

with needs("dask"):
    import distributed  # noqa: F401
