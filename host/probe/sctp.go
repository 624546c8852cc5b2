package probe

import (
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"net/netip"
)

// The types of SCTP's chunks, from RFC 9260.
const chunkInit, chunkInitAck, chunkAbort = 1, 2, 6

// askSCTP begins an association, and gives it up at the member's answer, before the member has any state.
// It writes the packet itself, because many hosts' kernels are kept from loading SCTP.
func askSCTP(c *conn, target netip.AddrPort) Outcome {
	const firstPort, header, window, streams = 32768, 12, 1 << 16, 1
	port, tag := uint16(firstPort+rand.N(firstPort)), rand.Uint32()|1
	packet, _ := binary.Append(nil, binary.BigEndian, struct { // It fails only for a type of no fixed size.
		from, to                uint16
		verification, checksum  uint32
		kind, flags             uint8
		length                  uint16
		tag, window             uint32
		outbound, inbound       uint16
		firstTransmissionNumber uint32
	}{port, target.Port(), 0, 0, chunkInit, 0, 20, tag, window, streams, streams, tag})
	binary.LittleEndian.PutUint32(packet[8:], crc32.Checksum(packet, crc32.MakeTable(crc32.Castagnoli)))
	_, err := c.Write(packet)
	for buffer := make([]byte, 128); err == nil; {
		var n int
		n, err = c.Read(buffer)
		answer := buffer[:n]
		if target.Addr().Is4() && n > 0 { // Only IPv4 hands a raw socket its header.
			answer = answer[min(4*int(answer[0]&0x0f), n):]
		}
		switch {
		case len(answer) <= header || binary.BigEndian.Uint32(answer[4:]) != tag:
		case answer[header] == chunkInitAck:
			return passed("association offered")
		case answer[header] == chunkAbort:
			return failed("connection refused")
		}
	}
	return describe(err)
}
