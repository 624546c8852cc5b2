package stored

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"ovnlb/messages"
)

// FilterGroup is a Port_Group that holds a second copy of some filters. Neutron's sync tool deletes the ACLs of every
// switch, but spares a group that is not its own. A group's ACLs apply on each switch that has one of its ports.
type FilterGroup struct {
	// Name follows from the load balancer and the contents.
	Name string `json:"name"`
	// Damaged means that its ACLs are no longer those that it was made with.
	Damaged bool `json:"damaged,omitzero"`

	// These are set only in a group that is to be made.
	PortRows []string `json:"-"`
	Filters  []Filter `json:"-"`
}

// A group's name may hold only letters, digits and underscores.
const filterGroupPrefix = "ovnlb_filter_"

func NewFilterGroup(loadBalancerID string, portRows []string, filters []Filter) FilterGroup {
	// The rows and Octavia give the listeners in different orders, and both must lead to one name.
	slices.SortFunc(filters, func(a, b Filter) int { return strings.Compare(a.Match, b.Match) })
	digest := sha256.New()
	fmt.Fprint(digest, portRows)
	for _, filter := range filters {
		fmt.Fprintln(digest, filter.Direction, filter.Match)
	}
	name := fmt.Sprintf("%s%.8x_%s", filterGroupPrefix, digest.Sum(nil), strings.ReplaceAll(loadBalancerID, "-", "_"))
	return FilterGroup{Name: name, PortRows: portRows, Filters: filters}
}

// FilterGroupOwner returns the load balancer of a group, or nothing if the group is not ours.
func FilterGroupOwner(name string) string {
	rest, ours := strings.CutPrefix(name, filterGroupPrefix)
	if !ours {
		return ""
	}
	_, id, _ := strings.Cut(rest, "_")
	if id = strings.ReplaceAll(id, "_", "-"); !messages.ValidID(id) {
		return ""
	}
	return id
}
