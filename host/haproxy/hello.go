package haproxy

import (
	"encoding/binary"
	"slices"
)

// helloCheck passes a member that answers with a handshake or an alert. A whole handshake would fail those that want
// a client's certificate or a server name, and many servers drop the SSLv3 hello that HAProxy itself can send.
func (r *renderer) helloCheck() {
	r.line("option tcp-check")
	r.line("tcp-check send-binary %x", clientHello())
	r.line("tcp-check expect min-recv 2 ok-status L6OK error-status L6RSP tout-status L6TOUT rbinary ^1[56]03")
}

// clientHello offers TLS 1.0 to 1.3, as in section 4.1.2 of RFC 8446. It is always the same, so that the
// configuration is too. It has no key share, so a server of TLS 1.3 asks for another hello and computes nothing.
func clientHello() []byte {
	var (
		suites = list(0x1301, 0x1302, 0x1303, 0xc02b, 0xc02f, 0xc02c, 0xc030, 0xcca9, 0xcca8, 0xc009, 0xc013, 0x009c, 0x002f, 0x00ff)

		groups     = extension(10, list(0x001d, 0x0017, 0x0018))
		points     = extension(11, []byte{1, 0})
		signatures = extension(13, list(0x0403, 0x0503, 0x0603, 0x0807, 0x0804, 0x0805, 0x0806, 0x0401, 0x0501, 0x0601))
		versions   = extension(43, []byte{8, 3, 4, 3, 3, 3, 2, 3, 1})
		keyShares  = extension(51, list())

		version, random, noSession, noCompression = []byte{3, 3}, make([]byte, 32), []byte{0}, []byte{1, 0}
		recordHeader, helloHeader                 = []byte{22, 3, 1}, []byte{1, 0}
	)
	extensions := sized(groups, points, signatures, versions, keyShares)
	return append(recordHeader, sized(helloHeader, sized(version, random, noSession, suites, noCompression, extensions))...)
}

func extension(kind byte, data []byte) []byte { return append([]byte{0, kind}, sized(data)...) }

func list(numbers ...uint16) []byte {
	var data []byte
	for _, number := range numbers {
		data = binary.BigEndian.AppendUint16(data, number)
	}
	return sized(data)
}

// sized puts the length in front, in two bytes.
func sized(parts ...[]byte) []byte {
	data := slices.Concat(parts...)
	return append(binary.BigEndian.AppendUint16(nil, uint16(len(data))), data...)
}
