package main

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"time"

	"github.com/stretchr/testify/require"

	"ovnlb/ovn/ovsdb"
	"ovnlb/test/ovsdbtest"
)

// filters gives the daemon the costliest allowed_cidrs that it accepts: 100 scattered IPv6 hosts on
// each of 10 listeners. Then 40 networks join the router, and the daemon is restarted.
func (b *bench) filters() []row {
	const listeners, hosts, networks, maxFilterMiB = 10, 100, 40, 256
	s := b.newSite(siteKind{})
	defer s.close()
	home := s.Neutron.AddNetwork("fd00::/64")
	router, server, lb := s.Neutron.AddRouter(home), s.Neutron.AddServers(home, 1)[0], home.LoadBalancer()
	for i := range listeners {
		lb.Serve("TCP", 1+i, server.Member(memberPort))
		for j := range hosts {
			sum := sha256.Sum256(fmt.Append(nil, i, j))
			lb.Listeners[i].AllowedCIDRs = append(lb.Listeners[i].AllowedCIDRs, netip.AddrFrom16([16]byte(sum[:])).String()+"/128")
		}
	}
	s.complete(lb, s.host.CreateLoadBalancer(lb))
	for i := range networks {
		s.Neutron.Plug(router, s.Neutron.AddNetwork(fmt.Sprintf("fd00:%x::/64", 1+i)))
	}
	require.Eventually(s, func() bool {
		return len(s.NB.Read(ovsdb.Select("ACL", []string{"_uuid"}))[0]) == listeners*(1+networks)
	}, ovsdbtest.Patience, 100*time.Millisecond, "the new networks are not filtered")
	s.awaitQuiet()
	_, first, err := resident(s.daemon.PID())
	require.NoError(s, err)

	s.stopDaemon()
	s.startDaemon()
	s.enable(lb, false)
	_, second, err := resident(s.daemon.PID())
	require.NoError(s, err)
	return []row{{
		"Peak memory with the largest filter", fmt.Sprintf("%.0f MiB, %.0f after a restart", first, second),
		fmt.Sprintf("at most %d MiB", maxFilterMiB), metIf(max(first, second) <= maxFilterMiB),
	}}
}
