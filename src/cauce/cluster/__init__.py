"""The `Session` protocol over NATS JetStream: a gateway here, its agents on workers elsewhere."""
