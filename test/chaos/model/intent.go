package model

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"

	"ovnlb/messages"
	"ovnlb/test/cloud"
)

// Stored compares a load balancer's rows with what its user asked for, leaving out everything that
// depends on topology or health. So it must hold from the moment that a request is reported done.
func Stored(lb *cloud.LoadBalancer, rows []cloud.Balancer) (findings []Finding) {
	have := facts{}
	for i, row := range rows {
		if i > 0 && rows[i-1].Protocol == row.Protocol {
			findings = append(findings, Finding{Duplicate, lb.ID, "two rows for protocol " + row.Protocol})
		}
		stored(have, row)
	}
	return append(findings, compare(WrongIntent, lb.ID, intended(lb), have)...)
}

// protocols lists those that need a row. The empty one stands for a row without protocol.
func protocols(lb *cloud.LoadBalancer) (names []string) {
	for _, listener := range lb.Listeners {
		names = append(names, strings.ToLower(listener.Protocol))
	}
	for _, pool := range lb.Pools {
		names = append(names, strings.ToLower(pool.Protocol))
	}
	if names == nil {
		return []string{""}
	}
	return distinct(names)
}

func intended(lb *cloud.LoadBalancer) facts {
	want := facts{}
	if lb.Provisioning == messages.Deleted {
		return want
	}
	var additional []string
	for _, vip := range lb.AdditionalVIPs {
		additional = append(additional, vip.Address)
	}
	for _, protocol := range protocols(lb) {
		want.set(map[cloud.AdminDown]string{false: "True", true: "False"}[lb.Disabled], protocol, "enabled")
		want.set(lb.Address, protocol, "neutron:vip")
		want.set(lb.PortID, protocol, "neutron:vip_port_id")
		want.set(additional, protocol, "neutron:additional_vips")
		intendedPools(want, lb, protocol)
	}
	for _, listener := range lb.Listeners {
		value := fmt.Sprint(listener.Port, ":")
		if listener.Pool != nil {
			value += "pool_" + listener.Pool.ID
		}
		want.set(value, strings.ToLower(listener.Protocol), key("listener_", listener.ID, listener.Disabled))
	}
	return want
}

func intendedPools(want facts, lb *cloud.LoadBalancer, protocol string) {
	var monitors, disabled []string
	affinity := 0
	for _, pool := range lb.Pools {
		if !strings.EqualFold(pool.Protocol, protocol) {
			continue
		}
		members := []string{"(pool)"}
		for _, m := range pool.Members {
			members = append(members, fmt.Sprintf("member_%s_%s:%d_%s", m.ID, m.Address, m.Port, subnetOf(lb, m)))
			if m.Disabled {
				disabled = append(disabled, m.ID)
			}
		}
		want.set(members, protocol, key("pool_", pool.ID, pool.Disabled))
		if pool.Monitor != nil {
			monitors = append(monitors, pool.Monitor.ID)
		}
		if pool.Algorithm == "SOURCE_IP" {
			want.set(true, protocol, "hashes addresses only")
		}
		if p := pool.Persistence; p != nil && p.Timeout != nil {
			affinity = max(affinity, *p.Timeout)
		} else if p != nil {
			affinity = max(affinity, 360)
		}
	}
	want.set(monitors, protocol, "monitors")
	want.set(disabled, protocol, "disabled members")
	if affinity > 0 {
		want.set(affinity, protocol, "affinity")
	}
}

func key(prefix, id string, disabled cloud.AdminDown) string {
	if disabled {
		return prefix + id + ":D"
	}
	return prefix + id
}

func stored(have facts, row cloud.Balancer) {
	for name, value := range row.ExternalIDs {
		switch {
		case strings.HasPrefix(name, "pool_"):
			have.set(append(split(value), "(pool)"), row.Protocol, name)
		case name == "neutron:additional_vips":
			have.set(split(value), row.Protocol, name)
		case strings.HasPrefix(name, "listener_"), name == "enabled", name == "neutron:vip", name == "neutron:vip_port_id":
			have.set(value, row.Protocol, name)
		}
	}
	// A value that does not parse shows as missing.
	var monitors, disabled []string
	var statuses map[string]messages.Operating
	_ = json.Unmarshal([]byte(row.ExternalIDs["octavia:healthmonitors"]), &monitors)
	_ = json.Unmarshal([]byte(row.ExternalIDs["neutron:member_status"]), &statuses)
	for id, status := range statuses {
		if status == messages.Offline {
			disabled = append(disabled, id)
		}
	}
	have.set(monitors, row.Protocol, "monitors")
	have.set(disabled, row.Protocol, "disabled members")
	have.set(row.Options["affinity_timeout"], row.Protocol, "affinity")
	if strings.Join(row.SelectionFields, ",") == "ip_dst,ip_src" {
		have.set(true, row.Protocol, "hashes addresses only")
	}
}
