package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovnlb/host/probe"
	"ovnlb/messages"
	"ovnlb/ovn/ovsdb"
	"ovnlb/test/bench/agent/sandbox"
)

// sitePort is where each gateway answers in the place of the members and of the peer.
const sitePort = 1025

func address(proxy, host int) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(proxy >> 8), byte(proxy), byte(host)}), 24)
}

func gateway(proxy int) netip.Addr { return address(proxy, 1).Addr() }

// buildSite starts the switch's database and the members. Packets cross each port's veth pair, but no switch.
func buildSite(ctx context.Context, fail func(error)) error {
	client, err := sandbox.Boot(ctx)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp4", fmt.Sprint(":", sitePort))
	if err != nil {
		return err
	}
	go func() { fail(sandbox.Answer(listener, func() {})) }()
	go func() {
		if err := bindAll(ctx, client); err != nil {
			fail(err)
		}
	}()
	return nil
}

// probeHealthPorts asks each proxy every 2 s, as the agent of an idle peer would.
func probeHealthPorts(ctx context.Context) {
	pace := time.NewTicker(2 * time.Second / time.Duration(*count))
	defer pace.Stop()
	for proxy := 0; ctx.Err() == nil; proxy = (proxy + 1) % *count {
		<-pace.C
		target := netip.AddrPortFrom(address(proxy, 2).Addr(), sitePort)
		prober := probe.Prober{Network: ownNetwork{}, Subnet: address(proxy, 2)}
		go prober.Probe(ctx, messages.Check{Type: messages.MonitorHTTP}, target, time.Second)
	}
}

type ownNetwork struct{}

func (ownNetwork) Socket(family, kind, protocol int) (*os.File, error) {
	fd, err := unix.Socket(family, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "probe"), nil
}

// bindAll does for each port what ovn-controller would.
func bindAll(ctx context.Context, client *ovsdb.Client) error {
	installed := ovsdb.Map{"ovn-installed": "true"}
	unbound := ovsdb.Select("Interface", []string{"name", "external_ids"}, ovsdb.Condition{"external_ids", "excludes", installed})
	for bound := 0; bound < *count && ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
		results, err := client.Transact(unbound)
		if err != nil { // The server may still be starting.
			continue
		}
		var marks []ovsdb.Operation
		for _, row := range results[0].Rows {
			device, err := addGateway(row)
			if err != nil {
				return err
			}
			marks = append(marks,
				ovsdb.Mutate("Interface", ovsdb.Equal("name", device), ovsdb.Mutation{"external_ids", "insert", installed}))
		}
		if bound += len(marks); len(marks) > 0 {
			if _, err := client.Transact(marks...); err != nil {
				return err
			}
		}
	}
	return nil
}

// addGateway gives the outer end of a port's device the gateway's address. The port's id is its proxy's number.
func addGateway(raw []byte) (device string, err error) {
	var row struct {
		Name string `json:"name"`
		IDs  [2]any `json:"external_ids"`
	}
	if err := json.Unmarshal(raw, &row); err != nil {
		return "", err
	}
	proxy := 0
	for _, pair := range row.IDs[1].([]any) {
		if pair := pair.([]any); pair[0] == "iface-id" {
			proxy, err = strconv.Atoi(pair[1].(string))
		}
	}
	link, linkErr := netlink.LinkByName(row.Name)
	own, addressErr := netlink.ParseAddr(address(proxy, 1).String())
	if err := cmp.Or(err, linkErr, addressErr); err != nil {
		return "", err
	}
	// The whole machine shares one limit of ordinary neighbour entries, which this kind does not count against.
	neighbour := &netlink.Neigh{
		LinkIndex: link.Attrs().Index, IP: address(proxy, 2).Addr().AsSlice(), Flags: netlink.NTF_EXT_LEARNED,
	}
	return row.Name, cmp.Or(netlink.LinkSetARPOn(link), netlink.AddrAdd(link, own), netlink.NeighSet(neighbour))
}
