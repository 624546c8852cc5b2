package stored

import (
	"crypto/sha256"
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/internal/sets"
)

const recordVersion = 1

// record is the value of ovnlb:record: what the incumbent's keys cannot express about one row.
type record struct {
	Version int    `json:"v"`
	Name    string `json:"name,omitzero"`
	Created int64  `json:"created,omitzero"`
	Owner   string `json:"project,omitzero"`
	// Protocols names all the load balancer's rows, so that the loss of one shows in the others.
	Protocols  []messages.Protocol        `json:"protocols"`
	VIPSubnets []string                   `json:"vip_subnets"`
	Subnets    map[string]messages.Subnet `json:"subnets,omitempty"`
	Inherited  []string                   `json:"inherited,omitempty"`
	Seal       string                     `json:"seal,omitzero"`
	// The rest is by id, and leaves out objects that have the defaults.
	Listeners map[string]listenerRecord `json:"listeners,omitempty"`
	Pools     map[string]poolRecord     `json:"pools,omitempty"`
	Members   map[string]memberRecord   `json:"members,omitempty"`
}

type listenerRecord struct {
	AllowedCIDRs []netip.Prefix `json:"allowed_cidrs"`
	// Closed means that the listener is withdrawn because its sources cannot be filtered.
	Closed bool `json:"closed,omitzero"`
}

type poolRecord struct {
	Algorithm   messages.Algorithm `json:"algorithm"`
	Persistence int                `json:"persistence,omitzero"`
	Monitor     *messages.Monitor  `json:"monitor,omitzero"`
}

type memberRecord struct {
	Disabled bool `json:"disabled,omitzero"`
	Weight   int  `json:"weight"`
	Backup   bool `json:"backup,omitzero"`
}

var (
	defaultPool   = poolRecord{Algorithm: messages.SourceIPPort}
	defaultMember = memberRecord{Weight: 1}
)

func newRecord(wanted intent.Intent, listeners []messages.Listener, pools []messages.Pool, closed bool) record {
	r := record{
		Version: recordVersion, Name: wanted.Name, Created: wanted.Created, Owner: wanted.Owner,
		Protocols: intent.ProtocolsOf(wanted.LoadBalancer), Inherited: wanted.Inherited,
		Subnets:   map[string]messages.Subnet{},
		Listeners: map[string]listenerRecord{}, Pools: map[string]poolRecord{}, Members: map[string]memberRecord{},
	}
	remember := func(subnetID string) {
		if subnet, known := wanted.Subnets[subnetID]; known {
			r.Subnets[subnetID] = subnet
		}
	}
	for _, vip := range wanted.VIPs {
		r.VIPSubnets = append(r.VIPSubnets, vip.SubnetID)
		remember(vip.SubnetID)
	}
	for _, listener := range listeners {
		if len(listener.AllowedCIDRs) > 0 {
			r.Listeners[listener.ID] = listenerRecord{listener.AllowedCIDRs, closed}
		}
	}
	for _, pool := range pools {
		if own := (poolRecord{pool.Algorithm, pool.Persistence, intent.WithoutCheck(pool.Monitor)}); own != defaultPool {
			r.Pools[pool.ID] = own
		}
		for _, member := range pool.Members {
			if own := (memberRecord{member.Disabled, member.Weight, member.Backup}); own != defaultMember {
				r.Members[member.ID] = own
			}
			remember(member.SubnetID)
		}
	}
	return r
}

// formatRecord keeps a higher version that a later release has written.
func (e encoder) formatRecord(seal string) string {
	own := newRecord(e.Intent, e.Listeners, e.Pools, e.Closed)
	if own.Seal = seal; e.extended[keyRecord] {
		own.Version = max(own.Version, versionOf(e.old[keyRecord]))
	}
	return e.writeJSON(keyRecord, own)
}

// versionOf reads only the version, so it also works on a record whose other fields have changed their shape.
func versionOf(text string) int {
	var header struct {
		Version int `json:"v"`
	}
	if json.Unmarshal([]byte(text), &header) != nil {
		return 0
	}
	return header.Version
}

// stamp digests a row's intent. The incumbent marks a disabled member only by storing OFFLINE
// for it, so those members count too.
func stamp(protocol messages.Protocol, keys map[string]string, health map[string]messages.Operating) string {
	names, offline := make([]string, 0, 16), []string{}
	for key := range keys {
		if isIntentKey(key) {
			names = append(names, key)
		}
	}
	for id, status := range health {
		if status == messages.Offline {
			offline = append(offline, id)
		}
	}
	slices.Sort(names)
	slices.Sort(offline)

	text := append(append(make([]byte, 0, scratchSize), protocol...), 0)
	for _, key := range names {
		text = append(append(text, key...), 0)
		text = append(append(text, keys[key]...), 0)
	}
	for _, id := range offline {
		text = append(append(text, id...), 0)
	}
	digest := sha256.Sum256(text)
	return hex.EncodeToString(digest[:16])
}

// Stamps changes whenever ovnlb writes another intent.
func (s State) Stamps() string {
	var stamps []string
	for _, row := range s.Rows {
		stamps = append(stamps, row.ExternalIDs[KeyStamp])
	}
	return strings.Join(sets.Sorted(stamps), "")
}
