#!/bin/sh
# Starts redis-server with its arguments, and with users.acl in the current directory.
# The administrator and the workers come from the environment at each start.
# The users that `dcar host add` saved are kept.
set -eu
umask 077

digest() { printf %s "$1" | sha256sum | cut -d ' ' -f 1; }

admin=$(digest "${DCAR_ADMIN_PASSWORD:?}")
worker=$(digest "${DCAR_WORKER_PASSWORD:?}")
touch users.acl
{
    echo "user default on #$admin ~* &* +@all"
    echo "user worker on #$worker ~dcar:* ~rq:* resetchannels +@all -@dangerous -function +info"
    sed -e '/^user default /d' -e '/^user worker /d' users.acl
} >users.acl.new
mv users.acl.new users.acl

exec redis-server --aclfile "$PWD/users.acl" "$@"
