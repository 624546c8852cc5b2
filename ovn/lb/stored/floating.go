package stored

import (
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/ovn/lb/intent"
	"ovnlb/ovn/lb/locate"
)

func SetFloatingIPs(f locate.Floating, keys, old map[string]string) {
	SetKey(keys, keyVIPFloatingIP, JoinAddresses(f[:1].All()))
	SetKey(keys, keyAdditionalFIPs, FormatList(old[keyAdditionalFIPs], SplitList(JoinAddresses(f[1:].All()))))
}

// FloatingIPs lists the floating IPs that the row has stored.
func (r Row) FloatingIPs() []string {
	return append(SplitList(r.ExternalIDs[keyVIPFloatingIP]), SplitList(r.ExternalIDs[keyAdditionalFIPs])...)
}

// hasUncountedVIP tells the same from a row alone, since ls_refs leaves out provider networks.
func hasUncountedVIP(intent intent.Intent, switchCounts string) bool {
	return slices.ContainsFunc(intent.VIPs, func(vip messages.VIP) bool {
		networkID := intent.Subnets[vip.SubnetID].NetworkID
		return networkID != "" && !strings.Contains(switchCounts, networkID+`"`)
	})
}
