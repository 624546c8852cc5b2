package messages

import "slices"

// Access is what a project may do on a network with its own credentials. Each level includes those before it.
type Access uint8

const (
	// NoAccess is what a project has to another's private network.
	NoAccess Access = iota
	// ExternalAccess lets its routers reach the network, and lets it have a VIP there, but no other port.
	ExternalAccess
	// SharedAccess lets it make ports, with addresses that Neutron chooses.
	SharedAccess
	// OwnerAccess also lets it choose the addresses.
	OwnerAccess
)

// EveryProject stands for all of them in a Sharing.
const EveryProject = "*"

// Sharing says which projects may use a network. Its owner can change that at any time.
type Sharing struct {
	OwnerID                string
	SharedWith, ExternalTo []string
}

// Access returns what one project may do.
func (s Sharing) Access(projectID string) Access {
	includes := func(projectIDs []string) bool {
		return slices.Contains(projectIDs, projectID) || slices.Contains(projectIDs, EveryProject)
	}
	switch {
	case s.OwnerID == projectID:
		return OwnerAccess
	case includes(s.SharedWith):
		return SharedAccess
	case includes(s.ExternalTo):
		return ExternalAccess
	}
	return NoAccess
}
