package models

import (
	"cmp"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"ovnlb/messages"
)

// Flavor is a flavor profile's data, which the shim has validated.
type Flavor struct {
	ProxyTCP *bool `json:"proxy_tcp"`
	ProxyUDP *bool `json:"proxy_udp"`
	messages.Size
}

func (m Flavor) apply(lb *messages.LoadBalancer) error {
	if lb.Size = m.Size; m.ProxyTCP != nil {
		lb.ProxyTCP, lb.DirectTCP = *m.ProxyTCP, !*m.ProxyTCP
	}
	if m.ProxyUDP != nil {
		lb.ProxyUDP, lb.DirectUDP = *m.ProxyUDP, !*m.ProxyUDP
	}
	return cmp.Or(between("proxies", m.Proxies, 0, 16), between("cpus", int(m.CPUs), 0, 64),
		between("memory_mib", m.MemoryMiB, 0, 1<<20), between("connections", m.Connections, 0, 500_000),
		CheckOptionalID("hosts", m.Hosts))
}

// Zone is an availability zone. Octavia gives its profile's data in a creation, and everywhere else only its name.
type Zone struct {
	Name  string   `json:"-"`
	Zones []string `json:"zones"`
	// ComputeZone is in the profile of a load balancer that has come from the amphora.
	ComputeZone string `json:"compute_zone"`
}

func (m *Zone) UnmarshalJSONFrom(in *jsontext.Decoder) error {
	type profile Zone
	if *m = (Zone{}); in.PeekKind() == '"' {
		return json.UnmarshalDecode(in, &m.Name)
	}
	err := json.UnmarshalDecode(in, (*profile)(m))
	if len(m.Zones) == 0 && m.ComputeZone != "" {
		m.Zones = []string{m.ComputeZone}
	}
	return err
}
