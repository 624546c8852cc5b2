package ovn

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// What an operator has asked of hosts and proxies is in NB_Global, where every daemon sees it.
const (
	drainedPrefix = "ovnlb:drained:"
	movePrefix    = "ovnlb:move:"
	revokedPrefix = "ovnlb:revoked:"
	// shutOut is the value of a drained host's note if its proxies are to go at once.
	shutOut = "revoked"
)

// Evictions are the drains, moves and revocations that operators have asked for. Nobody changes the maps.
type Evictions struct {
	// Drained is by host, and Moving by proxy. Each has how long connections get to finish, or zero for the usual time.
	Drained, Moving map[string]time.Duration
	// ShutOut has the drained hosts that must lose their work at once.
	ShutOut map[string]bool
	// Revoked has, by host, the time up to which its certificates were made that are no longer accepted.
	Revoked map[string]time.Time
}

// Leaving reports whether a proxy is to move, and with how much time for its connections.
func (m Evictions) Leaving(host, proxyID string) (grace time.Duration, is bool) {
	if grace, is = m.Drained[host]; !is {
		grace, is = m.Moving[proxyID]
	}
	return grace, is
}

// DrainedHosts lists them in order.
func (m Evictions) DrainedHosts() []string { return slices.Sorted(maps.Keys(m.Drained)) }

func evictionsOf(notes map[string]string) Evictions {
	m := Evictions{map[string]time.Duration{}, map[string]time.Duration{}, map[string]bool{}, map[string]time.Time{}}
	for note, value := range notes {
		seconds, _ := strconv.ParseInt(value, 10, 64)
		if host, ok := strings.CutPrefix(note, drainedPrefix); ok {
			m.Drained[host], m.ShutOut[host] = time.Duration(seconds)*time.Second, value == shutOut
		} else if id, ok := strings.CutPrefix(note, movePrefix); ok {
			m.Moving[id] = time.Duration(seconds) * time.Second
		} else if host, ok := strings.CutPrefix(note, revokedPrefix); ok {
			m.Revoked[host] = time.Unix(seconds, 0)
		}
	}
	return m
}

func (v View) Evictions() Evictions { return v.north.evictions }

func formatGrace(grace time.Duration) string { return strconv.Itoa(int(grace.Seconds())) }

func (d *Databases) setNotes(notes map[string]string) error {
	return changeNotes(d.nb, slices.Collect(maps.Keys(notes)), notes)
}

// Drain tells every daemon to move the proxies off a host.
func (d *Databases) Drain(host string, grace time.Duration) error {
	return d.setNotes(map[string]string{drainedPrefix + host: formatGrace(grace)})
}

// Undrain also lets a host that was shut out have work again, once it shows a newer certificate.
func (d *Databases) Undrain(host string) error {
	return changeNotes(d.nb, []string{drainedPrefix + host}, nil)
}

// Revoke refuses all certificates that were made for a host up to some time, and can shut the host out too.
func (d *Databases) Revoke(host string, upTo time.Time, andShutOut bool) error {
	notes := map[string]string{revokedPrefix + host: strconv.FormatInt(upTo.Unix(), 10)}
	if andShutOut {
		notes[drainedPrefix+host] = shutOut
	}
	return d.setNotes(notes)
}

// Move has these proxies replaced on other hosts.
func (d *Databases) Move(proxyIDs []string, grace time.Duration) error {
	notes := map[string]string{}
	for _, id := range proxyIDs {
		notes[movePrefix+id] = formatGrace(grace)
	}
	return d.setNotes(notes)
}

// EndMoves forgets that these proxies were to move.
func (d *Databases) EndMoves(proxyIDs []string) error {
	var notes []string
	for _, id := range proxyIDs {
		notes = append(notes, movePrefix+id)
	}
	return changeNotes(d.nb, notes, nil)
}
