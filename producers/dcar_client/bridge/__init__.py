"""The DSH plugin's way to the client: a child process that speaks JSON lines on stdio.

The plugin sends `hello` with its row's config, and then, in any order:

    decide, command, enabled     have an `id`, and get one `result` or `error` with that id
    context                      answers a `need` for the context of a `decide`
    cancel                       abandons a `decide`
    answer, switched, failed     are reports for the audit stream, and get no reply
    ping                         gets an empty line of JSON

An installed plugin outlives upgrades of this package, so these messages can only grow.
"""
