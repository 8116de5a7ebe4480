#!/bin/sh
# Writes the files of a Docker Space into a new folder, ready to upload.
set -eu

target=${1:?Name a new folder for the Space.}
space=$(dirname "$0")
root=$space/../..

mkdir "$target"
tar -C "$root" --exclude __pycache__ -cf - \
    .dockerignore Dockerfile LICENSE app configs constraints.txt deploy/ready.py pyproject.toml | tar -C "$target" -xf -
cp "$space/README.md" "$target"
# At the end, so that the build's own download is not offline.
tr -d '\r' < "$space/demo.env" | sed -n 's/^[[:space:]]*\([A-Z_]*=\)/ENV \1/p' >> "$target/Dockerfile"
echo "The Space is in $target."
