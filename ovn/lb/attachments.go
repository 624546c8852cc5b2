package lb

import (
	"encoding/hex"
	"hash/fnv"
	"slices"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/internal/sets"
	"ovnlb/ovn/lb/locate"
	"ovnlb/ovn/lb/observed"
	"ovnlb/ovn/lb/stored"
)

// withInherited adds the inherited attachments that still hold some row.
func withInherited(h locate.Attachments, inherited []string, rows []stored.Row) locate.Attachments {
	for _, name := range inherited {
		for _, row := range rows {
			if slices.Contains(row.Switches, name) {
				h.Switches = sets.Sorted(append(h.Switches, name))
			}
			if slices.Contains(row.Routers, name) {
				h.Routers = sets.Sorted(append(h.Routers, name))
			}
		}
	}
	return h
}

// Inheritance lists what holds the rows although the intent does not explain it. Someone may
// depend on such an attachment, so adoption keeps it.
func Inheritance(state stored.State, intent intent.Intent, facts observed.Facts) (names []string) {
	due := locate.AttachmentsOf(locate.Sites(intent), intent.VIPs, facts)
	for _, row := range state.Rows {
		names = slices.Concat(names, sets.Without(row.Switches, due.Switches), sets.Without(row.Routers, due.Routers))
	}
	return sets.Sorted(names)
}

// VIPSwitchMissing reports whether the main VIP's network has no switch.
func VIPSwitchMissing(intent intent.Intent, facts observed.Facts) bool {
	exists, _ := facts.Switch(intent.Subnets[intent.VIPs[0].SubnetID].NetworkID)
	return !exists
}

// switchCounts is ls_refs. Only the incumbent reads it.
func switchCounts(intent intent.Intent, pools []messages.Pool, facts observed.Facts) map[string]int {
	intent.Pools = pools
	byNetwork := map[string]int{}
	for subnetID := range intent.Permitted().SubnetIDs {
		byNetwork[intent.Subnets[subnetID].NetworkID]++
	}
	counts := map[string]int{}
	for networkID, count := range byNetwork {
		if locate.Carries(networkID, facts) {
			counts[observed.SwitchName(networkID)] = count
		}
	}
	return counts
}

// permittedSites lists those to which the rows may be attached.
func permittedSites(intent intent.Intent) []locate.Site {
	if intent.Forbidden[intent.ID] {
		return nil
	}
	return locate.Sites(intent.Permitted())
}

// attachmentDigest covers attachments and filters, which lie outside the row. With it the guard on
// external_ids covers them too, so a daemon that has not seen a new one cannot overlook it.
func attachmentDigest(h locate.Attachments, filters []stored.Filter) string {
	digest := fnv.New64a()
	for _, name := range slices.Concat(h.Switches, h.Routers) {
		digest.Write([]byte(name))
	}
	rules := make([]string, len(filters))
	for i, filter := range filters {
		rules[i] = filter.Switch + filter.Match
	}
	for _, rule := range sets.Sorted(rules) {
		digest.Write([]byte(rule))
	}
	return hex.EncodeToString(digest.Sum(nil))
}
