package ovn

import (
	"slices"
	"strings"
)

const drainedPrefix = "ovnlb:drained:"

func drainedHosts(notes map[string]string) (hosts []string) {
	for note := range notes {
		if host, ok := strings.CutPrefix(note, drainedPrefix); ok {
			hosts = append(hosts, host)
		}
	}
	slices.Sort(hosts)
	return hosts
}

// DrainedHosts lists, in order, those that the operator wants free of proxies. The list must not be changed.
func (v View) DrainedHosts() []string { return v.north.drained }

// SetDrained tells every daemon whether a host is drained.
func (d *Databases) SetDrained(host string, drained bool) error {
	if drained {
		return changeNotes(d.nb, nil, map[string]string{drainedPrefix + host: "true"})
	}
	return changeNotes(d.nb, []string{drainedPrefix + host}, nil)
}
