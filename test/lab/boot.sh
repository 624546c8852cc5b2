# shellcheck shell=bash
# The order of start-up. Sourced by lab.sh.

phase() { # CMD...
    "$@"
    printf '%4d s  %s\n' $SECONDS "$*"
}

together() { # 'CMD'...; fails if any of them does
    local command pid pids=()
    for command; do
        $command &
        pids+=($!)
    done
    for pid in "${pids[@]}"; do wait "$pid"; done
}

boot_databases() {
    phase seed
    phase start mariadb
}

boot() { # checkout|installed
    write_config
    together "install_provider $1" boot_databases 'phase start_ovn'
    together 'phase start keystone' 'phase start neutron' start_octavia
    [[ -z $LAB_BARBICAN ]] || phase start barbican
}
