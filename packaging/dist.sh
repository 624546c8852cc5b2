#!/bin/bash
# Fills dist/ with bin/ovnlb, a wheel of the shim, and a .deb that holds both. Run by "make dist".
set -euo pipefail
umask 022
cd "$(dirname "$0")/.."

here=packaging
pip=("${PYTHON:-/usr/bin/python3}" -m pip --quiet --disable-pip-version-check --no-cache-dir)
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' octavia/shim/pyproject.toml)
architecture=$(dpkg --print-architecture)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root

# The same commit gives the same bytes.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH

build_wheel() {
    mkdir "$work/shim" # pip builds in place
    cp -r octavia/shim/{pyproject.toml,ovnlb_driver} "$work/shim"
    "${pip[@]}" wheel --no-deps --no-index --no-build-isolation --wheel-dir dist "$work/shim"
}

stage_daemon() {
    install -D -m 755 bin/ovnlb "$root/usr/bin/ovnlb"
    install -D -m 644 -t "$root/lib/systemd/system" $here/ovnlb.service
    install -D -m 644 -t "$root/usr/share/doc/ovnlb" docs/*
    stage_completion bash bash-completion/completions/ovnlb
    stage_completion zsh zsh/vendor-completions/_ovnlb
    stage_completion fish fish/vendor_completions.d/ovnlb.fish
}

stage_completion() { # SHELL PATH
    bin/ovnlb completion "$1" | install -D -m 644 /dev/stdin "$root/usr/share/$2"
}

stage_shim() {
    local site=$root/usr/lib/python3/dist-packages
    "${pip[@]}" install --no-deps --no-index --no-compile --root-user-action=ignore \
        --target "$site" dist/*.whl
    mv "$site"/bin/* "$root/usr/bin"
    rmdir "$site/bin"
    # Without these, pip leaves the package to dpkg.
    rm "$site"/*.dist-info/{RECORD,REQUESTED,INSTALLER,direct_url.json}
}

build_deb() {
    local size sums
    size=$(du -sk --apparent-size "$root" | cut -f1)
    sums=$(cd "$root" && find . -type f -printf '%P\n' | LC_ALL=C sort | xargs md5sum)
    install -D -m 755 -t "$root/DEBIAN" $here/debian/{postinst,prerm}
    echo "$sums" >"$root/DEBIAN/md5sums"
    sed "s/@VERSION@/$version/; s/@ARCHITECTURE@/$architecture/; s/@SIZE@/$size/" \
        $here/debian/control >"$root/DEBIAN/control"
    dpkg-deb --root-owner-group --build "$root" dist >/dev/null
}

if ! bin/ovnlb version | grep -Fw "$version" >/dev/null; then
    echo "dist: bin/ovnlb is not version $version, as octavia/shim/pyproject.toml is" >&2
    exit 1
fi
rm -rf dist
install -D -m 755 bin/ovnlb "dist/ovnlb-$version-linux-$architecture"
build_wheel
stage_daemon
stage_shim
build_deb
(cd dist && sha256sum ovnlb* | tee SHA256SUMS)
