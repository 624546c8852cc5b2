# shellcheck shell=bash
# The files that a lab sees: the suite's root, and some of the host's. Sourced by lab.sh.

# Runs as the first process of the new namespaces, and holds them until it is killed.
init() { # PATH RESOLVED...
    local stat new=$D/root/merged
    read -ra stat </proc/self/stat # /proc is still the host's, so this is the host's PID
    # What a lab writes to its root stays in memory, so that the cached root remains as installed.
    mount -t tmpfs tmpfs "$D/root"
    mkdir "$D"/root/{upper,work,merged}
    mount -t overlay -o "lowerdir=$ROOT,upperdir=$D/root/upper,workdir=$D/root/work" overlay "$new"
    mount -t proc proc "$new/proc"
    mount -t sysfs sysfs "$new/sys"
    mount --rbind /sys/fs/cgroup "$new/sys/fs/cgroup"
    mount --rbind /dev "$new/dev"
    mount --bind "$D/run" "$new/run"
    mkdir "$new/host"
    cd "$new" || exit
    pivot_root . host
    hash -r
    echo lab >/proc/sys/kernel/hostname
    ip link set lo up
    share "$@"
    echo "${stat[0]} ${stat[21]}" >"$D/init.pid"
    while :; do sleep 3600 & wait; done
}

# Prints, for each host path that a command in the lab may name, that path and what it resolves to.
shared_paths() {
    local path paths
    IFS=: read -ra paths <<<"${LAB_PATH:-}:${LAB_PROVIDER_PATH:-}:${LAB_SHARE:-}"
    [[ -z ${LAB_OCTAVIA_CONF:-} ]] || paths+=("$(dirname "$LAB_OCTAVIA_CONF")" "$LAB_OCTAVIA_CONF")
    for path in /tmp /var/tmp "$CACHE/seeds" "$CHECKOUT" "$D" "${LAB_DIR:-}" "$PWD" "${paths[@]}"; do
        [[ ! -e $path ]] || printf '%s\n' "$(realpath -s "$path")" "$(realpath "$path")"
    done
}

# Makes host paths visible at their usual places, but never covers the root's own system.
share() { # PATH RESOLVED...
    while (($#)); do
        if [[ ! $1 -ef /host$2 ]] && ! is_system "$1"; then
            if [[ -d /host$2 ]]; then mkdir -p "$1"; else install -D /dev/null "$1"; fi
            mount --rbind "/host$2" "$1"
        fi
        shift 2
    done
}

is_system() { # PATH
    [[ $1 != /var/tmp && $1 =~ ^/((s?bin|lib[^/]*|usr|etc|var|run|dev|proc|sys)(/.*)?)?$ &&
        -n $(ls -A "$1" 2>/dev/null) ]]
}
