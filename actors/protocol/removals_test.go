package protocol

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWhichOrphansAreRemoved(t *testing.T) {
	rows := Rows{Exist: true, Created: epoch.Add(-time.Hour)}
	for name, c := range map[string]struct {
		event         Event
		rows          Rows
		ports, served bool
		removed, kept bool
	}{
		"unconfirmed rows, on no evidence": {event: Compare{}, rows: rows},
		"unconfirmed rows, unlisted":       {event: Compare{Unlisted: true}, rows: rows, removed: true},
		"rows that have served, unlisted":  {event: Compare{Unlisted: true}, rows: rows, served: true, kept: true},
		"rows that we have deleted":        {event: Compare{}, rows: Rows{Exist: true, DeletedHere: true}, served: true, removed: true},
		"ports, on no evidence":            {event: Compare{}, ports: true},
		"ports, unlisted":                  {event: Compare{Unlisted: true}, ports: true, removed: true},
		"ports that have served, unlisted": {event: Compare{Unlisted: true}, ports: true, served: true, kept: true},
		"rows that have served, in a sync": {event: Sync{ID: 1}, rows: rows, served: true, kept: true},
		"rows that have served, if asked":  {event: Sync{ID: 1, RemoveOrphans: true}, rows: rows, served: true, removed: true},
	} {
		s := newStory(t)
		s.send(c.event)
		finish[Read](s, Reading{c.rows, OctaviaView{Gone: true}})
		assert.Equal(t, RemoveOrphan, emitted[Plan](s)[0].Goal)

		finish[Plan](s, Planned{Changes: true, Loses: c.served, Ports: c.ports})

		assert.Equal(t, c.removed, len(emitted[Barrier](s)) > 0, name)
		assert.Equal(t, c.kept, s.m.Status().RemovalsKept, name)
	}
}

func TestOctaviaRestored(t *testing.T) {
	s := transcribe(t)
	s.say("The plan keeps what the rows would lose, and nothing is written.")
	s.send(Compare{})
	finish[Read](s, quiet)
	finish[Plan](s, Planned{Loses: true})
	s.showStatus()

	s.say("Some sweeps later, Octavia has it all again.")
	s.tick()
	finish[Read](s, quiet)
	finish[Plan](s, Planned{})
	s.showStatus()
}

func TestMarksAreTakenOff(t *testing.T) {
	s := transcribe(t)
	s.say("Octavia has what the rows mark as unconfirmed. That needs no barrier, and no further comparison.")
	s.send(Compare{})
	finish[Read](s, quiet)
	finish[Plan](s, Planned{Confirms: true})
	finish[Repair](s, Repaired{})
	s.showStatus()
}

func TestNorthboundRestored(t *testing.T) {
	s, north := transcribe(t), Locks{North: true}
	s.say("Rows that are older than the journal remembers are rebuilt at once, and keep nothing.")
	old := Rows{Exist: true, Generation: 1}
	s.notice(Followed{Rows: old, Remembered: 2, Locks: north})
	s.compareUpToRepair(Reading{Rows: old}, Planned{Loses: true})
	finish[Repair](s, Repaired{})
	s.tick()
	finish[Read](s, quiet)
	finish[Plan](s, Planned{})

	s.say("Rows that vanish get a moment, since another daemon may be deleting them.")
	s.notice(Followed{Suspect: true, Lost: true, Locks: north})
	s.tick()
}

func TestWhenALockIsGivenUp(t *testing.T) {
	for _, c := range []struct {
		failures     Failures
		north, south Service
	}{
		{Failures{DriverAgent: 1, OctaviaAPI: 1}, "", ""},
		{Failures{DriverAgent: 2}, DriverAgent, DriverAgent},
		{Failures{OctaviaAPI: 2}, OctaviaAPI, ""},
		{Failures{Neutron: 2, Northbound: 2}, Neutron, Northbound},
	} {
		north, _ := c.failures.Lacking(NorthNeeds)
		south, _ := c.failures.Lacking(SouthNeeds)
		assert.Equal(t, []Service{c.north, c.south}, []Service{north, south}, "%v", c.failures)
	}
}
