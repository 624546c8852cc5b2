package forward

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	conntrack "github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"ovnlb/host/namespace"
	"ovnlb/messages"
)

// The names of a listener's counters end in the first four.
const inCounter, outCounter, newCounter, refusedCounter, excessCounter = "_in", "_out", "_new", "_refused", "excess"

// bufferSize has room for the largest transaction, and for the answers to it.
const bufferSize = 64 << 20

func connect(space *namespace.Namespace, use func(*nftables.Conn) error) error {
	enlarge := func(conn *netlink.Conn) error {
		return errors.Join(conn.SetReadBuffer(bufferSize), conn.SetWriteBuffer(bufferSize))
	}
	return space.WithDescriptor(func(fd int) error {
		conn, err := nftables.New(nftables.AsLasting(), nftables.WithNetNSFd(fd), nftables.WithSockOptions(enlarge))
		if err != nil {
			return err
		}
		return errors.Join(use(conn), conn.CloseLasting())
	})
}

// Apply replaces the rules in one step. Flows, remembered clients and counters stay.
func Apply(space *namespace.Namespace, rules Rules) error {
	if len(rules.Listeners) == 0 {
		if err := space.SetForwarding(false); err != nil {
			return err
		}
		return connect(space, func(conn *nftables.Conn) error {
			conn.DelTable(conn.AddTable(table))
			return conn.Flush()
		})
	}
	if err := connect(space, func(conn *nftables.Conn) error { return replace(conn, rules) }); err != nil {
		return fmt.Errorf("setting the rules of nftables: %w", err)
	}
	return errors.Join(space.SetForwarding(true), space.SetFlowTimeouts(map[string]time.Duration{
		"udp_timeout": exchangeTimeout, "udp_timeout_stream": streamTimeout, "sctp_timeout_established": associationTimeout,
	}))
}

func replace(conn *nftables.Conn, rules Rules) error {
	conn.AddTable(table)
	if err := conn.Flush(); err != nil {
		return err
	}
	chains, chainsErr := conn.ListChainsOfTableFamily(table.Family)
	sets, setsErr := conn.GetSets(table)
	counters, countersErr := readCounters(conn)
	if err := cmp.Or(chainsErr, setsErr, countersErr); err != nil {
		return err
	}
	b := &builder{Conn: conn, rules: rules, lasting: map[string]bool{}, counters: counters}
	conn.FlushTable(table)
	for _, chain := range chains {
		if chain.Table.Name == table.Name && chain.Hooknum == nil {
			conn.DelChain(chain)
		}
	}
	for _, set := range sets {
		if b.lasting[set.Name] = set.HasTimeout; !set.HasTimeout {
			conn.DelSet(set)
		}
	}
	for name := range counters {
		b.lasting[name] = true
	}
	b.build()
	for name, unused := range b.lasting {
		if counter := counters[name]; counter != nil {
			conn.DeleteObject(counter)
		} else if unused {
			conn.DelSet(&nftables.Set{Table: table, Name: name})
		}
	}
	return conn.Flush()
}

func readCounters(conn *nftables.Conn) (map[string]*nftables.CounterObj, error) {
	objects, err := conn.GetObjects(table)
	counters := map[string]*nftables.CounterObj{}
	for _, object := range objects {
		if counter, is := object.(*nftables.CounterObj); is {
			counters[counter.Name] = counter
		}
	}
	return counters, err
}

// stranded matches the flows whose member the rules do not keep.
type stranded map[Route]bool

func (kept stranded) MatchConntrackFlow(flow *conntrack.ConntrackFlow) bool {
	member, _ := netip.AddrFromSlice(flow.Reverse.SrcIP)
	return flow.Mark != 0 && !kept[routeOf(flow.Mark, netip.AddrPortFrom(member.Unmap(), flow.Reverse.SrcPort))]
}

func routeOf(mark uint32, member netip.AddrPort) Route {
	if mark>>16 == unix.IPPROTO_SCTP {
		return Route{messages.SCTP, uint16(mark), member}
	}
	return Route{messages.UDP, uint16(mark), member}
}

// EndStranded makes the next packet of such a flow choose again. A steady one would otherwise never leave a dead member.
func EndStranded(space *namespace.Namespace, rules Rules) error {
	return space.EndFlows(stranded(rules.routes()))
}

// Reading is what the kernel has counted since the listeners were first applied.
type Reading struct {
	// Listeners is by id.
	Listeners map[string]Counts
	Load      map[Route]int
	// Refusing has the members that have just answered a client's datagram with "port unreachable".
	Refusing []netip.AddrPort
	// Excess counts the packets that were over the rate.
	Excess uint64
}

type Counts struct {
	// Its bytes include the IP headers.
	messages.Counters
	// Refused counts the packets of flows that had no room.
	Active, Refused uint64
}

// Read takes the rules that are in force.
func Read(space *namespace.Namespace, rules Rules) (reading Reading, err error) {
	if len(rules.Listeners) == 0 {
		return Reading{}, nil
	}
	var counters map[string]*nftables.CounterObj
	var flows, refusing []nftables.SetElement
	if err := connect(space, func(conn *nftables.Conn) (err error) {
		if counters, err = readCounters(conn); err == nil {
			flows, err = conn.GetSetElements(&nftables.Set{Table: table, Name: flowsName(rules)})
		}
		if err == nil {
			refusing, err = conn.GetSetElements(&nftables.Set{Table: table, Name: refusingName})
		}
		return err
	}); err != nil {
		return Reading{}, fmt.Errorf("reading the counters of nftables: %w", err)
	}
	counted := func(name string) nftables.CounterObj { return *cmp.Or(counters[name], &nftables.CounterObj{}) }
	reading = Reading{Listeners: map[string]Counts{}, Load: map[Route]int{}, Excess: counted(excessCounter).Packets}
	active := map[Route]uint64{}
	for _, flow := range slices.DeleteFunc(flows, func(flow nftables.SetElement) bool {
		return len(flow.Key) != int(flowType.Bytes) || len(flow.Val) != int(endpointType.Bytes)
	}) {
		route := routeOf(binary.NativeEndian.Uint32(flow.Key[4*markPart:]), endpointOf(flow.Val))
		reading.Load[route]++
		active[Route{Protocol: route.Protocol, Port: route.Port}]++
	}
	for _, member := range refusing {
		if len(member.Key) == int(endpointType.Bytes) {
			reading.Refusing = append(reading.Refusing, endpointOf(member.Key))
		}
	}
	for _, l := range rules.Listeners {
		reading.Listeners[l.ID] = Counts{
			messages.Counters{BytesIn: counted(l.ID + inCounter).Bytes, BytesOut: counted(l.ID + outCounter).Bytes, Connections: counted(l.ID + newCounter).Packets},
			active[Route{Protocol: l.Protocol, Port: l.Port}], counted(l.ID + refusedCounter).Packets,
		}
	}
	return reading, nil
}
