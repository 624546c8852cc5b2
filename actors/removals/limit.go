// Package removals keeps the one limit on removals that nobody has asked for. Its record is in the
// Northbound database, so it holds across daemons and restarts.
package removals

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"ovnlb/actors/protocol"
	"ovnlb/ovn"
)

const (
	lastPrefix = "ovnlb:removed:"
	keyHeld    = "ovnlb:removals_held"
)

// ErrHeld means that the limit has been reached.
var ErrHeld = fmt.Errorf("%d load balancers have lost something unasked within an hour, so nothing more is removed: "+
	"check Octavia's database, read `ovnlb sync --dry-run`, and then run `ovnlb sync`", protocol.MaxRemovals)

type OVN interface {
	Read(func(ovn.View))
	ChangeNotes(remove []string, add map[string]string) error
}

type Limit struct {
	OVN OVN

	// changing lets one removal at a time read and write the record.
	changing sync.Mutex
}

// Admit records that a load balancer, or a port that belongs to none, is about to lose something.
func (l *Limit) Admit(id string) error {
	l.changing.Lock()
	defer l.changing.Unlock()
	before := l.read()
	after, admitted := before.Admit(id, time.Now())
	if !admitted {
		return ErrHeld
	}
	return l.write(before, after)
}

// Hold stops removals before any has been made, for a caller who sees too many coming.
func (l *Limit) Hold() error {
	if l.Held() {
		return nil
	}
	return l.write(protocol.Removals{}, protocol.Removals{Held: true})
}

// Reset follows a sync.
func (l *Limit) Reset() error {
	l.changing.Lock()
	defer l.changing.Unlock()
	return l.write(l.read(), protocol.Removals{})
}

func (l *Limit) Held() bool { return l.read().Held }

func (l *Limit) read() protocol.Removals {
	var notes map[string]string
	l.OVN.Read(func(view ovn.View) { notes = view.Notes() })
	record := protocol.Removals{Last: map[string]time.Time{}, Held: notes[keyHeld] != ""}
	for key, value := range notes {
		if id, ok := strings.CutPrefix(key, lastPrefix); ok {
			record.Last[id], _ = time.Parse(time.RFC3339, value) // a damaged one counts as old
		}
	}
	return record
}

func (l *Limit) write(before, after protocol.Removals) error {
	remove, add := slices.Collect(maps.Keys(notesOf(before))), notesOf(after)
	if len(remove)+len(add) == 0 {
		return nil
	}
	return l.OVN.ChangeNotes(remove, add)
}

func notesOf(record protocol.Removals) map[string]string {
	notes := map[string]string{}
	for id, when := range record.Last {
		notes[lastPrefix+id] = when.UTC().Format(time.RFC3339)
	}
	if record.Held {
		notes[keyHeld] = "true"
	}
	return notes
}
