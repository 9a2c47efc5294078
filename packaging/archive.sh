#!/usr/bin/env bash
# Usage: archive.sh DIRECTORY VERSION OS/ARCH...
# Packs each bin/OS/ARCH/dispatcher that `make dist` has built.
set -euo pipefail
out=$1 version=${2//\//-}
shift 2

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$out"
rm -f "$out"/dispatcher_*.tar.gz

for target; do
	name=dispatcher_${version}_${target/\//_}
	mkdir "$stage/$name"
	cp -R "bin/$target/dispatcher" config.yaml README.md docs packaging/dispatcher.service "$stage/$name"
	tar --numeric-owner -czf "$out/$name.tar.gz" -C "$stage" "$name"
done

cd "$out"
if command -v sha256sum >/dev/null; then sum=(sha256sum); else sum=(shasum -a 256); fi
"${sum[@]}" dispatcher_*.tar.gz | tee SHA256SUMS
