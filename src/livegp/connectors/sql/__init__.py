"""A database as source and sink, through SQLAlchemy."""

from livegp.core.extras import needs

with needs("sql"):
    from livegp.connectors.sql.sink import ResultsTable
    from livegp.connectors.sql.source import PolledTable

SOURCE, SINK = PolledTable, ResultsTable
