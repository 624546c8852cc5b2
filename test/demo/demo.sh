#!/bin/bash
# Builds load balancers with the openstack client and sends them requests. Runs inside a lab.
set -euo pipefail

as_admin() { OS_USERNAME=admin OS_PROJECT_NAME=admin "$@"; }
export OS_USERNAME=demo OS_PROJECT_NAME=demo

step() { printf '\n== %s\n' "$*"; }

# Shows an openstack command, and prints nothing of its outcome unless it fails.
os() {
    echo "\$ openstack $*"
    openstack "$@" >/dev/null
}

value() { # COLUMN COMMAND...
    openstack "${@:2}" -f value -c "$1"
}

wait_until() { # DESCRIPTION CMD...
    local deadline=$((SECONDS + 60))
    until "${@:2}"; do
        ((SECONDS < deadline)) || { echo "demo: gave up waiting until $1" >&2; exit 1; }
        sleep 0.2
    done
}

machine() { # NAME ADDRESS CHASSIS
    local port
    port=$(value id port create --network demo --fixed-ip "ip-address=$2" "$1")
    "$LAB_SH" plug "$1" "$port" "$3"
    echo "$1 is up at $2, on the chassis $3"
}

declare -A servers
start_server() { # MACHINE
    mkdir -p "$TMPDIR/$1/api"
    echo "$1" | tee "$TMPDIR/$1/index.html" >"$TMPDIR/$1/api/index.html"
    ip netns exec "$1" python3 -c "
import http.server, os, socketserver
os.chdir('$TMPDIR/$1')
socketserver.TCPServer.allow_reuse_address = True
socketserver.ThreadingTCPServer(('', 8080), http.server.SimpleHTTPRequestHandler).serve_forever()
" 2>/dev/null &
    servers[$1]=$!
}

requests() { # CLIENT ADDRESS
    for _ in {1..20}; do
        ip netns exec "$1" curl -sm2 "http://$2/" || echo "no answer"
    done
}

answered_by() { # CLIENT ADDRESS MACHINE...
    answers=$(requests "$1" "$2")
    [[ $(sort -u <<<"$answers" | xargs) == "${*:3}" ]]
}

show_requests_from() { # CLIENT ADDRESS MACHINE...
    wait_until "the requests from $1 are answered by ${*:3}" answered_by "$@"
    echo "20 times curl http://$2/ from $1, answered by:"
    xargs -n 10 echo " " <<<"$answers"
}

show_requests() { # MACHINE...
    show_requests_from client 10.0.1.100 "$@"
    show_requests_from outside "$floating_ip" "$@"
}

pool_is() { [[ $(value operating_status loadbalancer pool show web) == "$1" ]]; }

show_members() { # POOL_STATUS
    wait_until "the pool is $1" pool_is "$1"
    echo "Octavia says that the pool is $1:"
    openstack loadbalancer member list web -c name -c address -c operating_status
}

# Octavia would find it in Barbican. The lab's Octavia reads a directory.
make_certificate() { # REF NAME
    openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj "/CN=$2" \
        -addext "subjectAltName=DNS:$2" -out "$LAB_DIR/certs/$1.crt" \
        -keyout "$LAB_DIR/certs/$1.key" 2>/dev/null
}

shop_answers() { # CLIENT ADDRESS PATH MACHINE
    answer=$(ip netns exec "$1" curl -fsm2 --cacert "$LAB_DIR/certs/shop.crt" \
        --resolve "shop.example:443:$2" -w 'over HTTP/%{http_version}' "https://shop.example$3" | xargs)
    [[ $answer == "$4 "* ]]
}

show_shop_from() { # CLIENT ADDRESS
    local route
    for route in /=web1 /api/=web2; do
        wait_until "${route#*=} answers $1" shop_answers "$@" "${route%=*}" "${route#*=}"
        echo "curl https://shop.example${route%=*} at $2 from $1, answered by $answer"
    done
}

step "The admin makes the public network, which leads to the machine \"outside\""
as_admin os network create public --external --provider-network-type flat \
    --provider-physical-network public
as_admin os subnet create public --network public --subnet-range 203.0.113.0/24 --no-dhcp

step "A tenant makes a network with a router, two web servers and a client"
os network create demo
os subnet create demo --network demo --subnet-range 10.0.1.0/24 --no-dhcp \
    --allocation-pool start=10.0.1.200,end=10.0.1.250
os router create demo --external-gateway public
os router add subnet demo demo
os security group rule create default --protocol tcp --dst-port 8080
machine web1 10.0.1.11 compute1
machine web2 10.0.1.12 compute2
machine client 10.0.1.20 compute1
start_server web1
start_server web2

step "A load balancer, made by ovnlb"
os loadbalancer create --name demo --provider ovn --vip-subnet-id demo --vip-address 10.0.1.100 \
    --wait
os loadbalancer listener create demo --name web --protocol TCP --protocol-port 80 --wait
os loadbalancer pool create --name web --listener web --protocol TCP \
    --lb-algorithm SOURCE_IP_PORT --wait
os loadbalancer member create web --name web1 --address 10.0.1.11 --protocol-port 8080 --wait
os loadbalancer member create web --name web2 --address 10.0.1.12 --protocol-port 8080 --wait
os loadbalancer healthmonitor create web --type TCP --delay 1 --timeout 1 --max-retries 1 \
    --max-retries-down 2 --wait
floating_ip=$(value floating_ip_address floating ip create public \
    --port "$(value vip_port_id loadbalancer show demo)")
echo "Its floating IP is $floating_ip, on the chassis gateway"

step "Both servers answer"
show_requests web1 web2

step "web2's server is killed"
kill "${servers[web2]}"
show_members DEGRADED
show_requests web1

step "It comes back"
start_server web2
show_members ONLINE
show_requests web1 web2

step "The load balancer's actor"
id=$(value id loadbalancer show demo)
echo "\$ ovnlb status $id"
ovnlb status "$id"

step "A second load balancer terminates TLS and routes by path, with no virtual machine"
make_certificate shop shop.example
os loadbalancer create --name shop --provider ovnlb --vip-subnet-id demo --vip-address 10.0.1.101 \
    --wait
os loadbalancer pool create --name pages --loadbalancer shop --protocol HTTP \
    --lb-algorithm ROUND_ROBIN --wait
os loadbalancer member create pages --address 10.0.1.11 --protocol-port 8080 --wait
os loadbalancer pool create --name api --loadbalancer shop --protocol HTTP \
    --lb-algorithm ROUND_ROBIN --wait
os loadbalancer member create api --address 10.0.1.12 --protocol-port 8080 --wait
os loadbalancer listener create shop --name shop --protocol TERMINATED_HTTPS --protocol-port 443 \
    --default-tls-container-ref shop --default-pool pages --wait
os loadbalancer l7policy create shop --name api --action REDIRECT_TO_POOL --redirect-pool api --wait
# With --wait, the client makes the rule and then fails, because it looks for it under the wrong id.
os loadbalancer l7rule create api --type PATH --compare-type STARTS_WITH --value /api/
floating_ip=$(value floating_ip_address floating ip create public \
    --port "$(value vip_port_id loadbalancer show shop)")
show_shop_from client 10.0.1.101
show_shop_from outside "$floating_ip"

step "Its two proxies run on host agents"
echo "\$ ovnlb agents"
ovnlb agents

step "A third is an amphora's, for which a network namespace stands in here"
"$LAB_SH" start amphora
os loadbalancer create --name old --provider amphora --vip-subnet-id demo --vip-address 10.0.1.102 \
    --wait
os loadbalancer listener create old --name old --protocol HTTP --protocol-port 80 --wait
os loadbalancer pool create --name old --listener old --protocol HTTP --lb-algorithm ROUND_ROBIN --wait
os loadbalancer member create old --address 10.0.1.11 --protocol-port 8080 --wait
show_requests_from client 10.0.1.102 web1

step "The operator moves it to ovnlb, while a client keeps asking"
id=$(value id loadbalancer show old)
while [[ ! -e $TMPDIR/moved ]]; do
    ip netns exec client curl -sm5 http://10.0.1.102/ || echo "no answer"
    sleep 0.05
done >"$TMPDIR/answers" &
asking=$!
for command in "plan $id" "start $id" "finish --wait 1m $id"; do
    echo "\$ ovnlb migrate $command"
    read -ra words <<<"$command"
    ovnlb migrate "${words[@]}" --config-file "$LAB_DIR/etc/octavia.conf"
done
touch "$TMPDIR/moved"
wait $asking
echo "Its provider is now $(value provider loadbalancer show old). Meanwhile the client was answered by:"
sort "$TMPDIR/answers" | uniq -c
[[ $(sort -u "$TMPDIR/answers") == web1 ]]
echo
