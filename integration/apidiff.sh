#!/bin/sh
# Compares each importable package of a commit with the working tree, and fails
# if one has changed incompatibly. Run it from the top of the repository.
set -eu
release=${1:?usage: apidiff.sh COMMIT}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/release"
git archive --output "$work/release.tar" "$release"
tar -x -f "$work/release.tar" -C "$work/release"
GOBIN=$work go install golang.org/x/exp/cmd/apidiff@v0.0.0-20261211212107-2c960c75c82f

packages=$(go list -C "$work/release" -f '{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}}{{end}}' ./...)
status=0
for package in $packages; do
	case $package/ in */internal/*) continue ;; esac
	(cd "$work/release" && "$work/apidiff" -w "$work/api" "$package")
	# apidiff exits with 0 whatever it finds.
	changes=$("$work/apidiff" -incompatible "$work/api" "$package")
	if [ -n "$changes" ]; then
		printf 'FAIL %s\n%s\n' "$package" "$changes"
		status=1
	else
		echo "ok   $package"
	fi
done
exit $status
