package forward

import (
	"encoding/binary"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"ovnlb/host/namespace"
	"ovnlb/messages"
)

var table = &nftables.Table{Name: "ovnlb", Family: nftables.TableFamilyINet}

// A flow lasts this long without a packet. The sets that bound the flows must agree with connection tracking in that.
const (
	exchangeTimeout    = 30 * time.Second
	streamTimeout      = 120 * time.Second
	handshakeTimeout   = 3 * time.Second
	associationTimeout = 210 * time.Second
)

// refusalTimeout is how long a member is remembered for a "port unreachable". Linux sends one a second at most.
const refusalTimeout = 3 * time.Second

const (
	// maxClients bounds those whose members all of a proxy's listeners remember.
	maxClients = 100_000
	// segmentSize keeps TCP as it is in a proxy that forwards nothing, whose devices have IPv6's smallest MTU.
	segmentSize = 1220
	// dynsetDelete is NFT_DYNSET_OP_DELETE, and assured is IPS_ASSURED.
	dynsetDelete, assured = 2, 4
)

// builder adds the rules to one transaction.
type builder struct {
	*nftables.Conn
	rules Rules
	// lasting has the sets and counters of the earlier rules. Those that the new ones use are taken out, and the rest deleted.
	lasting map[string]bool
	sets    uint32
	// counters are those of the earlier rules.
	counters map[string]*nftables.CounterObj

	flows, refusing, clients        *nftables.Set
	choose, forward, account, leave *nftables.Chain
}

func (b *builder) build() {
	b.flows = b.dynamic(flowsName(b.rules), flowType, b.rules.Flows)
	b.refusing = b.dynamic(refusingName, endpointType, maxClients)
	if slices.ContainsFunc(b.rules.Listeners, func(l Listener) bool { return l.Persistence > 0 }) {
		b.clients = b.dynamic("clients", numberedType, maxClients)
	}
	b.untrack(b.base("arrive", nftables.ChainHookPrerouting, nftables.ChainPriorityRaw), true)
	b.untrack(b.base("depart", nftables.ChainHookOutput, nftables.ChainPriorityRaw), false)
	b.rule(b.base("answer", nftables.ChainHookPrerouting, nftables.ChainPriorityMangle),
		fromClient(false), hasBits(tracked(expr.CtKeyMARK), 0xff, 0xff, 0xff, 0xff),
		steps{&expr.Immediate{Register: scratch, Data: native(namespace.FrontMark)}, &expr.Meta{Key: expr.MetaKeyMARK, SourceRegister: true, Register: scratch}})
	// What no member takes would otherwise stay in connection tracking, where nothing bounds it.
	refuse := b.base("refuse", nftables.ChainHookInput, nftables.ChainPriorityFilter)
	for _, protocol := range []byte{unix.IPPROTO_UDP, unix.IPPROTO_SCTP} {
		b.rule(refuse, protocolIs(protocol), fromClient(true), steps{&expr.Reject{Type: unix.NFT_REJECT_ICMPX_UNREACH, Code: unix.NFT_REJECT_ICMPX_PORT_UNREACH}})
	}
	b.choose = b.base("choose", nftables.ChainHookPrerouting, nftables.ChainPriorityNATDest)
	b.forward = b.base("forward", nftables.ChainHookForward, nftables.ChainPriorityFilter)
	b.account = b.base("account", nftables.ChainHookForward, nftables.ChainPrioritySecurity)
	b.leave = b.base("leave", nftables.ChainHookPostrouting, nftables.ChainPriorityNATSource)
	for _, l := range b.rules.Listeners {
		b.listener(l)
	}
	b.rule(b.forward, verdict(expr.VerdictDrop))
	b.translateSources()
}

// translateSources gives flows the proxy's own address. Masquerading keeps a source port below 1024 among those few,
// which the clients of NTP or syslog would use up, so such flows are given one of the others.
func (b *builder) translateSources() {
	ours, low := hasBits(tracked(expr.CtKeyMARK), 0xff, 0xff, 0xff, 0xff), steps{transport(0, 2, scratch), &expr.Cmp{Op: expr.CmpOpLt, Register: scratch, Data: port(1024)}}
	for _, own := range b.rules.Sources {
		f, hop := families[0], expr.RtNexthop4
		if own.Addr().Is6() {
			f, hop = families[1], expr.RtNexthop6
		}
		b.rule(b.leave, ours, f.is(), low, steps{
			&expr.Rt{Key: hop, Register: key}, masked(key, net.CIDRMask(own.Bits(), own.Addr().BitLen())),
			&expr.Cmp{Register: key, Data: own.Masked().Addr().AsSlice()},
			&expr.Immediate{Register: key, Data: own.Addr().AsSlice()},
			&expr.Immediate{Register: value, Data: port(1024)}, &expr.Immediate{Register: value + 1, Data: port(65535)},
			&expr.NAT{Type: expr.NATTypeSourceNAT, Family: uint32(f.number), RegAddrMin: key, RegProtoMin: value, RegProtoMax: value + 1, Specified: true},
		})
	}
	b.rule(b.leave, ours, steps{&expr.Masq{}})
}

const refusingName = "refusing"

func flowsName(rules Rules) string { return fmt.Sprint("flows_", rules.Flows) }

func (b *builder) base(name string, hook *nftables.ChainHook, priority *nftables.ChainPriority) *nftables.Chain {
	kind := nftables.ChainTypeFilter
	if priority == nftables.ChainPriorityNATDest || priority == nftables.ChainPriorityNATSource {
		kind = nftables.ChainTypeNAT
	}
	return b.AddChain(&nftables.Chain{Table: table, Name: name, Type: kind, Hooknum: hook, Priority: priority})
}

func (b *builder) chain(l Listener, purpose string) *nftables.Chain {
	return b.AddChain(&nftables.Chain{Table: table, Name: l.name(purpose)})
}

func (l Listener) name(purpose string) string {
	return fmt.Sprintf("%s%d_%s", l.Protocol, l.Port, purpose)
}

// untrack keeps all else out of connection tracking, whose table the whole host shares.
func (b *builder) untrack(chain *nftables.Chain, arriving bool) {
	const synFlag, flagsOffset, sizeOption = 0x02, 13, 2
	b.rule(chain, protocolIs(unix.IPPROTO_TCP), hasBits(transport(flagsOffset, 1, scratch), synFlag), steps{
		&expr.Immediate{Register: scratch, Data: binary.BigEndian.AppendUint16(nil, segmentSize)},
		&expr.Exthdr{Op: expr.ExthdrOpTcpopt, SourceRegister: scratch, Type: sizeOption, Offset: 2, Len: 2},
	})
	for _, protocol := range []byte{unix.IPPROTO_UDP, unix.IPPROTO_SCTP} {
		if arriving {
			limit := &expr.Limit{Rate: uint64(b.rules.Packets), Burst: uint32(b.rules.Packets), Unit: expr.LimitTimeSecond, Over: true}
			b.rule(chain, protocolIs(protocol), steps{limit}, b.count(excessCounter), verdict(expr.VerdictDrop))
		}
		b.rule(chain, protocolIs(protocol), verdict(expr.VerdictAccept))
	}
	// These errors belong to a flow, and must be translated with it.
	for _, kind := range [][2]byte{{unix.IPPROTO_ICMP, 3}, {unix.IPPROTO_ICMP, 11}, {unix.IPPROTO_ICMPV6, 1}, {unix.IPPROTO_ICMPV6, 2}, {unix.IPPROTO_ICMPV6, 3}} {
		b.rule(chain, protocolIs(kind[0]), equal(transport(0, 1, scratch), kind[1]), verdict(expr.VerdictAccept))
	}
	b.rule(chain, steps{&expr.Notrack{}})
}

func (b *builder) listener(l Listener) {
	b.chooseMember(l)
	b.admitFlow(l)
	b.rule(b.account, l.owns(), fromClient(true), b.count(l.ID+inCounter))
	b.rule(b.account, l.owns(), fromClient(false), b.count(l.ID+outCounter))
	b.rule(b.leave, l.owns(), b.count(l.ID+newCounter))
	for _, f := range families {
		if l.Persistence > 0 {
			b.rule(b.account, l.owns(), f.is(), protocolIs(numbers[l.Protocol]), fromClient(true),
				l.client(f), f.endpoint(false, value), remember(b.clients, l.Persistence))
		}
	}
}

// chooseMember sees only the first packet of each flow.
func (b *builder) chooseMember(l Listener) {
	chain := b.chain(l, "choose")
	b.rule(chain, steps{&expr.Immediate{Register: scratch, Data: l.mark()}, &expr.Ct{Key: expr.CtKeyMARK, SourceRegister: true, Register: scratch}})
	var kept *nftables.Set
	if l.Persistence > 0 {
		kept = b.fixed(&nftables.Set{Name: l.name("kept"), KeyType: endpointType}, len(l.Kept), func(i int) nftables.SetElement {
			return nftables.SetElement{Key: endpointBytes(l.Kept[i])}
		})
	}
	for _, f := range families {
		for _, address := range b.rules.Destinations {
			if address.Is4() == f.ipv4 {
				b.rule(b.choose, protocolIs(numbers[l.Protocol]), equal(transport(2, 2, scratch), port(l.Port)...),
					f.is(), equal(f.header(f.destination, scratch), address.AsSlice()...), jump(chain))
			}
		}
		// A flow that has lost its member chooses again, and must no longer count as that one's load.
		b.rule(chain, f.is(), l.flow(f, true), forget(b.flows))
		if l.Persistence > 0 { // A client whose member is gone is forgotten, and gets another.
			known := slices.Concat(f.is(), l.client(f), lookUp(b.clients, key))
			b.rule(chain, known, contains(kept, value), f.translate())
			b.rule(chain, known, forget(b.clients))
		}
		if turns := l.Schedule[f.ipv4]; len(turns) > 0 {
			schedule := &nftables.Set{Name: l.name(fmt.Sprint("turns_", f.length)), IsMap: true, KeyType: nftables.TypeMark, DataType: endpointType}
			taken := b.turnsTaken(l, len(turns))
			b.fixed(schedule, len(turns), func(i int) nftables.SetElement {
				return nftables.SetElement{Key: native(uint32(i)), Val: endpointBytes(turns[(taken+i)%len(turns)])}
			})
			b.rule(chain, f.is(), l.turn(f, uint32(len(turns))), lookUp(schedule, scratch), f.translate())
		}
	}
}

// turnsTaken lets a round robin go on where it was, since a new rule counts from zero. Flows that come more rarely than
// new rules would otherwise all get the first member.
func (b *builder) turnsTaken(l Listener, turns int) int {
	if flows := b.counters[l.ID+newCounter]; flows != nil && l.Algorithm == messages.RoundRobin {
		return int(flows.Packets % uint64(turns))
	}
	return 0
}

// turn picks a place in the schedule. The hash has a fixed seed, so that all proxies choose alike.
func (l Listener) turn(f family, turns uint32) steps {
	hash := &expr.Hash{SourceRegister: key, DestRegister: scratch, Length: net.IPv6len, Modulus: turns, Seed: 1}
	switch l.Algorithm {
	case messages.SourceIP:
		return append(f.client(nil), hash)
	case messages.SourceIPPort:
		hash.Length = endpointType.Bytes
		return append(f.endpoint(true, key), hash)
	default:
		return steps{&expr.Numgen{Register: scratch, Modulus: turns, Type: unix.NFT_NG_INCREMENTAL}}
	}
}

// admitFlow passes a packet only if its flow has a place in the sets, or can be given one. The kernel's own count of
// connections would walk through them all for each new one.
func (b *builder) admitFlow(l Listener) {
	chain, sets := b.chain(l, "admit"), []*nftables.Set{b.flows}
	b.rule(b.forward, l.owns(), jump(chain))
	related := hasBits(tracked(expr.CtKeySTATE), native(expr.CtStateBitRELATED)...)
	for _, f := range families {
		if l.Protocol == messages.UDP {
			b.rule(chain, related, fromClient(false), f.portUnreachable(), f.refuser(key), f.refuser(value), remember(b.refusing, refusalTimeout))
		}
	}
	b.rule(chain, related, verdict(expr.VerdictAccept))
	if len(l.Allowed) > 0 {
		b.rule(chain, fromClient(true), jump(b.allow(l)))
	}
	if l.Limit > 0 && l.Limit < b.rules.Flows {
		sets = slices.Insert(sets, 0, b.dynamic(l.name(fmt.Sprint("flows_", l.Limit)), flowType, l.Limit))
	}
	for _, phase := range phasesOf(l.Protocol) {
		for _, f := range families {
			for _, original := range []bool{true, false} {
				parts := []steps{f.is(), fromClient(original), phase.when, l.flow(f, original)}
				for _, set := range sets {
					parts = append(parts, remember(set, phase.timeout))
				}
				b.rule(chain, append(parts, verdict(expr.VerdictAccept))...)
			}
		}
	}
	for _, f := range families {
		if len(sets) > 1 { // The listener's set may have had room where the proxy's had none.
			b.rule(chain, f.is(), fromClient(true), l.flow(f, true), forget(sets[0]))
		}
	}
	b.rule(chain, b.count(l.ID+refusedCounter), verdict(expr.VerdictDrop))
}

// phase is a part of a flow's life, in which it lasts so long without a packet.
type phase struct {
	when    steps
	timeout time.Duration
}

func phasesOf(protocol messages.Protocol) (phases []phase) {
	if protocol == messages.UDP {
		return []phase{{hasBits(tracked(expr.CtKeySTATUS), native(assured)...), streamTimeout}, {nil, exchangeTimeout}}
	}
	const firstChunk, initiate, initiateAck, abort, shutdownComplete = 12, 1, 2, 6, 14
	for _, chunk := range []byte{initiate, initiateAck, abort, shutdownComplete} {
		phases = append(phases, phase{equal(transport(firstChunk, 1, scratch), chunk), handshakeTimeout})
	}
	return append(phases, phase{nil, associationTimeout})
}

// allow enforces allowed_cidrs here too, because a neighbour can dial the proxy's own address.
func (b *builder) allow(l Listener) *nftables.Chain {
	chain := b.chain(l, "allow")
	ranges := b.fixed(&nftables.Set{Name: l.name("allowed"), KeyType: numberedType}, len(l.Allowed), func(i int) nftables.SetElement {
		return nftables.SetElement{Key: append(wide(l.Allowed[i].Masked().Addr()), native(uint32(l.Allowed[i].Bits()))...)}
	})
	for _, f := range families {
		tried := map[int]bool{}
		for _, allowed := range l.Allowed {
			if bits := allowed.Bits(); allowed.Addr().Is4() == f.ipv4 && !tried[bits] {
				tried[bits] = true
				b.rule(chain, f.is(), f.client(net.CIDRMask(bits, allowed.Addr().BitLen())),
					steps{&expr.Immediate{Register: key + portPart, Data: native(uint32(bits))}}, contains(ranges, key), verdict(expr.VerdictReturn))
			}
		}
	}
	b.rule(chain, verdict(expr.VerdictDrop))
	return chain
}

// remember ends the rule if the set is full.
func remember(set *nftables.Set, timeout time.Duration) steps {
	return steps{&expr.Dynset{Operation: unix.NFT_DYNSET_OP_UPDATE, SetName: set.Name, SrcRegKey: key, SrcRegData: value, Timeout: timeout}}
}

func forget(set *nftables.Set) steps {
	return steps{&expr.Dynset{Operation: dynsetDelete, SetName: set.Name, SrcRegKey: key, SrcRegData: value}}
}

// dynamic returns a map to endpoints that packets fill, and that outlasts a change of the rules. Its size cannot
// change, and so is part of its name.
func (b *builder) dynamic(name string, keyType nftables.SetDatatype, size int) *nftables.Set {
	set := &nftables.Set{
		Table: table, Name: name, IsMap: true, Dynamic: true, HasTimeout: true, KeyType: keyType, DataType: endpointType, Size: uint32(size),
	}
	if b.lasting[name] {
		delete(b.lasting, name)
		return set
	}
	return b.fixed(set, 0, nil)
}

func (b *builder) fixed(set *nftables.Set, count int, element func(int) nftables.SetElement) *nftables.Set {
	const perMessage = 512 // An attribute has at most 64 KiB.
	b.sets++
	set.Table, set.ID = table, b.sets
	elements := make([]nftables.SetElement, count)
	for i := range elements {
		elements[i] = element(i)
	}
	_ = b.AddSet(set, nil) // These fail only for an anonymous set.
	for part := range slices.Chunk(elements, perMessage) {
		_ = b.SetAddElements(set, part)
	}
	return set
}

// count makes the counter unless it exists.
func (b *builder) count(name string) steps {
	delete(b.lasting, name)
	b.AddObj(&nftables.CounterObj{Table: table, Name: name})
	return steps{&expr.Objref{Type: int(nftables.ObjTypeCounter), Name: name}}
}
