# shellcheck shell=bash
# The databases of a new lab: schemas, users and the catalog. Sourced by lab.sh.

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

register() { # TYPE NAME URL
    local id interface
    id=$(api "$KEYSTONE/services" -d '{"service":{"type":"'"$1"'","name":"'"$2"'"}}' |
        jq -r .service.id)
    for interface in public internal admin; do
        api "$KEYSTONE/endpoints" -d '{"endpoint":{"service_id":"'"$id"'","url":"'"$3"'",
            "interface":"'$interface'","region_id":"RegionOne"}}'
    done
}

# Prints the id of the project or role with this name, having made it if it was missing.
ensure() { # project|role NAME
    api "$KEYSTONE/$1s?name=$2" | jq -er ".$1s[0].id // empty" ||
        api "$KEYSTONE/$1s" -d '{"'"$1"'":{"name":"'"$2"'"}}' | jq -er ".$1.id"
}

add_user() { # NAME PROJECT ROLE...
    local user project role
    project=$(ensure project "$2")
    user=$(api "$KEYSTONE/users" -d '{"user":{"name":"'"$1"'","password":"'"$PASSWORD"'"}}' |
        jq -er .user.id)
    for role in "${@:3}"; do
        api -X PUT "$KEYSTONE/projects/$project/users/$user/roles/$(ensure role "$role")"
    done
}

identity() {
    local TOKEN role
    keystone_schema
    start keystone
    TOKEN=$(token)
    register network neutron "$NEUTRON"
    register load-balancer octavia "$OCTAVIA"
    for role in member admin observer global_observer quota_admin; do
        ensure role "load-balancer_$role"
    done
    add_user neutron service admin service
    add_user octavia service admin service
    add_user demo demo member load-balancer_member
    stop keystone
}

make_seed() { # DIRECTORY
    start mariadb
    together identity neutron_schema octavia_schema
    mariadb --no-defaults -e shutdown
    while alive mariadb; do sleep 0.1; done
    rm -rf "$1.partial"
    mkdir "$1.partial"
    mv "$D"/db/{mariadb,fernet} "$1.partial"
    mv "$1.partial" "$1"
}

# Migrations take far longer than the rest of a start, so the first lab does them for all others.
seed() {
    [[ ! -e $D/db/suite ]] || return 0
    local seed
    seed=$CACHE/seeds/$SUITE-$({
        dpkg-query -W mariadb-server-core python3-{keystone,neutron,octavia}
        cat "$HERE/seed.sh"
    } | sha256sum | cut -c-16)
    rm -rf "$D"/db/{mariadb,fernet}
    (
        flock 9
        [[ -d $seed ]] || make_seed "$seed" &>"$D/log/seed.log" 9>&-
    ) 9>"$seed.lock"
    cp -a "$seed"/* "$D/db"
    echo "$SUITE" >"$D/db/suite"
}
