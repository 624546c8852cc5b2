package messages

// Provider is the name under which Octavia knows a load balancer's provider. In stored data, the
// empty name stands for ProviderOVN.
type Provider string

const (
	// ProviderOVN replaces ovn-octavia-provider, and offers only the features that are switched on.
	ProviderOVN Provider = "ovn"
	// ProviderOVNLB offers everything, including what needs host agents.
	ProviderOVNLB Provider = "ovnlb"
)

// Providers lists the names that one daemon serves.
var Providers = []Provider{ProviderOVN, ProviderOVNLB}

// Features returns what the provider offers, given what the operator has switched on.
func (p Provider) Features(configured Features) Features {
	if p == ProviderOVNLB {
		for _, on := range configured.switches() {
			*on = true
		}
	}
	return configured
}
