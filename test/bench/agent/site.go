package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/bench/agent/sandbox"
)

const membersPerSubnet = 20

func address(subnet, host int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, byte(subnet >> 8), byte(subnet), byte(host)})
}

func orders() (all []messages.AgentOrder) {
	for subnet := range *subnets {
		pool := messages.PoolProbes{Monitor: messages.Monitor{
			ID: fmt.Sprint(subnet), Interval: *interval, Timeout: 3, Rise: 1, Fall: 1,
			Check: messages.Check{Type: messages.MonitorHTTP, Path: "/healthz"},
		}}
		for i := range membersPerSubnet {
			pool.Targets = append(pool.Targets, messages.Target{
				MemberID: fmt.Sprintf("%036d", subnet*membersPerSubnet+i),
				Endpoint: netip.AddrPortFrom(address(subnet, 128+i), 80),
			})
		}
		port := messages.AgentPort{
			ID: fmt.Sprint(subnet), MAC: "fa:16:3e:00:00:01", Address: netip.PrefixFrom(address(subnet, 2), 24),
			Probes: []messages.PoolProbes{pool},
		}
		all = append(all, messages.AgentOrder{
			Position: messages.Position{Term: 1, Sequence: uint64(subnet + 1)},
			Work:     &messages.Work{Probes: &messages.Probes{LoadBalancerID: port.ID, Port: port}},
		})
	}
	return all
}

// site is the switch's database and the members. Packets cross each port's veth pair, but no switch.
type site struct {
	client   *ovsdb.Client
	answered atomic.Int64
}

func newSite(ctx context.Context, fail func(error)) (*site, error) {
	client, err := sandbox.Boot(ctx)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp4", ":80")
	if err != nil {
		return nil, err
	}
	s := &site{client: client}
	go func() { fail(sandbox.Answer(listener, func() { s.answered.Add(1) })) }()
	go func() {
		if err := s.bindAll(ctx); err != nil {
			fail(err)
		}
	}()
	return s, nil
}

// bindAll does for each port what ovn-controller would.
func (s *site) bindAll(ctx context.Context) error {
	for subnet := 0; subnet < *subnets && ctx.Err() == nil; {
		plugged := ovsdb.Condition{"external_ids", "includes", ovsdb.Map{"iface-id": fmt.Sprint(subnet)}}
		results, err := s.client.Transact(ovsdb.Select("Interface", []string{"name"}, plugged))
		if err != nil || len(results[0].Rows) == 0 {
			time.Sleep(20 * time.Millisecond)
			continue
		}
		var row map[string]string
		if err := cmp.Or(json.Unmarshal(results[0].Rows[0], &row), addMembers(row["name"], subnet)); err != nil {
			return err
		}
		installed := ovsdb.Mutation{"external_ids", "insert", ovsdb.Map{"ovn-installed": "true"}}
		if _, err := s.client.Transact(ovsdb.Mutate("Interface", plugged, installed)); err != nil {
			return err
		}
		subnet++
	}
	return nil
}

func addMembers(device string, subnet int) error {
	link, err := netlink.LinkByName(device)
	if err != nil {
		return err
	}
	own := &net.IPNet{IP: address(subnet, 1).AsSlice(), Mask: net.CIDRMask(24, 32)}
	members := &net.IPNet{IP: address(subnet, 128).AsSlice(), Mask: net.CIDRMask(27, 32)}
	return cmp.Or(netlink.LinkSetARPOn(link), netlink.AddrAdd(link, &netlink.Addr{IPNet: own}),
		netlink.RouteAdd(&netlink.Route{
			LinkIndex: 1, Dst: members, Type: unix.RTN_LOCAL, Table: unix.RT_TABLE_LOCAL, Scope: unix.RT_SCOPE_HOST,
		}))
}
