#!/usr/bin/env bash
# Installs the dispatcher outside the checkout, from an archive and from a clone of the last commit.
# Each copy must serve with no config file and deliver a message.
set -euo pipefail

fail() {
	echo "test-install: $*" >&2
	exit 1
}

# await waits until a file, which the server writes, has some text.
await() {
	for _ in {1..900}; do
		grep -qs "$2" "$1" && return
		kill -0 "$server" 2>/dev/null || break
		sleep 0.1
	done
	fail "$1 never said \"$2\". The log: $(cat log)"
}

serve_and_send() {
	local binary=$1
	cd "$(mktemp -d "$binary.XXXXXX")"
	env -i "$binary" serve >console 2>log &
	server=$!
	trap 'kill "$server" 2>/dev/null' EXIT
	# It is ready only once it holds both ports, so nothing is ever sent to another program that has them.
	await log "msg=ready"
	env -i "$binary" send console hello
	await console hello
	trap - EXIT
	kill -TERM "$server"
	wait "$server" || fail "it did not stop cleanly. The log: $(cat log)"
}

# try gives the default ports a network namespace of their own, where the system allows one.
try() {
	local isolated=(unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh)
	"$1" --version | grep -F "version $2" || fail "the version is not $2: $("$1" --version)"
	if "${isolated[@]}" true 2>/dev/null; then
		"${isolated[@]}" "$0" serve-and-send "$1"
	else
		echo "There is no network namespace here, so ports 4222 and 8780 must be free."
		"$0" serve-and-send "$1"
	fi
}

if [[ ${1-} == serve-and-send ]]; then
	serve_and_send "$2"
	exit
fi

checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

echo "From an archive:"
make -s -C "$checkout" dist DIST="$work" VERSION=v0.0.0-test TARGETS="$(go env GOHOSTOS)/$(go env GOHOSTARCH)"
mkdir "$work/archive"
tar -xzf "$work"/dispatcher_*.tar.gz -C "$work/archive" --strip-components 1
for file in config.yaml README.md docs/install.md dispatcher.service; do
	[[ -s $work/archive/$file ]] || fail "the archive lacks $file"
done
try "$work/archive/dispatcher" v0.0.0-test

echo "From a clone:"
git clone -q "file://$checkout" "$work/clone"
GOBIN=$work/bin go install -C "$work/clone" -buildvcs=true ./cmd/dispatcher
rm -rf "$work/clone"
try "$work/bin/dispatcher" v
