package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/ovsdbtest"
)

const (
	membersPerSubnet = 20
	// directory is a fresh tmpfs, which also hides the host's own /run/netns.
	directory = "/run"
	endpoint  = "unix:" + directory + "/db.sock"
)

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
	if os.Getpid() != 1 {
		return nil, fmt.Errorf("not in namespaces of its own: unset %s", isolatedVariable)
	}
	const file = directory + "/db"
	if err := unix.Mount("tmpfs", directory, "tmpfs", 0, ""); err != nil {
		return nil, err
	}
	err := cmp.Or(
		netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}}),
		os.WriteFile(file+".schema", []byte(ovsdbtest.SwitchSchema), 0o600),
		exec.Command("ovsdb-tool", "create", file, file+".schema").Run(),
		exec.Command("ovsdb-tool", "transact", file,
			`["Open_vSwitch", {"op": "insert", "table": "Bridge", "row": {"name": "br-int"}}]`).Run(),
		exec.CommandContext(ctx, "ovsdb-server", file, "--remote=p"+endpoint, "--unixctl="+file+".ctl").Start(),
	)
	listener, listenErr := net.Listen("tcp4", ":80")
	if err := cmp.Or(err, listenErr); err != nil {
		return nil, err
	}
	config := ovsdb.Config{Database: "Open_vSwitch", Endpoints: []string{endpoint}, Timeout: time.Minute}
	s := &site{client: ovsdb.New(config)}
	go s.client.Run(ctx)
	go func() { fail(s.answer(listener)) }()
	go func() {
		if err := s.bindAll(ctx); err != nil {
			fail(err)
		}
	}()
	return s, nil
}

func (s *site) answer(listener net.Listener) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			if _, err := conn.Read(make([]byte, 256)); err == nil {
				fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
				s.answered.Add(1)
			}
		}()
	}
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
