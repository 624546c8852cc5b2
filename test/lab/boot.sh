# shellcheck shell=bash
# The order of start-up, and what only the first one does. Sourced by lab.sh.

# Runs FUNCTION the first time only, with its output in the log directory.
once() {
    [[ ! -e $D/db/$1.done ]] || return 0
    "$1" &>"$D/log/$1.log"
    touch "$D/db/$1.done"
}

keystone_schema() {
    local manage=("$PY" /usr/bin/keystone-manage --config-file "$D/etc/keystone.conf")
    mariadb --no-defaults -e 'create database keystone character set utf8'
    "${manage[@]}" db_sync
    "${manage[@]}" fernet_setup --keystone-user root --keystone-group root
    "${manage[@]}" bootstrap --bootstrap-password "$PASSWORD" --bootstrap-region-id RegionOne \
        --bootstrap-{public,internal,admin}-url="$KEYSTONE"
}

neutron_schema() {
    mariadb --no-defaults -e 'create database neutron character set utf8'
    "$PY" -c 'from neutron.db.migration.cli import main; main()' \
        --config-file "$D/etc/neutron.conf" --subproject neutron upgrade heads
}

octavia_schema() {
    mariadb --no-defaults -e 'create database octavia character set utf8'
    "$PY" /usr/bin/octavia-db-manage --config-file "$D/etc/octavia.conf" upgrade head
}

token() {
    curl -fsm60 -o /dev/null -w '%header{x-subject-token}' -H 'Content-Type: application/json' \
        "$KEYSTONE/auth/tokens" -d '{"auth":{"identity":{"methods":["password"],"password":{"user":
        {"name":"admin","domain":{"id":"default"},"password":"'"$PASSWORD"'"}}},
        "scope":{"project":{"name":"admin","domain":{"id":"default"}}}}}'
}

api() { curl -fsSm60 -H "X-Auth-Token: $TOKEN" -H 'Content-Type: application/json' "$@"; }

register() { # TYPE NAME URL
    local id interface
    id=$(api "$KEYSTONE/services" -d '{"service":{"type":"'"$1"'","name":"'"$2"'"}}' |
        jq -r .service.id)
    for interface in public internal admin; do
        api "$KEYSTONE/endpoints" -d '{"endpoint":{"service_id":"'"$id"'","url":"'"$3"'",
            "interface":"'$interface'","region_id":"RegionOne"}}'
    done
}

catalog() {
    local TOKEN role
    TOKEN=$(token)
    register network neutron "$NEUTRON"
    register load-balancer octavia "$OCTAVIA"
    for role in member admin observer global_observer quota_admin; do
        api "$KEYSTONE/roles" -d '{"role":{"name":"load-balancer_'$role'"}}'
    done
}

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

boot_keystone() {
    phase once keystone_schema
    phase start keystone
    phase once catalog
}

boot_neutron() {
    phase start_ovn
    phase once neutron_schema
    phase start neutron
    phase once octavia_schema
}

boot() { # checkout|installed
    write_config
    together "install_provider $1" 'phase start mariadb'
    together boot_keystone boot_neutron
    start_octavia
}
