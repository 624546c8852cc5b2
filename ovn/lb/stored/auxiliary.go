package stored

import (
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb/internal/sets"
)

// Auxiliary rows do for a load balancer what its main rows cannot do while they keep the incumbent's
// shape. They hold no intent. The role of one is a purpose and a protocol, as in "probe-tcp".
const (
	// PurposeProbe rows are attached to nothing, and make OVN probe members that no checked key lists.
	PurposeProbe = "probe"
	// PurposeTrial rows do the same for pools whose monitor is on trial.
	PurposeTrial = "trial"
	// PurposeDrain rows keep the connections of members that have left vips.
	PurposeDrain = "drain"
	// PurposeFlush rows move the UDP flows that have stayed on a member after it left vips.
	PurposeFlush = "flush"
	// PurposeReply rows make a gateway translate the replies that members send in fragments.
	PurposeReply = "reply"
	// PurposeRouter rows stand in for a main row on one router, whose name ends their role.
	PurposeRouter = "router"
	// PurposeAnchor rows make a router answer for a VIP that is being taken over from an amphora.
	PurposeAnchor = "anchor"
	// PurposeOutside rows stand in for a main row on the routers meanwhile, without its IPv4 VIPs.
	PurposeOutside = "outside"

	auxiliaryPrefix = "ovnlb-"
)

// PrimerPort is the port of a primer: a backend that a trial lists only so that OVN installs the flows of its probe's source.
const PrimerPort = 1

// AuxiliaryName names an auxiliary row. No id has an underscore, so that separates the id from the role.
func AuxiliaryName(id, role string) string { return auxiliaryPrefix + id + "_" + role }

// ParseAuxiliaryName is the inverse of AuxiliaryName.
func ParseAuxiliaryName(name string) (id, role string, ok bool) {
	rest, marked := strings.CutPrefix(name, auxiliaryPrefix)
	id, role, _ = strings.Cut(rest, "_")
	return id, role, marked && messages.ValidID(id) && role != ""
}

// OnTrial reports whether the row waits for time to pass, which no change in a database announces.
func (r Row) OnTrial() bool { return r.Purpose() == PurposeTrial }

// Flushes reports whether the row's next step is due to time alone.
func (r Row) Flushes() bool { return r.Purpose() == PurposeFlush }

func (r Row) Purpose() string {
	purpose, _, _ := strings.Cut(r.Role, "-")
	return purpose
}

// formatRoles is the value of ovnlb:auxiliary. With it the guard on the main row's external_ids keeps
// two daemons from both inserting an auxiliary row.
func formatRoles(rows []Row) string {
	roles := make([]string, len(rows))
	for i, row := range rows {
		roles[i] = row.Role
	}
	return strings.Join(sets.Sorted(roles), ",")
}
