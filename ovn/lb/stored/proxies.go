package stored

import (
	"crypto/sha256"
	"fmt"
	"maps"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
)

const keyProxies = "ovnlb:proxies"

// storedProxies is the value of ovnlb:proxies, which the first row has.
type storedProxies struct {
	Digest  string                     `json:"digest"`
	Fronts  []intent.Front             `json:"fronts,omitempty"`
	Subnets map[string]messages.Subnet `json:"subnets,omitempty"`
	Proxies []intent.Proxy             `json:"proxies,omitempty"`

	StandIns []messages.Policy           `json:"stand_ins,omitempty"`
	Routes   map[string][]messages.Route `json:"routes,omitempty"`
	EverHeld bool                        `json:"ever_held,omitzero"`
	Handover messages.Handover           `json:"handover,omitzero"`
}

func (e encoder) formatProxies() string {
	if e.Intent.ProxyDigest == "" || e.Protocol != intent.ProtocolsOf(e.Intent.LoadBalancer)[0] {
		return ""
	}
	intent := e.Intent
	own := storedProxies{intent.ProxyDigest, intent.Fronts, map[string]messages.Subnet{}, intent.Registered, intent.StandIns, intent.Routes, intent.EverHeld, intent.Handover}
	for _, front := range intent.Fronts {
		if subnet, known := intent.Subnets[front.SubnetID]; known {
			own.Subnets[front.SubnetID] = subnet
		}
	}
	return e.writeJSON(keyProxies, own)
}

// readProxies ignores a damaged value, which the next rendering replaces.
func (d *decoder) readProxies(text string) {
	own, err := readJSON[storedProxies](d, keyProxies, text)
	if text == "" || err != nil {
		return
	}
	d.Intent.ProxyDigest, d.Intent.Fronts, d.Intent.Registered = own.Digest, own.Fronts, own.Proxies
	d.Intent.StandIns, d.Intent.Routes, d.Intent.EverHeld, d.Intent.Handover = own.StandIns, own.Routes, own.EverHeld, own.Handover
	if len(own.Subnets) > 0 {
		maps.Copy(own.Subnets, d.Intent.Subnets)
		d.Intent.Subnets = own.Subnets
	}
}

// ProxyDigest changes with anything that a user has asked the proxies for.
func ProxyDigest(intent intent.Intent) string {
	listeners, pools := intent.ProxiedObjects()
	parts := []any{listeners, pools, intent.Fronts}
	if len(intent.Routes) > 0 { // Without any, the digest is the one that running proxies already have.
		parts = append(parts, intent.Routes)
	}
	return fmt.Sprintf("%.12x", sha256.Sum256(marshal(parts)))
}

// ProtectionDigest changes with anything that says who may reach what through the proxies.
func ProtectionDigest(wanted intent.Intent) string {
	listeners, _ := wanted.ProxiedObjects()
	var rules []any
	for _, l := range listeners {
		s := l.Settings
		rules = append(rules, l.Port, l.AllowedCIDRs, l.Policies, s.ClientAuthentication, s.ClientCA, s.ClientCRL, s.TLS)
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(marshal(rules)))
}
