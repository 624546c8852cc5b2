package stored

import (
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"time"

	"github.com/go-json-experiment/json"

	"ovnlb/messages"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/observed"
)

// State is everything in the Northbound database that belongs to one load balancer.
type State struct {
	ID      string        `json:"-"`
	Rows    []Row         `json:"rows"`
	Filters []Filter      `json:"filters,omitempty"`
	Sets    []SourceSet   `json:"sets,omitempty"`
	Groups  []FilterGroup `json:"groups,omitempty"`
	// Auxiliary rows hold no intent, and go with their load balancer.
	Auxiliary []Row `json:"auxiliary,omitempty"`
}

// Row is a Load_Balancer row, with its health checks and the names of its attachments.
type Row struct {
	UUID            string            `json:"uuid"`
	Role            string            `json:"role,omitzero"` // of an auxiliary row
	Protocol        messages.Protocol `json:"protocol"`
	VIPs            map[string]string `json:"vips"`
	ExternalIDs     map[string]string `json:"external_ids"`
	Options         map[string]string `json:"options"`
	Mappings        map[string]string `json:"ip_port_mappings"`
	SelectionFields []string          `json:"selection_fields"`
	Checks          []Check           `json:"health_checks"`
	Switches        []string          `json:"switches"`
	Routers         []string          `json:"routers"`
	// Age is how long this process has seen a flush row unchanged. It is zero for other rows.
	Age time.Duration `json:"-"`
}

// Check is a Load_Balancer_Health_Check row. One that is still to be inserted has no UUID.
type Check struct {
	UUID        string            `json:"uuid"`
	VIP         string            `json:"vip"`
	Options     map[string]string `json:"options"`
	ExternalIDs map[string]string `json:"external_ids"`
}

// Filter is an ACL on one switch.
type Filter struct {
	UUID      string `json:"uuid"`
	Switch    string `json:"switch"`
	Direction string `json:"direction"`
	Match     string `json:"match"`
	Action    string `json:"action"`
	Priority  int    `json:"priority"`
}

// SourceSet is an Address_Set of the sources that some listeners deny.
type SourceSet struct {
	// Name follows from the load balancer and the contents.
	Name string `json:"name"`
	// Damaged means that its addresses are no longer those that it was made with.
	Damaged bool `json:"damaged,omitzero"`

	// The set holds what is within one range, and in none of the allowed ones.
	Within  netip.Prefix   `json:"-"`
	Allowed []netip.Prefix `json:"-"`
}

// Addresses yields the contents of a set that is to be made.
func (s SourceSet) Addresses() iter.Seq[netip.Prefix] { return sets.Complement(s.Within, s.Allowed) }

func (f Filter) String() string {
	return fmt.Sprintf("filter on %s: %s %s %.2000s", f.Switch, f.Action, f.Direction, f.Match)
}

func (c Check) Means(other Check) bool {
	return c.VIP == other.VIP && maps.Equal(c.Options, other.Options) && maps.Equal(c.ExternalIDs, other.ExternalIDs)
}

func CountedNetworks(rows []Row) (networkIDs []string) {
	for _, row := range rows {
		var counts map[string]int
		_ = json.Unmarshal([]byte(row.ExternalIDs[keySwitches]), &counts) // absent on a provider network
		for name := range counts {
			networkIDs = append(networkIDs, observed.NetworkOf(name))
		}
	}
	return sets.Sorted(networkIDs)
}
