package forward

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"ovnlb/messages"
)

// Each register has 4 bytes. An address takes 16 in either family, so that both can share a set. A key is an
// address, a port and a mark, and an endpoint only the first two.
const (
	scratch = unix.NFT_REG32_00
	key     = unix.NFT_REG32_04
	value   = unix.NFT_REG32_10
	// These are offsets from the first register of a key or an endpoint.
	ipv4Part, portPart, markPart = 3, 4, 5
)

var (
	endpointType = nftables.MustConcatSetType(nftables.TypeIP6Addr, nftables.TypeInetService)
	flowType     = nftables.MustConcatSetType(nftables.TypeIP6Addr, nftables.TypeInetService, nftables.TypeMark)
	// numberedType is an address with the length of its prefix, or with a listener's mark.
	numberedType = nftables.MustConcatSetType(nftables.TypeIP6Addr, nftables.TypeMark)

	numbers = map[messages.Protocol]byte{messages.TCP: unix.IPPROTO_TCP, messages.UDP: unix.IPPROTO_UDP, messages.SCTP: unix.IPPROTO_SCTP}
)

// steps is a part of a rule.
type steps = []expr.Any

type family struct {
	ipv4   bool
	number byte
	// source and destination are offsets in the IP header.
	source, destination, length uint32
}

var families = []family{{true, unix.NFPROTO_IPV4, 12, 16, 4}, {false, unix.NFPROTO_IPV6, 8, 24, 16}}

func (f family) is() steps {
	return equal(&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: scratch}, f.number)
}

// portUnreachable matches only if the quoted header has no options, with which a client could shift the quoted port.
func (f family) portUnreachable() steps {
	if f.ipv4 {
		return slices.Concat(f.is(), protocolIs(unix.IPPROTO_ICMP), equal(transport(0, 2, scratch), 3, 3), equal(transport(quoted, 1, scratch), 0x45))
	}
	return slices.Concat(f.is(), protocolIs(unix.IPPROTO_ICMPV6), equal(transport(0, 2, scratch), 1, 4), equal(transport(quoted+6, 1, scratch), unix.IPPROTO_UDP))
}

// quoted is the offset of the packet that an ICMP error is about.
const quoted = 8

// refuser loads the sender of such an error, with the port that it has refused.
func (f family) refuser(register uint32) steps {
	return append(f.address(f.source, register), transport(quoted+f.destination+f.length+2, 2, register+portPart))
}

// part is the register at which the family's own bytes of an address begin.
func (f family) part(register uint32) uint32 {
	if f.ipv4 {
		return register + ipv4Part
	}
	return register
}

func (f family) header(offset, register uint32) expr.Any {
	return &expr.Payload{DestRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: f.length}
}

func (f family) address(offset, register uint32) steps {
	return steps{&expr.Immediate{Register: register, Data: wide(netip.IPv4Unspecified())}, f.header(offset, f.part(register))}
}

// endpoint loads the packet's source, or else its destination.
func (f family) endpoint(source bool, register uint32) steps {
	if source {
		return append(f.address(f.source, register), transport(0, 2, register+portPart))
	}
	return append(f.address(f.destination, register), transport(2, 2, register+portPart))
}

// client loads the packet's source as a key, under a mask if that is of the family.
func (f family) client(mask []byte) steps {
	loaded := f.address(f.source, key)
	if len(mask) != int(f.length) {
		return loaded
	}
	return append(loaded, masked(f.part(key), mask))
}

// translate sends the flow to the endpoint in the value's registers.
func (f family) translate() steps {
	return steps{&expr.NAT{Type: expr.NATTypeDestNAT, Family: uint32(f.number), RegAddrMin: f.part(value), RegProtoMin: value + portPart, Specified: true}}
}

func wide(address netip.Addr) []byte { return new(address.As16())[:] }

func endpointBytes(at netip.AddrPort) []byte {
	return append(binary.BigEndian.AppendUint16(wide(at.Addr()), at.Port()), 0, 0)
}

func endpointOf(bytes []byte) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom16([16]byte(bytes)).Unmap(), binary.BigEndian.Uint16(bytes[4*portPart:]))
}

func native(number uint32) []byte { return binary.NativeEndian.AppendUint32(nil, number) }

func port(number uint16) []byte { return binary.BigEndian.AppendUint16(nil, number) }

func transport(offset, length, register uint32) expr.Any {
	return &expr.Payload{DestRegister: register, Base: expr.PayloadBaseTransportHeader, Offset: offset, Len: length}
}

func masked(register uint32, mask []byte) expr.Any {
	return &expr.Bitwise{SourceRegister: register, DestRegister: register, Len: uint32(len(mask)), Mask: mask, Xor: make([]byte, len(mask))}
}

func equal(load expr.Any, data ...byte) steps {
	return steps{load, &expr.Cmp{Register: scratch, Data: data}}
}

func hasBits(load expr.Any, bits ...byte) steps {
	return steps{load, masked(scratch, bits), &expr.Cmp{Op: expr.CmpOpNeq, Register: scratch, Data: make([]byte, len(bits))}}
}

func protocolIs(number byte) steps {
	return equal(&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: scratch}, number)
}

func tracked(what expr.CtKey) expr.Any { return &expr.Ct{Key: what, Register: scratch} }

func fromClient(is bool) steps {
	if is {
		return equal(tracked(expr.CtKeyDIRECTION), 0)
	}
	return equal(tracked(expr.CtKeyDIRECTION), 1)
}

// mark tells the listener of a flow.
func (l Listener) mark() []byte { return native(uint32(numbers[l.Protocol])<<16 | uint32(l.Port)) }

// client loads the key under which a client's member is remembered.
func (l Listener) client(f family) steps {
	return append(f.client(l.Granularity.AsSlice()), &expr.Immediate{Register: key + portPart, Data: l.mark()})
}

// flow loads a flow's key, and its member as the value, from a packet of its client or else of its member.
func (l Listener) flow(f family, original bool) steps {
	return slices.Concat(f.endpoint(original, key), f.endpoint(!original, value), steps{&expr.Immediate{Register: key + markPart, Data: l.mark()}})
}

func (l Listener) owns() steps { return equal(tracked(expr.CtKeyMARK), l.mark()...) }

func verdict(kind expr.VerdictKind) steps { return steps{&expr.Verdict{Kind: kind}} }

func jump(chain *nftables.Chain) steps {
	return steps{&expr.Verdict{Kind: expr.VerdictJump, Chain: chain.Name}}
}

func contains(set *nftables.Set, register uint32) steps {
	return steps{&expr.Lookup{SourceRegister: register, SetName: set.Name}}
}

func lookUp(set *nftables.Set, register uint32) steps {
	return steps{&expr.Lookup{SourceRegister: register, DestRegister: value, IsDestRegSet: true, SetName: set.Name}}
}

func (b *builder) rule(chain *nftables.Chain, parts ...steps) {
	b.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: slices.Concat(parts...)})
}
