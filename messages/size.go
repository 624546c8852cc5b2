package messages

// Size is what a flavor says of a load balancer's proxies. A zero leaves the choice to the host.
type Size struct {
	Proxies int `json:"proxies,omitzero"`
	// These three hold for each proxy.
	CPUs        float64 `json:"cpus,omitzero"`
	MemoryMiB   int     `json:"memory_mib,omitzero"`
	Connections int     `json:"connections,omitzero"`
	// Hosts is the label of a set of dedicated hosts.
	Hosts string `json:"hosts,omitzero"`
}

// Resources are what a host has for proxies, or what proxies have reserved.
type Resources struct {
	MemoryMiB int     `json:"memory_mib"`
	CPUs      float64 `json:"cpus"`
}

// Plus adds some times another amount.
func (r Resources) Plus(times int, other Resources) Resources {
	return Resources{r.MemoryMiB + times*other.MemoryMiB, r.CPUs + float64(times)*other.CPUs}
}

// Share returns the larger of the fractions that its memory and its processors are of a whole.
func (r Resources) Share(whole Resources) float64 {
	return max(float64(r.MemoryMiB)/float64(max(whole.MemoryMiB, 1)), r.CPUs/max(whole.CPUs, 1e-9))
}

// usualMemoryMiB is what a proxy with no size reserves. It may use far more, but few of them do at any one time.
const usualMemoryMiB = 24

// Reserved is what each proxy of this size takes from its host's room. What a flavor names is reserved in full.
func (s Size) Reserved() Resources {
	if s.MemoryMiB == 0 {
		return Resources{usualMemoryMiB, s.CPUs}
	}
	return Resources{s.MemoryMiB, s.CPUs}
}

// Offer is what a host has for proxies.
type Offer struct {
	Resources
	// Connections is the most that one proxy there can take.
	Connections int `json:"connections"`
	// Label, unless it is empty, keeps the host for the flavors that name it.
	Label string `json:"label,omitzero"`
	// Keepalived means that proxies there can hold a VIP.
	Keepalived bool `json:"keepalived,omitzero"`
	// Unbounded says why proxies there cannot be given limits, if that is so.
	Unbounded string `json:"unbounded,omitzero"`
}

// Limit is something of which a proxy can have all that it may.
type Limit string

const (
	LimitCPU    Limit = "cpu"
	LimitMemory Limit = "memory"
	// LimitPackets is the rate of those that the kernel forwards.
	LimitPackets Limit = "packets"
)

// Limits lists them all.
var Limits = []Limit{LimitCPU, LimitMemory, LimitPackets}
