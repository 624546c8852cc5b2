package protocol

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestWhichOrphansAreRemoved(t *testing.T) {
	recent, old := Rows{Exist: true, Created: epoch.Add(-RollbackWindow / 2)}, Rows{Exist: true, Created: epoch.Add(-RollbackWindow)}
	for name, c := range map[string]struct {
		event            Event
		rows             Rows
		ports            bool
		removed, limited bool
	}{
		"recent rows, on no evidence":   {event: Compare{}, rows: recent},
		"recent rows, unlisted":         {event: Compare{Unlisted: true}, rows: recent, removed: true, limited: true},
		"old rows, unlisted":            {event: Compare{Unlisted: true}, rows: old},
		"old rows that we have deleted": {event: Compare{}, rows: Rows{Exist: true, DeletedHere: true}, removed: true},
		"ports, on no evidence":         {event: Compare{}, ports: true},
		"ports, unlisted":               {event: Compare{Unlisted: true}, ports: true, removed: true, limited: true},
		"old rows, in a sync":           {event: Sync{ID: 1}, rows: old},
		"old rows, when asked":          {event: Sync{ID: 1, RemoveOrphans: true}, rows: old, removed: true},
	} {
		s, reading, plan := newStory(t), Reading{c.rows, OctaviaView{Gone: true}}, Planned{Changes: true, Loses: true, Ports: c.ports}
		s.send(c.event)
		finish[Read](s, reading)
		assert.Equal(t, RemoveOrphan, emitted[Plan](s)[0].Goal)

		finish[Plan](s, plan)

		if assert.Equal(t, c.removed, len(emitted[Barrier](s)) > 0, name) && c.removed {
			finish[Barrier](s, Done{})
			finish[Read](s, reading)
			finish[Plan](s, plan)
			assert.Equal(t, c.limited, emitted[Repair](s)[0].Limited, name)
		}
	}
}

func TestOctaviaRestored(t *testing.T) {
	s := transcribe(t)
	s.say("Past the limit, a repair is planned again, and keeps what the rows would lose.")
	s.send(Compare{})
	s.compareUpToRepair(quiet, Planned{Loses: true})
	finish[Repair](s, RemovalsHeld)
	finish[Plan](s, Planned{Loses: true})
	s.showStatus()

	s.say("A load balancer that Octavia has forgotten stays whole.")
	s.send(Compare{Unlisted: true})
	s.compareUpToRepair(Reading{Rows{Exist: true, Created: epoch.Add(-10 * time.Minute)}, OctaviaView{Gone: true}}, Planned{Loses: true})
	finish[Repair](s, RemovalsHeld)
}

func TestNorthboundRestored(t *testing.T) {
	s, north := transcribe(t), Locks{North: true}
	s.say("Rows that are older than the journal remembers are rebuilt at once, outside the limit.")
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

func TestLimitOnRemovals(t *testing.T) {
	admit := func(count int, interval time.Duration, ids int) (admitted int) {
		var record Removals
		for i := range count {
			var ok bool
			if record, ok = record.Admit(fmt.Sprint(i%ids), epoch.Add(time.Duration(i)*interval)); ok {
				admitted++
			}
		}
		return admitted
	}
	assert.Equal(t, MaxRemovals, admit(100, time.Minute, 100), "once reached, it holds beyond the hour")
	assert.Equal(t, 100, admit(100, RemovalWindow/(MaxRemovals-2), 100), "a trickle never reaches it")
	assert.Equal(t, 100, admit(100, time.Second, MaxRemovals-1), "a load balancer counts once")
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
