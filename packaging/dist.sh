#!/bin/bash
# Fills dist/ with bin/ovnlb, a wheel of the shim, and a .deb and Linux wheels that each hold both.
# Run by "make dist".
set -euo pipefail
umask 022
cd "$(dirname "$0")/.."

here=packaging
python=${PYTHON:-/usr/bin/python3}
pip=("$python" -m pip --quiet --disable-pip-version-check --no-cache-dir)
version=$(sed -n 's/^version = "\(.*\)"$/\1/p' octavia/shim/pyproject.toml)
architecture=$(dpkg --print-architecture)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root

# The same commit gives the same bytes.
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
export SOURCE_DATE_EPOCH

build_wheel() { # NAME DIRECTORY
    mkdir "$work/$1" # pip builds in place
    cp -r octavia/shim/ovnlb_driver "$work/$1"
    sed "s/^name = .*/name = \"$1\"/" octavia/shim/pyproject.toml >"$work/$1/pyproject.toml"
    "${pip[@]}" wheel --no-deps --no-index --no-build-isolation --wheel-dir "$2" "$work/$1"
}

# The daemon is static, so the wheel suits every C library. pip puts it beside Octavia's programs.
build_linux_wheel() { # GO_ARCHITECTURE PYTHON_ARCHITECTURE
    local unpacked=$work/$1/ovnlb-$version daemon=bin/ovnlb platform
    if [[ $1 != "$architecture" ]]; then
        daemon=$work/ovnlb-$1
        CGO_ENABLED=0 GOOS=linux GOARCH=$1 \
            go build -trimpath -ldflags "-X main.version=$version" -o "$daemon" ./cmd/ovnlb
    fi
    "$python" -m wheel unpack --dest "$work/$1" "$work"/ovnlb-*-any.whl >/dev/null
    install -D -m 755 "$daemon" "$unpacked/ovnlb-$version.data/scripts/ovnlb"
    # Octavia's environment has the dependencies already, and pip must not change or fetch any there.
    sed -i '/^Requires-Dist:/d' "$unpacked/ovnlb-$version.dist-info/METADATA"
    {
        grep -v -e '^Tag:' -e '^Root-Is-Purelib:' -e '^$' "$unpacked/ovnlb-$version.dist-info/WHEEL"
        echo "Root-Is-Purelib: false"
        for platform in manylinux2014 musllinux_1_1; do echo "Tag: py3-none-${platform}_$2"; done
    } >"$work/WHEEL"
    mv "$work/WHEEL" "$unpacked/ovnlb-$version.dist-info"
    "$python" -m wheel pack --dest-dir dist "$unpacked" >/dev/null
}

stage_daemon() {
    install -D -m 755 bin/ovnlb "$root/usr/bin/ovnlb"
    install -D -m 644 -t "$root/lib/systemd/system" $here/ovnlb.service $here/ovnlb-host-agent.service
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
        --target "$site" dist/ovnlb_driver-*.whl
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
build_wheel ovnlb-driver dist
build_wheel ovnlb "$work"
build_linux_wheel amd64 x86_64
build_linux_wheel arm64 aarch64
stage_daemon
stage_shim
build_deb
(cd dist && sha256sum ovnlb* | tee SHA256SUMS)
