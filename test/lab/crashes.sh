# shellcheck shell=bash
# Restarting services that crash, as systemd does, and recording that they did. Sourced by lab.sh.

MOST_RESTARTS=5

# Runs as the parent of one service. "stop" first removes the PID file, so a service that fails
# while the file still names it has crashed.
keep() { # NAME CMD...
    local name=$1 file=/run/lab/$1.pid pid status=0
    setsid "${@:2}" >&2 &
    pid=$!
    echo $pid >"$file"
    exec >&2 # "spawn" reads the old output to its end, and so waits for the file
    wait $pid 2>/dev/null || status=$?
    [[ $status != 0 && $(cat "$file" 2>/dev/null) == "$pid" ]] || return 0
    if ((status > 128)); then status="signal $(kill -l "$status")"; else status="status $status"; fi
    echo "$name ended with $status at $(date -u +%T)" >>"$D/log/crashes.log"
    kill -KILL -- "-$pid" 2>/dev/null || true
    (($(grep -c "^$name " "$D/log/crashes.log") <= MOST_RESTARTS)) || return 0
    sleep 1 # meanwhile "wait_for" notices a service that cannot start at all
    [[ $(cat "$file" 2>/dev/null) != "$pid" ]] || start "$name"
}

# The daemon is restarted by its shim, an actor by its supervisor, and a guest's service by systemd.
crashes() {
    cat "$D"/log/crashes.log "$D"/log/*/crashes.log 2>/dev/null || true
    [[ ! -e $D/log/driver-agent.log ]] ||
        sed -nE 's/^\S+ ([0-9:]+).* (ovnlb .*); starting it again .*/\2 at \1/p' "$D/log/driver-agent.log"
    grep -shF 'an actor crashed' "$D"/log/{driver-agent,host-agent@*,*/host-agent}.log |
        cut -c-400 | sed 's/^/ovnlb logged: /' || true
}
