#!/bin/sh
# A kubeconfig's exec plugin. It notes who ran it, and prints the credential in the folder $1.
echo "$PPID" >>"$1/runs"
[ ! -e "$1/broken" ] || { echo 'the identity provider is down' >&2 && exit 1; }
cat "$1/credential"
