"""Work on a Dask cluster. It needs the optional extra ``dask``."""

from livegp.core.extras import needs

with needs("dask"):
    from livegp.cluster.replaying import Replay, replay

__all__ = ["Replay", "replay"]
