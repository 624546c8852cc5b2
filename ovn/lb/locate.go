package lb

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/go-json-experiment/json"

	"ovnlb/messages"
)

// Clients often name the VIP's subnet, or none, for a member on another network of the router. The
// pool's key keeps the subnet that was named, as Octavia does, and ovnlb:found says where the member is.

// found is the value of ovnlb:found.
type found struct {
	Members map[string]string          `json:"members,omitempty"`
	Subnets map[string]messages.Subnet `json:"subnets,omitempty"`
}

// subnetOf returns the subnet that a member is in.
func (intent Intent) subnetOf(member messages.Member) string {
	return cmp.Or(intent.Found[member.ID], member.SubnetID)
}

// networkOf returns the network that a member is on.
func (intent Intent) networkOf(member messages.Member) string {
	return intent.Subnets[intent.subnetOf(member)].NetworkID
}

// Locate finds the members and the proxies, and takes in any news about what the project may use.
func Locate(intent Intent, facts Facts) Intent {
	intent = LocateMembers(locateFronts(intent, facts), facts)
	if rights := facts.Rights(intent.ID); rights.ProjectID != "" {
		intent = locateFronts(Forbid(intent, rights, facts), facts)
	}
	return enlist(intent, facts)
}

// LocateMembers finds those whose address is outside the subnet that was named for them.
func LocateMembers(intent Intent, facts Facts) Intent {
	var routers []string
	earlier, searched := intent.Found, false
	intent.Found = nil
	for _, pool := range intent.Pools {
		for _, member := range pool.Members {
			named := intent.Subnets[member.SubnetID].Prefix
			if !named.IsValid() || named.Contains(member.Address) {
				continue
			}
			if !searched {
				routers, searched = intent.routers(facts), true
				intent.Subnets, intent.Found = maps.Clone(intent.Subnets), map[string]string{}
			}
			homes := homesOf(member.Address, routers, facts)
			if subnet, kept := homes[earlier[member.ID]]; kept { // a namesake that comes later takes nothing away
				homes = map[string]messages.Subnet{earlier[member.ID]: subnet}
			}
			for id, subnet := range homes {
				if len(homes) == 1 {
					intent.Found[member.ID], intent.Subnets[id] = id, subnet
				}
			}
		}
	}
	return intent
}

// NetworksWith lists, for each address, the networks behind a load balancer's routers on which a port has it.
func NetworksWith(addresses []netip.Addr, intent Intent, facts Facts) [][]string {
	networkIDs, routers := make([][]string, len(addresses)), intent.routers(facts)
	for i, address := range addresses {
		for _, subnet := range homesOf(address, routers, facts) {
			if _, ok := facts.PortAt(subnet.NetworkID, address); ok {
				networkIDs[i] = sorted(append(networkIDs[i], subnet.NetworkID))
			}
		}
	}
	return networkIDs
}

func (intent Intent) routers(facts Facts) []string {
	return attachmentsOf(intent.sites(), intent.VIPs, facts).routers
}

// homesOf returns the subnets of the routers that hold an address, by id. If a port has the address
// in some of them, it returns only those.
func homesOf(address netip.Addr, routers []string, facts Facts) map[string]messages.Subnet {
	homes, occupied := map[string]messages.Subnet{}, map[string]messages.Subnet{}
	for _, router := range routers {
		for _, port := range facts.RouterPorts(router) {
			i := slices.IndexFunc(port.Prefixes, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
			if port.Gateway || i < 0 || i >= len(port.SubnetIDs) || !messages.ValidID(port.SubnetIDs[i]) {
				continue
			}
			subnet := messages.Subnet{NetworkID: port.NetworkID, Prefix: port.Prefixes[i]}
			homes[port.SubnetIDs[i]] = subnet
			if _, ok := facts.PortAt(port.NetworkID, address); ok {
				occupied[port.SubnetIDs[i]] = subnet
			}
		}
	}
	if len(occupied) > 0 {
		return occupied
	}
	return homes
}

func formatFound(intent Intent, pools []messages.Pool) string {
	if len(intent.Found) == 0 {
		return ""
	}
	own := found{map[string]string{}, map[string]messages.Subnet{}}
	for _, pool := range pools {
		for _, member := range pool.Members {
			if id := intent.Found[member.ID]; id != "" {
				own.Members[member.ID], own.Subnets[id] = id, intent.Subnets[id]
			}
		}
	}
	return formatJSON("", own)
}

// readFound ignores a damaged value, which the next rendering replaces.
func (d *decoder) readFound(text string) {
	var own found
	if text == "" || json.Unmarshal([]byte(text), &own) != nil {
		return
	}
	for memberID, id := range own.Members {
		if subnet := own.Subnets[id]; messages.ValidID(id) && subnet.NetworkID != "" && subnet.Prefix.IsValid() {
			if d.Intent.Found == nil {
				d.Intent.Found = map[string]string{}
			}
			if _, known := d.Intent.Subnets[id]; !known {
				d.Intent = d.Intent.WithSubnet(id, subnet)
			}
			d.Intent.Found[memberID] = id
		}
	}
}
