package logs

import (
	"bytes"
	"fmt"
	"time"
)

// These are syslog's numbers. HAProxy logs requests at the level info, and its own affairs at others.
const levelInfo, facilityLocal0 = 6, 16

// syslogLine puts one of HAProxy's datagrams into the form in which an amphora's rsyslog forwards it. It returns nil
// for one that is about no request. The agent writes the header and the only line break, so whatever a datagram
// holds, it becomes one line from this host.
func syslogLine(now time.Time, host string, facility int, datagram []byte) []byte {
	text, isRequest := bytes.CutPrefix(datagram, []byte("<6>"))
	if !isRequest {
		return nil
	}
	line := fmt.Appendf(make([]byte, 0, len(text)+len(host)+40), "<%d>", (facilityLocal0+facility)*8+levelInfo)
	line = append(append(append(now.UTC().AppendFormat(line, time.Stamp), ' '), host...), " haproxy[1]: "...)
	for _, c := range bytes.TrimSuffix(text, []byte("\n")) {
		if c < ' ' || c >= 0x7f { // Some readers also break lines at characters beyond ASCII.
			line = fmt.Appendf(line, "#%02X", c)
		} else {
			line = append(line, c)
		}
	}
	return append(line, '\n')
}
