// Package model says what OVN, Neutron and Octavia must hold once a provider has finished, given
// only what users asked for. It shares no logic with the daemon, and reads none of its private keys.
package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"ovnlb/messages"
	"ovnlb/test/cloud"
)

// Kind classifies findings.
type Kind string

const (
	Pending     Kind = "pending"
	Failed      Kind = "in error"
	WrongIntent Kind = "wrong intent"
	WrongRows   Kind = "wrong rows"
	WrongFilter Kind = "wrong filter"
	WrongStatus Kind = "wrong status"
	WrongNAT    Kind = "wrong NAT"
	MissingPort Kind = "missing port"
	Duplicate   Kind = "duplicate"
	// Leak is what no load balancer needs: a row, a filter or a port.
	Leak Kind = "leak"
)

// Finding is one difference between the cloud and the model.
type Finding struct {
	Kind Kind
	// Subject is the id of a load balancer, or else of what the text describes.
	Subject string
	Text    string
}

func (f Finding) String() string { return fmt.Sprintf("%s: %s: %s", f.Kind, f.Subject, f.Text) }

// Audit compares a whole cloud with the model. Its answer means something only if nothing is changing.
func Audit(c *cloud.Cloud) (findings []Finding) {
	w := observe(c)
	for _, lb := range w.living {
		rows := w.rows[lb.ID]
		delete(w.rows, lb.ID)
		for _, row := range w.helpers[lb.ID] {
			delete(w.rows, row.Name)
		}
		findings = slices.Concat(findings,
			Unreleased(lb),
			Stored(lb, rows),
			compare(WrongRows, lb.ID, w.rendered(lb), rendered(rows)),
			compare(WrongStatus, lb.ID, w.statuses(lb), reported(lb)),
			compare(WrongRows, lb.ID, w.auxiliary(lb), auxiliary(w.helpers[lb.ID])),
			w.auditFilters(lb),
		)
	}
	for name, rows := range w.rows {
		if !strings.HasPrefix(name, "pf-floatingip-") {
			findings = append(findings, Finding{Leak, name, fmt.Sprint(len(rows), " rows")})
		}
	}
	return slices.Concat(findings, w.leakedFilters(), w.auditPorts(), w.auditNAT())
}

// Unreleased finds the objects that are not ACTIVE.
func Unreleased(lb *cloud.LoadBalancer) (findings []Finding) {
	for node := range lb.Nodes {
		text := fmt.Sprintf("%s %s is %s", node.Kind, node.ID, node.Provisioning)
		if node.Provisioning.Pending() {
			findings = append(findings, Finding{Pending, lb.ID, text})
		} else if node.Provisioning != messages.Active {
			findings = append(findings, Finding{Failed, lb.ID, text})
		}
	}
	return findings
}

// facts describes a state as named values. An empty value is the same as none.
type facts map[string]string

func (f facts) set(value any, name ...any) {
	if list, ok := value.([]string); ok {
		value = strings.Join(slices.Sorted(slices.Values(list)), ",")
	}
	f[strings.TrimSpace(fmt.Sprintln(name...))] = fmt.Sprint(value)
}

func compare(kind Kind, subject string, want, have facts) (findings []Finding) {
	for _, name := range distinct(slices.AppendSeq(slices.Collect(maps.Keys(want)), maps.Keys(have))) {
		if want[name] != have[name] {
			findings = append(findings, Finding{kind, subject, fmt.Sprintf("%s is %q, not %q", name, have[name], want[name])})
		}
	}
	return findings
}

func distinct(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }

func split(list string) []string {
	return strings.FieldsFunc(list, func(c rune) bool { return c == ',' })
}
