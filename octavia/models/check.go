package models

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"ovnlb/messages"
)

// maxPath is the length of Octavia's column.
const maxPath = 2048

// check leaves out the fields that Octavia fills in although the monitor's type has no use for them.
func (m Monitor) check() (messages.Check, error) {
	check := messages.Check{Type: messages.MonitorType(Clip(m.Type))}
	if !check.SpeaksHTTP() {
		return check, nil
	}
	check.Method, check.Path, check.Domain, check.Codes = Clip(m.Method), m.Path, Clip(m.Domain), Clip(m.Codes)
	if m.Version != 0 {
		check.Version = strconv.FormatFloat(m.Version, 'f', 1, 64)
	}
	_, codesErr := check.Expects(0)
	switch {
	case codesErr != nil:
		return check, messages.Unsupported("expected_codes: %v", codesErr)
	case check.Version != "" && check.Version != "1.0" && check.Version != "1.1":
		return check, messages.Unsupported("http_version %.20s is not supported: use 1.0 or 1.1", check.Version)
	case len([]rune(m.Path)) > maxPath || m.Path != "" && !strings.HasPrefix(m.Path, "/"):
		return check, messages.Unsupported("url_path must start with a slash, and have at most %d characters", maxPath)
	}
	check.Path = strings.ToValidUTF8(check.Path, "\uFFFD")
	return check, nil
}

func (m Member) setMonitorTarget(member *messages.Member) (err error) {
	member.MonitorPort = uint16(m.MonitorPort)
	if m.MonitorAddress != "" {
		if member.MonitorAddress, err = messages.ParseAddress(m.MonitorAddress); err != nil {
			err = messages.Invalid("monitor_address: %v", err)
		}
	}
	return cmp.Or(err, between("monitor_port", m.MonitorPort, 0, math.MaxUint16))
}
