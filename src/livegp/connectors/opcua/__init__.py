"""OPC UA as source and sink, through asyncua."""

from livegp.core.extras import needs

with needs("opcua"):
    from livegp.connectors.opcua.sink import NodeWriter
    from livegp.connectors.opcua.source import NodeSubscriber

SOURCE, SINK = NodeSubscriber, NodeWriter
