package protocol

// Service is something that the holder of a lock needs.
type Service string

const (
	DriverAgent Service = "octavia-driver-agent"
	OctaviaAPI  Service = "Octavia's API"
	Neutron     Service = "Neutron"
	Northbound  Service = "the Northbound database"
)

// What the holder of each lock needs: to follow health, and to sweep and take over.
var (
	SouthNeeds = []Service{Northbound, DriverAgent}
	NorthNeeds = []Service{DriverAgent, OctaviaAPI, Neutron}
)

// Failures counts, for each service, the checks in a row that it has failed.
type Failures map[Service]int

// Lacking returns a service for want of which a lock should go to another daemon. One failure is
// not enough, since a handover makes the next holder look at every load balancer.
func (f Failures) Lacking(needs []Service) (_ Service, found bool) {
	for _, service := range needs {
		if f[service] >= 2 {
			return service, true
		}
	}
	return "", false
}
