package messages

// Provider is the name under which Octavia knows a load balancer's provider. In stored data, the
// empty name stands for ProviderOVN.
type Provider string

const (
	// ProviderOVN replaces ovn-octavia-provider, and offers all that OVN can do alone.
	ProviderOVN Provider = "ovn"
	// ProviderOVNLB offers everything, including what needs host agents.
	ProviderOVNLB Provider = "ovnlb"
)

// Providers lists the names that one daemon serves.
var Providers = []Provider{ProviderOVN, ProviderOVNLB}
