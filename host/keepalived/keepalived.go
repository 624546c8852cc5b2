// Package keepalived writes the configuration with which a load balancer's proxies elect the one that holds its VIPs.
// It does no I/O.
package keepalived

import (
	"fmt"
	"strings"

	"ovnlb/messages"
)

// The files in its directory.
const (
	ConfigFile = "keepalived.conf"
	// RankFile holds a Rank. keepalived follows it by itself.
	RankFile = "rank"
)

// Rank is added to a priority that all proxies share. Among equals, the holder stays.
type Rank int

const (
	// Unfit makes a proxy give the VIPs up, even if no other takes them.
	Unfit     Rank = -254
	Fit       Rank = 0
	Preferred Rank = 50
)

// Arguments run it in the foreground, with its directory at a path.
func Arguments(directory string) []string {
	return []string{"--dont-fork", "--log-console", "--no-syslog", "--vrrp", "--use-file", directory + "/" + ConfigFile}
}

// Config takes a proxy that may hold, and the name of each port's device.
//
// A silent holder is given up after about three advertisements. The VIPs are announced every 5 s, because OVN believes
// the last announcement, and after a split that may have been the loser's.
func Config(proxy messages.Proxy, directory string, device func(portID string) string) string {
	fronts := proxy.Fronts()
	first := fronts[0]
	var peers, own, others strings.Builder
	for _, peer := range proxy.Peers {
		fmt.Fprintln(&peers, "   ", peer.Address)
	}
	if len(proxy.Peers) == 0 { // It would otherwise use multicast, where it could meet another tenant's VRRP.
		fmt.Fprintln(&peers, "   ", first.Address.Masked().Addr())
	}
	for _, front := range fronts {
		for _, vip := range front.Held {
			list := &others // Only the first VIP is named in advertisements, which hold few, and those of one family.
			if own.Len() == 0 {
				list = &own
			}
			fmt.Fprintf(list, "    %s/%d dev %s\n", vip.Addr(), vip.Addr().BitLen(), device(front.ID))
		}
	}
	return fmt.Sprintf(`global_defs {
  router_id ovnlb
  vrrp_version 3
  vrrp_check_unicast_src
  dynamic_interfaces
  vrrp_garp_master_delay 1
  vrrp_garp_master_repeat 2
  vrrp_garp_master_refresh 5
  max_auto_priority -1
}
track_file rank {
  file %s/%s
  weight 1
}
vrrp_instance vips {
  interface %s
  virtual_router_id 1
  priority 100
  advert_int 0.5
  unicast_src_ip %s
  unicast_peer {
%s  }
  virtual_ipaddress {
%s  }
  virtual_ipaddress_excluded {
%s  }
  track_file {
    rank
  }
}
`, directory, RankFile, device(first.ID), first.Address.Addr(), &peers, &own, &others)
}
