package forward

import (
	"net/netip"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"ovnlb/host/namespace"
)

var handoverTable = &nftables.Table{Name: "ovnlb_handover", Family: nftables.TableFamilyIPv4}

// A connection that is forgotten, or that finds the set full of others, is learnt again from its next packet.
const maxPassedOn, passedOnTimeout = 200_000, 10 * time.Minute

// PassOn sends the packets of TCP connections that the proxy does not know to an amphora, unchanged. The zero address
// ends that.
//
// Only the kernel knows which connections it has. Its answer to any other is a reset with no further flag, so the
// rules drop that reset, and remember the connection. The client sends the packet again, and that one is passed on.
func PassOn(space *namespace.Namespace, amphora netip.Addr) error {
	const flagsOffset, syn, reset = 13, 0x02, 0x04
	return connect(space, func(conn *nftables.Conn) error {
		if conn.DelTable(conn.AddTable(handoverTable)); !amphora.IsValid() {
			return conn.Flush()
		}
		conn.AddTable(handoverTable)
		theirs := &nftables.Set{
			Table: handoverTable, Name: "connections", KeyType: flowType, Dynamic: true, HasTimeout: true, Size: maxPassedOn,
		}
		if err := conn.AddSet(theirs, nil); err != nil {
			return err
		}
		chain := func(name string, hook *nftables.ChainHook, rules ...steps) {
			own := conn.AddChain(&nftables.Chain{
				Table: handoverTable, Name: name, Type: nftables.ChainTypeFilter, Hooknum: hook, Priority: nftables.ChainPriorityRaw,
			})
			for _, rule := range rules {
				conn.AddRule(&nftables.Rule{Table: handoverTable, Chain: own, Exprs: slices.Concat(protocolIs(unix.IPPROTO_TCP), rule)})
			}
		}
		// A key is the client's address and port, and the listener's port.
		arriving := append(families[0].endpoint(true, key), transport(2, 2, key+markPart))
		leaving := append(families[0].endpoint(false, key), transport(0, 2, key+markPart))
		flags, drop := transport(flagsOffset, 1, scratch), verdict(expr.VerdictDrop)
		note := steps{&expr.Dynset{Operation: unix.NFT_DYNSET_OP_UPDATE, SetName: theirs.Name, SrcRegKey: key, Timeout: passedOnTimeout}}
		forget := steps{&expr.Dynset{Operation: dynsetDelete, SetName: theirs.Name, SrcRegKey: key}}
		send := steps{&expr.Immediate{Register: scratch, Data: amphora.AsSlice()}, &expr.Dup{RegAddr: scratch}}
		// What is passed on leaves by the same hook, and a client's own reset among it has to reach the amphora.
		chain("learn", nftables.ChainHookOutput, slices.Concat(arriving, contains(theirs, key), verdict(expr.VerdictAccept)),
			slices.Concat(equal(flags, reset), leaving, note), slices.Concat(equal(flags, reset), drop))
		chain("pass", nftables.ChainHookPrerouting,
			slices.Concat(hasBits(flags, syn), arriving, forget), slices.Concat(arriving, contains(theirs, key), note, send, drop))
		return conn.Flush()
	})
}
