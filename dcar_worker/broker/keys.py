"""The workers' Redis keys. docs/protocol.md lists them all, with the hosts' keys."""

#: The consumer group of the rule workers, on every intake stream.
RULE_GROUP = "rules"
#: A stream of audit events, each JSON in the field `dcar_client.keys.FIELD`.
AUDIT = "dcar:audit"
#: The set of hosts whose intake streams are served.
HOSTS = "dcar:hosts"
#: Hashes by host: the client version, and the Redis time in ms, of its last message.
HOST_VERSIONS = "dcar:host-versions"
HOST_CONTACTS = "dcar:host-contacts"
