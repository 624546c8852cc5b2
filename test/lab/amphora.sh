# shellcheck shell=bash
# The amphora provider, with namespaces for machines. Sourced by lab.sh.

has_amphora() { [[ -e /run/lab/amphora ]]; }

amphora_config() {
    echo "[certificates]
ca_certificate = $D/etc/amphora-ca.pem
ca_private_key = $D/etc/amphora-ca.pem
[controller_worker]
client_ca = $D/etc/amphora-ca.pem
amp_flavor_id = lab
amp_active_wait_sec = 0
[haproxy_amphora]
base_cert_dir = /run/lab/amphora-certificates
[health_manager]
heartbeat_key = lab
heartbeat_timeout = 30
health_update_threads = 1
stats_update_threads = 1"
}

set_amphora_drivers() { # COMPUTE_DRIVER AMPHORA_DRIVER
    sed -i "s/^compute_driver = .*/compute_driver = $1/; s/^amphora_driver = .*/amphora_driver = $2/" \
        "$D/etc/octavia.conf"
    stop octavia-api
    stop driver-agent
    start_octavia
}

start_amphora() {
    ! has_amphora || return 0
    touch /run/lab/amphora
    [[ -e $D/etc/amphora-ca.pem ]] || openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=lab \
        -keyout "$D/etc/amphora-ca.pem" -out "$D/etc/amphora-ca.pem" 2>/dev/null
    cp -r "$HERE"/amphora/* "$D/provider"
    set_amphora_drivers lab lab
    octavia health-manager /usr/bin/octavia-health-manager
    octavia heartbeats -m lab_amphora.heartbeats
}

stop_amphora() {
    has_amphora || return 0
    rm /run/lab/amphora
    stop heartbeats
    stop health-manager KILL
    set_amphora_drivers compute_noop_driver amphora_noop_driver
}
